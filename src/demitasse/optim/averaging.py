"""Averages of the weights over the latest steps, which often test better than the last step's weights."""

from collections.abc import Iterable

import numpy as np

from demitasse.core.spec import Array, float32
from demitasse.core.tensor import Tensor, TensorLike
from demitasse.core.variable import Variable, slot_for


class WindowAverage:
    """The mean of some Variables over two windows of steps: the current one, and the one before it.

    A window holds its mean, not its sum, which would outgrow the digits that the next step adds.
    """

    def __init__(self, variables: Iterable[Variable]) -> None:
        self._means = {w: (slot_for(w), slot_for(w)) for w in variables}
        self.length = self._previous_length = 0

    def share(self) -> Array:
        """How much the next step counts in the current window."""
        return np.array(1 / (self.length + 1), float32)

    def include(self, share: TensorLike) -> None:
        """Add the present values to the current window. This can be traced; once it has run, add 1 to `length`."""
        for w, (current, _) in self._means.items():
            current.assign(current + (w - current) * share)

    def start_window(self) -> None:
        """The current window replaces the previous one."""
        for current, previous in self._means.values():
            previous.assign(current)
        self.length, self._previous_length = 0, self.length

    def forget(self) -> None:
        self.length = self._previous_length = 0

    def means(self) -> dict[Variable, Tensor]:
        """Empty before the first step."""
        if not (steps := self.length + self._previous_length):
            return {}
        return {
            w: current * (self.length / steps) + previous * (self._previous_length / steps)
            for w, (current, previous) in self._means.items()
        }
