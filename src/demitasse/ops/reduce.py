"""Ops that remove axes."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from demitasse.core.errors import ShapeError
from demitasse.core.op import Gradients, Op
from demitasse.core.operand import method
from demitasse.core.spec import Array, Shape, Spec, float32, int64
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops import elementwise as e
from demitasse.ops.rules import Axes, resolve_axes, resolve_axis
from demitasse.ops.shape import broadcast_to, flatten, reshape, stop_gradient


@dataclass(frozen=True)
class Reduce(Op):
    kind: Literal["sum", "mean", "max", "min"]
    axes: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.kind

    def kept(self, shape: Shape) -> Shape:
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(shape))

    def shape(self, x: Spec) -> Spec:
        if self.kind in ("max", "min") and any(x.shape[axis] == 0 for axis in self.axes):
            raise ShapeError(f"got the shape {x.shape}, but needs at least one element along the axes {self.axes}")
        return Spec(tuple(size for axis, size in enumerate(x.shape) if axis not in self.axes), x.dtype)

    def reference(self, xp: Any, x: Array) -> Array:
        if self.kind in ("max", "min"):
            return getattr(xp, self.kind)(x, self.axes)
        total = xp.sum(x, self.axes, dtype=xp.float64 if x.dtype.kind == "f" else None)
        return total / math.prod(x.shape[axis] for axis in self.axes) if self.kind == "mean" else total

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        kept = self.kept(x.shape)
        if self.kind in ("max", "min"):
            chosen = e.cast(x == reshape(y, kept), x.dtype)
            return [lambda: chosen * reshape(g / sum(chosen, self.axes), kept)]
        count = math.prod(x.shape[axis] for axis in self.axes) if self.kind == "mean" else 1
        return [lambda: broadcast_to(reshape(g if count == 1 else g / int(count), kept), x.shape)]


@dataclass(frozen=True)
class Argmax(Op):
    axis: int

    def shape(self, x: Spec) -> Spec:
        return Spec(Reduce("max", (self.axis,)).shape(x).shape, int64)

    def reference(self, xp: Any, x: Array) -> Array:
        return xp.argmax(x, self.axis)


@dataclass(frozen=True)
class Cumsum(Op):
    axis: int

    def shape(self, x: Spec) -> Spec:
        return x

    def reference(self, xp: Any, x: Array) -> Array:
        return xp.cumsum(x, self.axis)

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        backwards = (slice(None),) * self.axis + (slice(None, None, -1),)
        return [lambda: self(g[backwards])[backwards]]


def _reduce(kind: Any, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    op = Reduce(kind, tuple(sorted(resolve_axes(axis, x.ndim, kind))))
    return reshape(op(x), op.kept(x.shape)) if keepdims else op(x)


def _countable(x: TensorLike) -> Tensor:
    """Integers add up in int64: a few million bright pixels would overflow int32."""
    return e.promote(x, least=int64)[0]


@method
def sum(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Add along the given axes; by default, all."""
    return _reduce("sum", _countable(x), axis, keepdims)


@method
def mean(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Average along the given axes; by default, all."""
    return _reduce("mean", e.promote(x, least=float32)[0], axis, keepdims)


@method
def max(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The greatest along the given axes. Ties share the gradient."""
    return _reduce("max", tensor(x), axis, keepdims)


@method
def min(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The least along the given axes. Ties share the gradient."""
    return _reduce("min", tensor(x), axis, keepdims)


@method
def argmax(x: TensorLike, axis: int | None = None) -> Tensor:
    """The index of the first maximum along an axis; by default, among all elements."""
    x = flatten(x) if axis is None else tensor(x)
    return Argmax(resolve_axis(0 if axis is None else axis, x.ndim, "argmax"))(x)


def cumsum(x: TensorLike, axis: int) -> Tensor:
    """Running totals along an axis."""
    x = _countable(x)
    return Cumsum(resolve_axis(axis, x.ndim, "cumsum"))(x)


def finite_top(x: TensorLike, axis: Axes) -> Tensor:
    """What to subtract so that exp cannot overflow."""
    top = stop_gradient(max(x, axis, keepdims=True))
    return e.where(e.isfinite(top), top, 0)


def logsumexp(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow."""
    top = finite_top(x, axis)
    total = sum(e.exp(x - top), axis, keepdims)
    return e.log(total) + reshape(top, total.shape)
