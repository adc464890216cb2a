"""Checks on options. Each returns the value in the form that the code uses."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from demitasse.core.errors import ArgumentError


def whole_number(value: object, what: str, least: int = 1) -> int:
    """Return `value` as an int of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ArgumentError(f"{what} is {value!r}, but needs to be a whole number of at least {least}")
    return int(value)


def height_and_width(size: int | Sequence[int], what: str) -> tuple[int, int]:
    """Return a pair as it is, and a lone number twice."""
    height, width = size if isinstance(size, Sequence) and len(size) == 2 else (size, size)
    return whole_number(height, what), whole_number(width, what)


def finite_numbers(values: Any, what: str) -> tuple[float, ...]:
    """Return one number, or a sequence of them, as a tuple."""
    array = np.asarray(values).ravel()
    if array.dtype.kind not in "iuf" or not array.size or not np.isfinite(array).all():
        raise ArgumentError(f"{what} is {values!r}, but needs finite numbers")
    return tuple(map(float, array))


def positive_range(values: Sequence[float], what: str) -> tuple[float, float]:
    """Return the two ends of a range above zero."""
    ends = finite_numbers(values, what)
    if len(ends) != 2 or not 0 < ends[0] <= ends[1]:
        raise ArgumentError(f"{what} is {values!r}, but needs to be (least, most), both above 0")
    return ends[0], ends[1]


def channel_count(channels: int) -> int:
    """Return 1 or 3."""
    if channels not in (1, 3):
        raise ArgumentError(f"channels is {channels!r}, but needs to be 1 (grey) or 3 (RGB)")
    return int(channels)


def class_names(classes: Iterable[str] | None) -> tuple[str, ...] | None:
    """Return the names as a tuple, if there are any."""
    if classes is None:
        return None
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise ArgumentError(f"classes is {classes!r}, but needs to be a sequence of names")
    return tuple(map(str, classes))
