"""Normalisation."""

from demitasse import ops
from demitasse.core.context import context, record
from demitasse.core.spec import differ
from demitasse.core.tensor import Tensor, tensor
from demitasse.nn.init import Initializer, ones, zeros
from demitasse.nn.module import RowWiseLayer, refuse_input
from demitasse.nn.parameter import Parameter
from demitasse.ops.norm import samples_per_channel
from demitasse.ops.rules import real_number


class BatchNorm(RowWiseLayer):
    """Normalises each channel of (batch, channels, ...), then, if `affine`, applies a learnt scale and shift.

        y = (x - mean) / sqrt(variance + epsilon) * scale + shift

    In training it uses the batch's statistics, and moves the stored mean and unbiased variance `momentum` of the way
    towards them. In eval mode it uses the stored ones. `init` fills the scale.
    """

    def __init__(
        self, *, momentum: float = 0.1, epsilon: float = 1e-5, affine: bool = True, init: Initializer = ones
    ) -> None:
        self.scale = Parameter((None,), init) if affine else None
        self.shift = Parameter((None,), zeros) if affine else None
        self.mean = Parameter((None,), zeros, trainable=False)
        self.variance = Parameter((None,), ones, trainable=False)
        self.momentum, self.epsilon = real_number(momentum, "momentum", 0, 1), real_number(epsilon, "epsilon", 0)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim < 2 or differ(x.shape[1], self.mean.shape[0]):
            raise refuse_input(x, f"(batch, {self.mean.shape[0] if self.mean.is_built else 'channels'}, ...)")
        for parameter in self.scale, self.shift, self.mean, self.variance:
            if parameter is not None:
                parameter.build(x.shape[1:2])
        x = tensor(x, self.mean.dtype)
        mean, variance = self._batch_statistics(x) if self.training else (self.mean, self.variance)
        return ops.batch_norm(x, mean, variance, self.scale, self.shift, epsilon=self.epsilon)

    def _batch_statistics(self, x: Tensor) -> tuple[Tensor, Tensor]:
        count = samples_per_channel(x)
        shapes_only = context.trace and not context.trace.runnable  # `summary` may be given a batch of one
        if count < 2 and not shapes_only:
            raise refuse_input(
                x, "more than one value a channel in training: use larger batches, `drop_last`, or `eval()`"
            )
        mean, variance = ops.moments(x)
        with record(False):
            self.mean.assign((1 - self.momentum) * self.mean + self.momentum * mean)
            unbiased = self.momentum * int(count) / max(int(count) - 1, 1)
            self.variance.assign((1 - self.momentum) * self.variance + unbiased * variance)
        return mean, variance


class LayerNorm(RowWiseLayer):
    """Normalises along the last axis, then applies a learnt scale and shift.

    y = (x - mean) / sqrt(variance + epsilon) * scale + shift
    """

    _least_axes = 2

    def __init__(self, *, epsilon: float = 1e-5) -> None:
        self.scale, self.shift = Parameter((None,), ones), Parameter((None,), zeros)
        self.epsilon = real_number(epsilon, "epsilon", 0)

    def forward(self, x: Tensor) -> Tensor:
        if not x.ndim or differ(x.shape[-1], self.scale.shape[0]):
            raise refuse_input(x, f"(..., {self.scale.shape[0]})")
        x = tensor(x, self.scale.dtype)
        centred = x - x.mean(-1, keepdims=True)
        deviation = ops.sqrt((centred * centred).mean(-1, keepdims=True) + self.epsilon)
        return centred / deviation * self.scale.build(x.shape[-1:]) + self.shift.build(x.shape[-1:])
