"""Pooling that picks an element of each window, with a chance in proportion to its value (Zeiler and Fergus, 2013)."""

from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops import elementwise as e
from demitasse.ops.index import take_along_axis
from demitasse.ops.patches import patches
from demitasse.ops.pool import avg_pool
from demitasse.ops.random import RandomStream, uniform
from demitasse.ops.reduce import argmax, cumsum
from demitasse.ops.shape import expand_dims, stop_gradient
from demitasse.ops.window import Sizes


def stochastic_pool(
    x: TensorLike, size: Sizes, stream: RandomStream, *, stride: Sizes | None = None, ceil_mode: bool = False
) -> Tensor:
    """Draw from each window of `x`, which must not be negative. The element that is drawn gets the gradient."""
    covered = patches(x, size, stride=size if stride is None else stride, ceil_mode=ceil_mode)
    running = cumsum(stop_gradient(covered), 2)
    total = running[:, :, -1:]
    chosen = argmax(running >= total * (1 - uniform(total.shape, stream)), 2)  # above 0, so never an element of 0
    return take_along_axis(covered, expand_dims(chosen, 2), 2)[:, :, 0]


def expected_stochastic_pool(
    x: TensorLike, size: Sizes, *, stride: Sizes | None = None, ceil_mode: bool = False
) -> Tensor:
    """What `stochastic_pool` gives on average: sum(x^2) / sum(x), and 0 where the sum is not positive."""
    x = tensor(x)
    mean, mean_square = (avg_pool(values, size, stride=stride, ceil_mode=ceil_mode) for values in (x, x * x))
    return e.where(mean > 0, mean_square / e.where(mean > 0, mean, 1), 0)
