"""Ops that move elements about without arithmetic."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from demitasse.core.context import located, locating, record
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.op import Gradients, Identity, Op
from demitasse.core.operand import method
from demitasse.core.spec import UNKNOWN, Array, Shape, Spec, differ, is_known, is_plain_tuple, is_whole, shapes_differ
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops.rules import broadcast_shapes, per_axis, require_list, resolve_axes, resolve_axis, whole_number

Slices = tuple[tuple[int | None, int | None, int | None], ...]  # start, stop and step on each axis


@functools.lru_cache(maxsize=1024)
def _reshaped(x: Spec, wanted: Shape) -> Spec:
    given = math.prod(size for size in wanted if size != -1)
    sizes = tuple(x.size // (given or 1) if size == -1 else size for size in wanted)
    if wanted.count(-1) > 1 or any(size < 0 for size in sizes) or differ(math.prod(sizes), x.size):
        raise ShapeError(f"cannot give the {x.size} elements of shape {x.shape} the shape {wanted}")
    return Spec(sizes, x.dtype)


@dataclass(frozen=True)
class Reshape(Op):
    sizes: Shape
    is_view = True

    def shape(self, x: Spec) -> Spec:
        return _reshaped(x, self.sizes)

    def reference(self, xp: Any, x: Array) -> Array:
        return x.reshape(self.sizes if x.size else self.shape(Spec(x.shape, x.dtype)).shape)

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [lambda: reshape(g, x.shape)]


@dataclass(frozen=True)
class Transpose(Op):
    axes: tuple[int, ...]
    is_view = True

    def shape(self, x: Spec) -> Spec:
        if len(self.axes) != x.ndim:
            raise ShapeError(f"got the axes {self.axes}, but needs all {x.ndim} of the shape {x.shape}")
        return Spec(tuple(x.shape[axis] for axis in self.axes), x.dtype)

    def reference(self, xp: Any, x: Array) -> Array:
        return x.transpose(self.axes)

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [lambda: transpose(g, [self.axes.index(axis) for axis in range(x.ndim)])]


@dataclass(frozen=True)
class BroadcastTo(Op):
    sizes: Shape
    is_view = True

    def shape(self, x: Spec) -> Spec:
        if any(size < 0 for size in self.sizes) or shapes_differ(broadcast_shapes(x.shape, self.sizes), self.sizes):
            raise ShapeError(f"cannot broadcast the shape {x.shape} to {self.sizes}")
        return Spec(self.sizes, x.dtype)

    def reference(self, xp: Any, x: Array) -> Array:
        return xp.broadcast_to(x, self.sizes)

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [lambda: sum_to(g, x.shape)]


@dataclass(frozen=True)
class Slice(Op):
    slices: Slices
    is_view = True

    def ranges(self, shape: Shape) -> list[range]:
        return [range(size)[slice(*bounds)] for size, bounds in zip(shape, self.slices, strict=True)]

    def shape(self, x: Spec) -> Spec:
        if any(step == 0 for _, _, step in self.slices):
            raise ArgumentError("got a slice with a step of 0")
        lengths = zip(x.shape, self.ranges(x.shape), self.slices, strict=True)
        return Spec(tuple(UNKNOWN if UNKNOWN in (size, *bounds) else len(r) for size, r, bounds in lengths), x.dtype)

    def reference(self, xp: Any, x: Array) -> Array:
        return x[tuple(slice(*bounds) for bounds in self.slices)]

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [lambda: Unslice(self.slices, x.shape)(g)]


@dataclass(frozen=True)
class Unslice(Op):
    """Puts its input at a slice of a tensor that is `fill` elsewhere."""

    slices: Slices
    sizes: Shape
    fill: float = 0

    def shape(self, x: Spec) -> Spec:
        return Spec(self.sizes, x.dtype)

    def reference(self, xp: Any, x: Array) -> Array:
        y = xp.full(self.sizes, self.fill, x.dtype)
        y[tuple(slice(*bounds) for bounds in self.slices)] = x
        return y

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [lambda: Slice(self.slices)(g)]


@dataclass(frozen=True)
class Concatenate(Op):
    axis: int

    def shape(self, *parts: Spec) -> Spec:
        rests = [part.shape[: self.axis] + part.shape[self.axis + 1 :] for part in parts]
        if any(part.ndim != parts[0].ndim for part in parts) or any(shapes_differ(rest, rests[0]) for rest in rests):
            shapes = ", ".join(str(part.shape) for part in parts)
            raise ShapeError(f"got the shapes {shapes}, but needs them equal except on axis {self.axis}")
        if any(part.dtype != parts[0].dtype for part in parts):
            raise DTypeError(f"got {', '.join(str(part.dtype) for part in parts)}, but needs one type")
        sizes = list(broadcast_shapes(*rests))
        sizes.insert(self.axis, sum(part.shape[self.axis] for part in parts))
        return Spec(tuple(sizes), parts[0].dtype)

    def reference(self, xp: Any, *parts: Array) -> Array:
        return xp.concatenate(parts, self.axis)

    def gradient(self, g: Tensor, y: Tensor, *parts: Tensor) -> Gradients:
        pieces = split(g, [part.shape[self.axis] for part in parts], self.axis)
        return [piece._read for piece in pieces]


def sum_to(g: Tensor, shape: Shape) -> Tensor:
    """Undo a broadcast from `shape`, by summing."""
    if g.shape == shape:
        return g
    padded = (1,) * (g.ndim - len(shape)) + shape
    return reshape(g.sum([axis for axis, size in enumerate(padded) if size == 1]), shape)


@method
def reshape(x: TensorLike, shape: int | Sequence[int]) -> Tensor:
    """Give the elements, in row-major order, another shape. One size may be -1, for whatever is left."""
    x, sizes = tensor(x), _sizes(shape)
    return x if sizes == x.shape and is_known(sizes) else Reshape(sizes)(x)


def _sizes(shape: int | Sequence[int]) -> Shape:
    if is_plain_tuple(shape):
        return shape
    sizes = shape if isinstance(shape, Sequence) else [shape]
    if not all(map(is_whole, sizes)):
        raise ArgumentError(f"got the shape {shape!r}, but needs whole numbers")
    return tuple(size if size is UNKNOWN else int(size) for size in sizes)


@method
def flatten(x: TensorLike, start: int = 0) -> Tensor:
    """Merge all axes from `start` on."""
    x = tensor(x)
    start = resolve_axis(start, x.ndim + (start == x.ndim), "flatten")
    return reshape(x, (*x.shape[:start], math.prod(x.shape[start:])))


def expand_dims(x: TensorLike, axis: int) -> Tensor:
    """Insert an axis of size 1."""
    x = tensor(x)
    axis = resolve_axis(axis, x.ndim + 1, "expand_dims")
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def squeeze(x: TensorLike, axis: int) -> Tensor:
    """Remove an axis of size 1."""
    x = tensor(x)
    axis = resolve_axis(axis, x.ndim, "squeeze")
    if differ(x.shape[axis], 1):
        raise located(ShapeError(f"got the shape {x.shape}, but needs a size of 1 on axis {axis}"), "squeeze")
    return reshape(x, (*x.shape[:axis], *x.shape[axis + 1 :]))


@method
def transpose(x: TensorLike, axes: Sequence[int] | None = None) -> Tensor:
    """Put the axes in the given order; by default, reverse them."""
    x = tensor(x)
    return Transpose(resolve_axes(range(x.ndim)[::-1] if axes is None else axes, x.ndim, "transpose"))(x)


def moveaxis(x: TensorLike, source: int, destination: int) -> Tensor:
    """Move one axis, and keep the others in order."""
    x = tensor(x)
    axes = list(range(x.ndim))
    axes.insert(resolve_axis(destination, x.ndim, "moveaxis"), axes.pop(resolve_axis(source, x.ndim, "moveaxis")))
    return x if axes == sorted(axes) else transpose(x, axes)


def broadcast_to(x: TensorLike, shape: int | Sequence[int]) -> Tensor:
    """Repeat `x` along new leading axes and its axes of size 1."""
    x, sizes = tensor(x), _sizes(shape)
    return x if sizes == x.shape else BroadcastTo(sizes)(x)


def full(shape: int | Sequence[int], value: float, dtype: Any = None) -> Tensor:
    """Return a tensor that holds `value` everywhere."""
    return broadcast_to(tensor(value, dtype), shape)


def zeros(shape: int | Sequence[int], dtype: Any = "float32") -> Tensor:
    """Return a tensor of zeros."""
    return full(shape, 0, dtype)


def ones(shape: int | Sequence[int], dtype: Any = "float32") -> Tensor:
    """Return a tensor of ones."""
    return full(shape, 1, dtype)


@method
def concatenate(parts: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Join tensors along an axis that they have."""
    require_list(parts, "concatenate", "tensors")
    tensors = [tensor(part) for part in parts]
    if not tensors:
        raise ArgumentError("concatenate got no tensors, but needs at least one")
    return Concatenate(resolve_axis(axis, tensors[0].ndim, "concatenate"))(*tensors)


def stack(parts: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    require_list(parts, "stack", "tensors")
    return concatenate([expand_dims(part, axis) for part in parts], axis)


def split(x: TensorLike, sizes: Sequence[int], axis: int = 0) -> list[Tensor]:
    """Cut `x` along an axis into pieces of the given sizes."""
    x = tensor(x)
    axis = resolve_axis(axis, x.ndim, "split")
    require_list(sizes, "split", "the pieces' sizes")
    with locating("split"):
        sizes = [whole_number(size, "size") for size in sizes]
        if differ(sum(sizes), x.shape[axis]):
            raise ShapeError(f"got the sizes {sizes}, but needs them to add up to {x.shape[axis]}")
    whole: Slices = ((None, None, None),) * x.ndim
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [Slice((*whole[:axis], (start, stop, None), *whole[axis + 1 :]))(x) for start, stop in edges]


def pad(x: TensorLike, widths: Sequence[tuple[int, int]], value: float = 0) -> Tensor:
    """Add `value` before and after the last `len(widths)` axes."""
    x = tensor(x)
    require_list(widths, "pad", "pairs (before, after)")
    with locating("pad"):
        if len(widths) > x.ndim:
            raise ShapeError(f"got widths for {len(widths)} axes, but the shape is {x.shape}")
        pairs = [(0, 0)] * (x.ndim - len(widths)) + [per_axis(pair, 2, "widths", least=0) for pair in widths]
        value = tensor(value, x.dtype).item()
    slices = tuple((pair[0], pair[0] + size, None) for size, pair in zip(x.shape, pairs, strict=True))
    return Unslice(slices, tuple(size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True)), value)(x)


def stop_gradient(x: TensorLike) -> Tensor:
    """Return `x`, but let no gradient through."""
    with record(False):
        return Identity()(x)
