"""Warnings about an operator. Each comes once, and points to the user's line that made the operator."""

import re
import warnings
from typing import Any

from demitasse.core.context import context
from demitasse.core.errors import DemitasseWarning
from demitasse.core.warning import user_line
from demitasse.paddle.fluid.graph.defaults import mode

_given: dict[tuple[str, int], Any] = {}  # the dygraph tracer, or None, under which each line was warned of


class Caution:
    """Made while its operator is lowered. It may be given later, by a plan or a backward pass."""

    def __init__(self) -> None:
        labelled = re.fullmatch(r"\w+ \((.+):(\d+)\)", context.layer)
        self._line = (labelled[1], int(labelled[2])) if labelled else user_line()
        self._tracer = mode.tracer

    @property
    def is_given(self) -> bool:
        return self._line in _given and _given[self._line] is self._tracer

    def give(self, message: str) -> None:
        if not self.is_given:
            _given[self._line] = self._tracer
            warnings.warn_explicit(message, DemitasseWarning, *self._line)


def renew_caution() -> None:
    """A line that adds another operator to a program may be warned of again."""
    if mode.tracer is None:
        _given.pop(user_line(), None)
