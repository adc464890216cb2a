"""All that a net says about one of its parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from demitasse.core.spec import Array, Shape


@dataclass(frozen=True)
class ParameterSpec:
    """The fields are those of v2's ParameterConfig, in which 0 stands for "not set"."""

    name: str
    size: int
    dims: Shape = ()  # as the tar has them; a filter has none
    initial_mean: float = 0.0
    initial_std: float = 0.01
    initial_strategy: int = 0  # 0 is normal, and 1 uniform over mean +- std
    initial_smart: bool = False  # the std came from the dims
    is_static: bool = False
    learning_rate: float = 1.0
    momentum: float = 0.0
    decay_rate: float = 0.0
    decay_rate_l1: float = 0.0
    gradient_clipping_threshold: float = 0.0
    sparse_update: bool = False
    # The rest are not stored.
    given_as_zero: tuple[str, ...] = ()  # settings with which the user meant to turn off the optimizer's
    tensor_shape: Shape = ()  # in which its layer computes, such as (filters, channels, height, width)
    initializer: Callable[[str], Array] | None = field(default=None, compare=False)

    @property
    def shape(self) -> Shape:
        """What `Parameters.get_shape` tells."""
        return self.dims if self.dims and math.prod(self.dims) == self.size else (1, self.size)
