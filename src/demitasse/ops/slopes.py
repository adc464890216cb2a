"""Values whose gradient is given, not derived: for a clamp that lets it through, or a formula with a kink."""

from dataclasses import dataclass
from typing import Any

from demitasse.core.errors import ShapeError
from demitasse.core.op import Gradients, Identity
from demitasse.core.spec import Array, Spec, shapes_differ
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops.elementwise import clip
from demitasse.ops.shape import broadcast_to


class WithSlope(Identity):
    """Being an Identity, it vanishes from a plan, and so does the slope unless a gradient needs it."""

    def shape(self, value: Spec, *others: Spec) -> Spec:
        if shapes_differ(value.shape, others[0].shape):
            raise ShapeError(f"got a value of shape {value.shape}, but needs its argument's, {others[0].shape}")
        return value

    def reference(self, xp: Any, value: Array, *others: Array) -> Array:
        return value

    def gradient(self, g: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        return [None, lambda: g * inputs[2]]


class WithFixedGradient(WithSlope):
    def gradient(self, g: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        return [None, lambda: broadcast_to(inputs[2], g.shape)]


@dataclass(frozen=True)
class ClipGradient(Identity):
    limit: float

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [lambda: clip(g, -self.limit, self.limit)]


def clip_gradient(x: TensorLike, limit: float) -> Tensor:
    """Return `x`, and clamp each element of the gradient that comes back through it."""
    return ClipGradient(limit)(x)


def with_slope(value: TensorLike, x: TensorLike, slope: TensorLike) -> Tensor:
    """Return `value` as an elementwise function of `x` alone, whose derivative is `slope`."""
    x = tensor(x)
    return WithSlope()(value, x, tensor(slope, x.dtype))


def with_fixed_gradient(value: TensorLike, x: TensorLike, gradient: TensorLike) -> Tensor:
    """Return `value`, which passes `gradient` on to `x` whatever gradient it gets itself."""
    x = tensor(x)
    return WithFixedGradient()(value, x, tensor(gradient, x.dtype))
