"""Before NumPy 1.24, rows of unequal length made an array of objects. Programs keep lists of (picture, label) so."""

import functools
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

_PACKAGE = Path(__file__).parents[1]


def restore() -> None:
    for name in "array", "asarray":
        vars(np)[name] = _Lenient(getattr(np, name))


class _Lenient:
    """It stands for a built-in function, so it is no Python function, which a class would take for a method."""

    def __init__(self, make: Callable[..., Any]) -> None:
        self._make = make
        functools.update_wrapper(self, make)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        try:
            return self._make(*arguments, **named)
        except ValueError as error:
            dtype = arguments[1] if len(arguments) > 1 else named.pop("dtype", None)
            if dtype is not None or "inhomogeneous" not in str(error) or _is_new(sys._getframe(1).f_code.co_filename):
                raise
        message = (
            "rows of unequal length make an array of objects, as in older NumPy; dtype=object says that it is meant"
        )
        warnings.warn(message, np.exceptions.VisibleDeprecationWarning, stacklevel=2)
        if arguments:
            return self._make(arguments[0], object, *arguments[2:], **named)
        return self._make(dtype=object, **named)

    def __reduce__(self) -> str:
        return self._make.__name__


def _is_new(file: str) -> bool:
    """Installed libraries, and demitasse, count on today's error."""
    return Path(file).is_relative_to(_PACKAGE) or not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
