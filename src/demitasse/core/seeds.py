"""The process-wide source of seeds.

A layer or data source draws one seed when it is made, and owns its random numbers from then on.
So using one net never disturbs another.
"""

import operator
import threading

import numpy as np

from demitasse.core.errors import ArgumentError

_lock = threading.Lock()
_source = np.random.default_rng(0)


def seed(value: int) -> None:
    """Fix the random numbers of every layer and data pipeline made from now on. A process starts with seed 0."""
    global _source
    _source = np.random.default_rng(resolve_seed(value))


def resolve_seed(value: int | None = None) -> int:
    """Return `value`, checked, or the next seed of the process if it is None."""
    if value is None:
        with _lock:
            return int(_source.integers(2**63))
    if not isinstance(value, int | np.integer) or not 0 <= value < 2**63:
        raise ArgumentError(f"got the seed {value!r}, but needs a whole number from 0 to 2**63 - 1")
    return operator.index(value)
