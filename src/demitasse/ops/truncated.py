"""Normal numbers within limits, by inverting the distribution, so that each takes one draw."""

import math
from collections.abc import Sequence

from demitasse.core.tensor import Tensor
from demitasse.ops import elementwise as e
from demitasse.ops.random import RandomStream, uniform

_STEPS = 7  # enough for float32 up to a limit of 2.5


def truncated_normal(shape: Sequence[int], stream: RandomStream, limit: float) -> Tensor:
    """Return float32 numbers from the standard normal distribution, given that they lie within `limit` of 0."""
    target = (2 * uniform(shape, stream) - 1) * math.erf(limit / math.sqrt(2))
    x = target * (math.sqrt(math.pi) / 2)
    for _ in range(_STEPS):  # Newton's method for erf(x) = target, which never overshoots from this side
        x = x + (target - e.erf(x)) * e.exp(x * x) * (math.sqrt(math.pi) / 2)
    return e.clip(x * math.sqrt(2), -limit, limit)
