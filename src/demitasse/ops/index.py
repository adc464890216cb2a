"""Ops that pick elements by index."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from demitasse.core.context import located, locating
from demitasse.core.errors import ArgumentError, RangeError, ShapeError
from demitasse.core.op import Gradients, Op
from demitasse.core.operand import method
from demitasse.core.spec import UNKNOWN, Array, Spec, bool_, differ, int32, int64, is_whole, shapes_differ
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops import elementwise as e
from demitasse.ops.checks import check_indices
from demitasse.ops.rules import require_integers, resolve_axis, whole_number
from demitasse.ops.shape import Slice, expand_dims, flatten, moveaxis, reshape, zeros


@dataclass(frozen=True)
class Take(Op):
    """Picks rows. The indices have been checked."""

    def shape(self, x: Spec, indices: Spec) -> Spec:
        return Spec(indices.shape + x.shape[1:], x.dtype)

    def reference(self, xp: Any, x: Array, indices: Array) -> Array:
        return x[indices]

    def gradient(self, g: Tensor, y: Tensor, x: Tensor, indices: Tensor) -> Gradients:
        return [lambda: ScatterAdd(x.shape[0])(g, indices)]


@dataclass(frozen=True)
class ScatterAdd(Op):
    rows: int

    def shape(self, x: Spec, indices: Spec) -> Spec:
        if shapes_differ(x.shape[: indices.ndim], indices.shape):
            raise ShapeError(f"got values of shape {x.shape}, but needs a row for each index of {indices.shape}")
        return Spec((self.rows, *x.shape[indices.ndim :]), x.dtype)

    def reference(self, xp: Any, x: Array, indices: Array) -> Array:
        y = xp.zeros((self.rows, *x.shape[indices.ndim :]), x.dtype)
        xp.add.at(y, indices, x)
        return y

    def gradient(self, g: Tensor, y: Tensor, x: Tensor, indices: Tensor) -> Gradients:
        return [lambda: Take()(g, indices)]


@dataclass(frozen=True)
class Argsort(Op):
    axis: int
    descending: bool

    def shape(self, x: Spec) -> Spec:
        return Spec(x.shape, int64)

    def reference(self, xp: Any, x: Array) -> Array:
        if not self.descending:
            return xp.argsort(x, self.axis, kind="stable")
        backwards = xp.argsort(xp.flip(x, self.axis), self.axis, kind="stable")  # so that ties end up in order
        return x.shape[self.axis] - 1 - xp.flip(backwards, self.axis)


@dataclass(frozen=True)
class Nonzero(Op):
    def shape(self, x: Spec) -> Spec:
        return Spec((UNKNOWN,), int64)

    def reference(self, xp: Any, x: Array) -> Array:
        return xp.flatnonzero(x)


def take(x: TensorLike, indices: TensorLike, axis: int = 0) -> Tensor:
    """Pick along an axis, which the indices' axes replace. An index must be from 0 to the axis's size - 1."""
    x, indices = tensor(x), tensor(indices)
    axis = resolve_axis(axis, x.ndim, "take")
    check_indices(indices, x.shape[axis], "take")
    y = Take()(moveaxis(x, axis, 0), indices)
    first, rest = indices.ndim, indices.ndim + axis
    return y.transpose([*range(first, rest), *range(first), *range(rest, y.ndim)]) if axis else y


def take_along_axis(x: TensorLike, indices: TensorLike, axis: int) -> Tensor:
    """Pick from each line along an axis the elements that the same line of `indices` names."""
    x, indices = tensor(x), tensor(indices)
    axis = resolve_axis(axis, x.ndim, "take_along_axis")
    others = [pair for place, pair in enumerate(zip(x.shape, indices.shape, strict=False)) if place != axis]
    if indices.ndim != x.ndim or any(differ(*pair) and 1 not in pair for pair in others):
        problem = f"got indices of shape {indices.shape}, but needs {x.shape} on all axes but axis {axis}"
        raise located(ShapeError(problem), "take_along_axis")
    check_indices(indices, x.shape[axis], "take_along_axis")
    lines, picks = moveaxis(x, axis, -1), moveaxis(indices, axis, -1)
    starts = reshape(arange(math.prod(lines.shape[:-1])), (*lines.shape[:-1], 1)) * int(lines.shape[-1])
    return moveaxis(Take()(flatten(lines), starts + picks), -1, axis)


@method
def scatter_add(values: TensorLike, indices: TensorLike, rows: int) -> Tensor:
    """Return `rows` rows, each the sum of the rows of `values` whose index names it."""
    check_indices(indices, rows, "scatter_add")
    return ScatterAdd(rows)(*e.promote(values, least=int32), indices)


def arange(count: int) -> Tensor:
    """Return 0, 1, ... count - 1, in int64."""
    with locating("arange"):
        count = whole_number(count, "count")
    return tensor(np.arange(count, dtype=int64)) if count is not UNKNOWN else zeros([count], int64)


def one_hot(indices: TensorLike, depth: int, dtype: Any = "float32") -> Tensor:
    """Add a last axis that is 1 at each index, and 0 elsewhere."""
    check_indices(indices, depth, "one_hot")
    return e.cast(expand_dims(indices, -1) == arange(depth), dtype)


def argsort(x: TensorLike, axis: int = -1, descending: bool = False) -> Tensor:
    """The indices that sort along an axis. Equal elements keep their order, and not-a-number is the greatest."""
    x = tensor(x)
    return Argsort(resolve_axis(axis, x.ndim, "argsort"), descending)(x)


def top_k(x: TensorLike, k: int, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The k greatest along an axis, best first, and their indices."""
    x = tensor(x)
    axis = resolve_axis(axis, x.ndim, "top_k")
    if not is_whole(k) or k < 0 or k > x.shape[axis]:
        raise located(ShapeError(f"got k={k!r}, but needs a whole number from 0 to {x.shape[axis]}"), "top_k")
    indices = argsort(x, axis, descending=True)[(slice(None),) * axis + (slice(k),)]
    return take_along_axis(x, indices, axis), indices


def nonzero(x: TensorLike) -> Tensor:
    """The flat indices of the elements that are not 0. A compiled function goes on eagerly from here."""
    return Nonzero()(x)


@method
def getitem(x: TensorLike, key: Any) -> Tensor:
    """`x[key]`, for integers, slices, None and `...`; or for one array of row numbers, or a mask of leading axes."""
    x = tensor(x)
    items = key if isinstance(key, tuple) else (key,)
    if all(item is None or item is ... or isinstance(item, slice) or is_whole(item) for item in items):
        return _slice(x, items)
    if len(items) > 1 or not x.ndim:
        raise located(ArgumentError("an array index must stand alone; use `take` or `take_along_axis`"), "getitem")
    index = tensor(items[0])
    if index.dtype != bool_:
        with locating("getitem"):
            require_integers(index.spec, "an index")
        return take(x, e.where((index < 0) & (index >= -int(x.shape[0])), index + int(x.shape[0]), index))
    if shapes_differ(index.shape, x.shape[: index.ndim]):
        raise located(ShapeError(f"got a mask of shape {index.shape}, but the tensor has {x.shape}"), "getitem")
    return Take()(reshape(x, (index.size, *x.shape[index.ndim :])), nonzero(index))


def _slice(x: Tensor, items: tuple[Any, ...]) -> Tensor:
    dots = [place for place, item in enumerate(items) if item is ...]
    spare = x.ndim - sum(item is not None and item is not ... for item in items)
    if spare < 0 or len(dots) > 1:
        raise located(ShapeError(f"got the index {items}, but the tensor has {x.ndim} axes"), "getitem")
    place = dots[0] if dots else len(items)
    items = (*items[:place], *[slice(None)] * spare, *items[place + 1 :])
    slices = []
    for size, item in zip(x.shape, [item for item in items if item is not None], strict=True):
        if is_whole(item):
            if item >= size or item < -size:
                raise located(RangeError(f"got the index {item}, but needs one from {-size} to {size - 1}"), "getitem")
            item = slice(item, item + 1 or None)
        if not all(bound is None or is_whole(bound) for bound in (item.start, item.stop, item.step)):
            raise located(ArgumentError(f"got {item}, but needs whole numbers in a slice"), "getitem")
        slices.append((item.start, item.stop, item.step))
    y = Slice(tuple(slices))(x)
    sizes = iter(y.shape)
    shape = [(1 if item is None else next(sizes), is_whole(item)) for item in items]
    return reshape(y, [size for size, dropped in shape if not dropped])
