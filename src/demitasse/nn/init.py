"""Initializers: functions from a shape and a NumPy generator to an array. Weights are (outputs, inputs, taps...).

The fan-in is inputs * taps, and the fan-out is outputs * taps.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from demitasse.core.spec import Array, Shape
from demitasse.ops.rules import real_number

Initializer = Callable[[Shape, np.random.Generator], Array]

__all__ = [
    "Initializer", "constant", "he_normal", "he_uniform", "normal", "ones", "uniform", "xavier_normal",
    "xavier_uniform", "zeros",
]  # fmt: skip


def _constant(value: float, shape: Shape, generator: np.random.Generator) -> Array:
    return np.full(shape, value)


def _normal(mean: float, std: float, shape: Shape, generator: np.random.Generator) -> Array:
    return mean + std * generator.standard_normal(shape, np.float32)


def _uniform(low: float, high: float, shape: Shape, generator: np.random.Generator) -> Array:
    return low + (high - low) * generator.random(shape, np.float32)


def _sparse(dense: Initializer, density: float, shape: Shape, generator: np.random.Generator) -> Array:
    """What `dense` gives, with the chance `density`, and otherwise 0."""
    return np.where(generator.random(shape, np.float32) < density, dense(shape, generator), np.float32(0))


def _unit_sums(shape: Shape, generator: np.random.Generator) -> Array:
    """Positive, and each output's weights add up to 1."""
    weights = 1 - generator.random(shape, np.float32)
    return weights / np.sum(weights, tuple(range(1, len(shape))), keepdims=True)


def _tent(radius: float, peak: float, shape: Shape, generator: np.random.Generator) -> Array:
    """1 - |tap - peak| / radius along each of the last two axes, with which a transposed convolution interpolates."""
    rows, columns = (1 - np.abs(np.arange(size) - peak) / radius for size in shape[-2:])
    return np.broadcast_to(np.outer(rows, columns), shape).astype(np.float32, order="C")


def _fans(shape: Shape) -> tuple[int, int]:
    return max(math.prod(shape[1:]), 1), max(math.prod((*shape[:1], *shape[2:])), 1)


def constant(value: float) -> Initializer:
    """Return an initializer that gives `value` everywhere."""
    return functools.partial(_constant, real_number(value, "value"))


def normal(std: float = 1.0, *, mean: float = 0.0) -> Initializer:
    """Return an initializer that draws from a normal distribution."""
    return functools.partial(_normal, real_number(mean, "mean"), real_number(std, "std", 0))


def uniform(low: float, high: float) -> Initializer:
    """Return an initializer that draws evenly from a range."""
    return functools.partial(_uniform, real_number(low, "low"), real_number(high, "high", low))


def zeros(shape: Shape, generator: np.random.Generator) -> Array:
    """All 0."""
    return np.zeros(shape)


def ones(shape: Shape, generator: np.random.Generator) -> Array:
    """All 1."""
    return np.ones(shape)


def he_normal(shape: Shape, generator: np.random.Generator) -> Array:
    """Normal, with a variance of 2 / fan-in, which a ReLU keeps (He et al., 2015)."""
    return _normal(0, math.sqrt(2 / _fans(shape)[0]), shape, generator)


def he_uniform(shape: Shape, generator: np.random.Generator) -> Array:
    """Uniform within +-sqrt(6 / fan-in), which is a variance of 2 / fan-in."""
    bound = math.sqrt(6 / _fans(shape)[0])
    return _uniform(-bound, bound, shape, generator)


def xavier_normal(shape: Shape, generator: np.random.Generator) -> Array:
    """Normal, with a variance of 2 / (fan-in + fan-out) (Glorot and Bengio, 2010)."""
    return _normal(0, math.sqrt(2 / sum(_fans(shape))), shape, generator)


def xavier_uniform(shape: Shape, generator: np.random.Generator) -> Array:
    """Uniform within +-sqrt(6 / (fan-in + fan-out)), which is a variance of 2 / (fan-in + fan-out)."""
    bound = math.sqrt(6 / sum(_fans(shape)))
    return _uniform(-bound, bound, shape, generator)
