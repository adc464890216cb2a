"""Reductions with gradients of their own: products, and extremes whose ties each get the whole gradient."""

from dataclasses import dataclass
from typing import Any, Literal

from demitasse.core.op import Gradients, Op
from demitasse.core.spec import Array, Spec
from demitasse.core.tensor import Tensor
from demitasse.ops import elementwise as e
from demitasse.ops import reduce
from demitasse.ops.shape import reshape, stop_gradient
from demitasse.ops.slopes import with_slope


@dataclass(frozen=True)
class Product(Op):
    """Along these axes, which stay with a size of 1."""

    axes: tuple[int, ...]

    def shape(self, x: Spec) -> Spec:
        return Spec(reduce.Reduce("sum", self.axes).kept(x.shape), x.dtype)

    def reference(self, xp: Any, x: Array) -> Array:
        return xp.prod(x, self.axes, dtype=x.dtype, keepdims=True)

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        def slope() -> Tensor:
            """The product of the others, which y / x is not where x is 0."""
            zero = x == 0
            rest = e.where(zero, 1, x)
            others_zero = reduce.sum(zero, self.axes, keepdims=True) > zero
            return e.where(others_zero, 0, self(rest) / rest)

        return [lambda: g * slope()]


def product(x: Tensor, axes: tuple[int, ...], keepdims: bool = False) -> Tensor:
    """Multiply along the given axes, none of them negative."""
    y = Product(axes)(x)
    return y if keepdims else reshape(y, [size for axis, size in enumerate(x.shape) if axis not in axes])


def extreme(x: Tensor, kind: Literal["max", "min"], axes: tuple[int, ...], keepdims: bool = False) -> Tensor:
    """The greatest or least along the given axes. Every element that equals it gets the whole gradient."""
    y = (reduce.max if kind == "max" else reduce.min)(x, axes, keepdims)
    if x.dtype.kind != "f":
        return y
    fixed = stop_gradient(y)
    ties = reduce.sum(e.cast(x == reshape(fixed, reduce.Reduce(kind, axes).kept(x.shape)), x.dtype), axes, keepdims)
    return with_slope(fixed, y, ties)
