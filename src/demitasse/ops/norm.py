"""Batch normalisation, from two ops that fuse into the kernels on either side of it."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from demitasse.core.context import located
from demitasse.core.errors import ShapeError
from demitasse.core.op import Gradients, Op
from demitasse.core.spec import Array, Spec
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops import elementwise as e
from demitasse.ops.convolution import per_channel
from demitasse.ops.rules import float_type
from demitasse.ops.shape import sum_to, zeros


@dataclass(frozen=True)
class Moments(Op):
    def shape(self, x: Spec) -> list[Spec]:
        if x.ndim < 2:
            raise ShapeError(f"got an input of shape {x.shape}, but needs (batch, channels, ...)")
        return [Spec(x.shape[1:2], float_type(x))] * 2

    def reference(self, xp: Any, x: Array) -> list[Array]:
        axes, count = (0, *range(2, x.ndim)), samples_per_channel(x)
        mean = xp.sum(x, axes, dtype=xp.float64, keepdims=True) / count
        return [mean.reshape(-1), xp.sum((x - mean) ** 2, axes) / count]

    def gradient(self, g: list[Tensor | None], y: list[Tensor], x: Tensor) -> Gradients:
        for_mean, for_variance = (zeros(*y[0].spec) if seed is None else seed for seed in g)
        count = int(samples_per_channel(x))
        return [lambda: _normalize(x, y[0], for_variance * 2 / count, for_mean / count)]


@dataclass(frozen=True)
class Normalize(Op):
    """(x - mean) * scale + shift, where the last three are the same for a whole channel."""

    elementwise = True

    def shape(self, x: Spec, *channel: Spec) -> Spec:
        return Spec(x.shape, float_type(x, *channel))

    def reference(self, xp: Any, x: Array, mean: Array, scale: Array, shift: Array) -> Array:
        return (x - mean) * scale + shift

    def gradient(self, g: Tensor, y: Tensor, x: Tensor, mean: Tensor, scale: Tensor, shift: Tensor) -> Gradients:
        total = sum_to(g, shift.shape)  # it serves the mean too, which saves a third sum over all of g
        return [lambda: g * scale, lambda: -total * scale, lambda: sum_to(g * (x - mean), scale.shape), lambda: total]


def samples_per_channel(x: Any) -> int:
    return math.prod((x.shape[0], *x.shape[2:]))


def _normalize(x: Tensor, mean: TensorLike, scale: TensorLike, shift: TensorLike) -> Tensor:
    named = {"the mean": mean, "the scale": scale, "the shift": shift}
    return Normalize()(x, *(per_channel(values, x, what) for what, values in named.items()))


def moments(x: TensorLike) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance of each channel of (batch, channels, ...)."""
    mean, variance = Moments().apply(x)
    return mean, variance


class _Standardized(Tensor):
    """Batch norm's result before any scale and shift. It remembers its arguments, so that those can still join in."""

    __slots__ = ("_rescaled",)
    _rescaled: Callable[[TensorLike, TensorLike | None], Tensor]


def scale_channels(x: Tensor, scale: TensorLike, shift: TensorLike | None = None) -> Tensor:
    """x * scale + shift, for each channel. After a `batch_norm` without those, the two are one op."""
    if isinstance(x, _Standardized):
        return x._rescaled(scale, shift)
    y = x * per_channel(scale, x, "the scale")
    return y if shift is None else y + per_channel(shift, x, "the shift")


def standardize(x: Tensor, mean: Tensor, variance: Tensor, epsilon: float) -> Tensor:
    """`batch_norm` without a scale and a shift, which `scale_channels` may add later."""
    plain = batch_norm(x, mean, variance, epsilon=epsilon)
    y = _Standardized(plain._value, plain._origin)
    y._rescaled = functools.partial(batch_norm, x, mean, variance, epsilon=epsilon)
    return y


def can_be_rescaled(x: Tensor) -> bool:
    return isinstance(x, _Standardized)


def batch_norm(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    scale: TensorLike | None = None,
    shift: TensorLike | None = None,
    *,
    epsilon: float = 1e-5,
) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) * scale + shift, for each channel. In training, give it `moments(x)`.

    `x` is (batch, channels, ...), and the others have a number for each channel.
    """
    x = tensor(x)
    if x.ndim < 2:
        raise located(ShapeError(f"got an input of shape {x.shape}, but needs (batch, channels, ...)"), "batch_norm")
    factor = e.divide(1 if scale is None else scale, e.sqrt(e.add(variance, epsilon)))
    return _normalize(x, mean, factor, zeros(*factor.spec) if shift is None else shift)
