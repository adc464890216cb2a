"""Random numbers are a hash of (seed, counter, index), so they need no memory and no order, and can be made again.

The index counts elements with axis 1 running fastest, as they lie in the kernels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demitasse.core.context import located, locating
from demitasse.core.errors import ArgumentError
from demitasse.core.op import Gradients, Op
from demitasse.core.seeds import resolve_seed
from demitasse.core.spec import Array, Shape, Spec, as_shape, float32, int64
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.core.variable import Variable
from demitasse.ops import elementwise as e
from demitasse.ops.rules import float_type, real_number


@dataclass(frozen=True)
class Increment(Op):
    """Adds one to the last of a few int64 values."""

    def shape(self, state: Spec) -> Spec:
        return state

    def reference(self, xp: Any, state: Array) -> Array:
        return state + (xp.arange(state.size) == state.size - 1).reshape(state.shape)


@dataclass(frozen=True)
class Uniform(Op):
    sizes: Shape

    def shape(self, state: Spec) -> Spec:
        return Spec(self.sizes, float32)

    def reference(self, xp: Any, state: Array) -> Array:
        state = state.astype(xp.uint64)
        key = state[:1] + (state[1:] + 1) * xp.uint64(0x9E3779B97F4A7C15)  # SplitMix64
        key = (key ^ key >> 30) * xp.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ key >> 27) * xp.uint64(0x94D049BB133111EB)
        key ^= key >> 31
        bits = xp.arange(math.prod(self.sizes), dtype=xp.uint32) + key.astype(xp.uint32)
        bits = (bits ^ bits >> 16) * xp.uint32(0x7FEB352D)
        bits = ((bits ^ bits >> 15) + (key >> 32).astype(xp.uint32)) * xp.uint32(0x846CA68B)
        numbers = (bits >> 8).astype(xp.float32) * 2.0**-24
        if len(self.sizes) < 3:
            return numbers.reshape(self.sizes)
        return xp.moveaxis(numbers.reshape(self.sizes[0], *self.sizes[2:], self.sizes[1]), -1, 1)


@dataclass(frozen=True)
class Dropout(Op):
    rate: float
    scale: float
    elementwise = True

    def shape(self, x: Spec, state: Spec) -> Spec:
        return Spec(x.shape, float_type(x))

    def reference(self, xp: Any, x: Array, state: Array) -> Array:
        return xp.where(Uniform(x.shape).reference(xp, state) >= self.rate, x * self.scale, 0)

    def gradient(self, g: Tensor, y: Tensor, x: Tensor, state: Tensor) -> Gradients:
        return [lambda: self(g, state)]


class RandomStream(Variable):
    """A seed and a counter. Each draw advances it, and no other stream."""

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(np.array([resolve_seed(seed), 0], int64))


def _draw(stream: RandomStream, what: str) -> Tensor:
    if not isinstance(stream, RandomStream):
        raise located(ArgumentError(f"got the stream {stream!r}, but needs an ops.RandomStream"), what)
    state = stream.value
    stream.assign(Increment()(state))
    return state


def uniform(shape: Sequence[int], stream: RandomStream) -> Tensor:
    """Return float32 numbers from 0 up to, but not including, 1."""
    with locating("uniform"):
        op = Uniform(as_shape(shape))
    return op(_draw(stream, "uniform"))


def normal(shape: Sequence[int], stream: RandomStream) -> Tensor:
    """Return float32 numbers from the standard normal distribution, by Box and Muller's method."""
    return e.sqrt(-2 * e.log(1 - uniform(shape, stream))) * e.cos(2 * math.pi * uniform(shape, stream))


def dropout(x: TensorLike, rate: float, stream: RandomStream, *, rescale: bool = True) -> Tensor:
    """Set each element to 0 with probability `rate`. With `rescale`, divide the others by 1 - rate."""
    with locating("dropout"):
        rate = real_number(rate, "rate", 0, 1)
    if rate == 0:
        return tensor(x)
    return Dropout(rate, 1 / (1 - rate) if rescale and rate < 1 else 1.0)(x, _draw(stream, "dropout"))
