"""Running code again, later, on the values that its Variables once had."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager

from demitasse.core.context import changed
from demitasse.core.graph import Value
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable


def pinned(variable: Variable) -> Tensor:
    """The present value, cut off from the Variable. Holding it costs a copy only if the Variable is written."""
    return Tensor(Value.of(variable._stored()))


class Pins:
    """Pins many Variables again and again, at little cost while they stay the same."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        self._variables = list(dict.fromkeys(variables))
        self._marks: list[tuple[int, int]] = []
        self._values: dict[Variable, Tensor] = {}

    def take(self) -> Mapping[Variable, Tensor]:
        """Return the present values: the very same mapping as before, if none has changed."""
        marks = [(variable._current_version(), id(variable._memory)) for variable in self._variables]
        if marks != self._marks:
            self._marks, self._values = marks, {variable: pinned(variable) for variable in self._variables}
        return self._values

    def release(self) -> None:
        """Let go of the values, so that the next write copies none."""
        self._marks, self._values = [], {}


def standing_in(values: Mapping[Variable, Tensor]) -> AbstractContextManager[None]:
    """Within this block, these Variables read as these tensors, and no assignment to any Variable lasts."""
    return changed(stand_ins=dict(values))
