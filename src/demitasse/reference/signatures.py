"""Signatures with names and defaults, spelt alike in every release of Python and NumPy."""

import enum
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

_WIDTH = 88


def spelt(value: object) -> str:
    """A default value, as a caller would write it."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, np.dtype):
        return repr(value.name)
    if callable(value) and hasattr(value, "__name__"):
        return "..." if "<" in getattr(value, "__qualname__", "") else value.__name__
    return "..." if not isinstance(value, str) and "<" in repr(value) else repr(value)


class _Spelt:
    def __init__(self, value: object) -> None:
        self._value = value

    def __repr__(self) -> str:
        return spelt(self._value)


def parameters_of(function: Callable[..., Any], has_self: bool = False) -> str:
    """The part in parentheses, without `self`."""
    parameters = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else _Spelt(p.default))
        for position, p in enumerate(inspect.signature(function).parameters.values())
        if position or not has_self or p.kind is p.VAR_POSITIONAL
    ]
    return str(inspect.Signature(parameters))


def folded(signature: str, width: int = _WIDTH) -> str:
    """Break a long signature after commas."""
    lines = [""]
    for part in signature.split(", "):
        if lines[-1] and len(lines[-1]) + len(part) >= width:
            lines.append("    ")
        lines[-1] += f"{part}, "
    return "\n".join(line.rstrip() for line in lines).removesuffix(",")
