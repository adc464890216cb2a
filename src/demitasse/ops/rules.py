"""Pieces that many shape rules and argument checks share."""

import functools
import itertools
import math
import numbers
from collections.abc import Sequence
from typing import Any

from demitasse.core.context import located
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.spec import UNKNOWN, DType, Shape, Spec, differ, is_plain_tuple, is_whole
from demitasse.core.wording import a_type

Axes = int | Sequence[int] | None


@functools.lru_cache(maxsize=1024)
def broadcast_shapes(*shapes: Shape) -> Shape:
    if all(shape == shapes[0] for shape in shapes):
        return shapes[0]
    result = []
    for sizes in itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
        known = [size for size in sizes if size != 1 and size is not UNKNOWN]
        if any(differ(size, known[0]) for size in known):
            raise ShapeError(f"got the shapes {' and '.join(map(str, shapes))}, but needs ones that broadcast together")
        result.append(known[0] if known else UNKNOWN if UNKNOWN in sizes else 1)
    return tuple(result[::-1])


def float_type(*inputs: Spec) -> DType:
    """The one floating type of all the inputs."""
    if inputs[0].dtype.kind != "f" or any(x.dtype != inputs[0].dtype for x in inputs):
        found = " and ".join(str(x.dtype) for x in inputs)
        raise DTypeError(f"got {found}, but needs floats of one type; convert with `astype`")
    return inputs[0].dtype


def require_integers(x: Spec, what: str) -> None:
    if x.dtype.kind != "i":
        raise DTypeError(f"got {what} of type {x.dtype}, but needs integers; convert with `astype`")


def whole_number(value: Any, name: str, least: int = 0) -> int:
    if not is_whole(value) or value < least:
        raise ArgumentError(f"got {name}={value!r}, but needs a whole number of at least {least}")
    return UNKNOWN if value is UNKNOWN else int(value)


def real_number(value: Any, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Return Python's float, since one of NumPy's would turn float32 arithmetic into float64."""
    if not isinstance(value, numbers.Real) or not math.isfinite(value) or not low <= float(value) <= high:
        limits = f" from {low} to {high}" if high < math.inf else f" of at least {low}" if low > -math.inf else ""
        raise ArgumentError(f"got {name}={value!r}, but needs a finite number{limits}")
    return float(value)


def require_list(value: Any, what: str, needed: str) -> None:
    if not isinstance(value, Sequence):
        raise located(ArgumentError(f"got {a_type(value)}, but needs a list of {needed}"), what)


def resolve_axis(axis: int, ndim: int, what: str) -> int:
    if not is_whole(axis) or not -ndim <= axis < ndim:
        raise located(ShapeError(f"got the axis {axis!r}, but the tensor has {ndim} axes"), what)
    return int(axis % ndim)


def resolve_axes(axes: Axes, ndim: int, what: str) -> tuple[int, ...]:
    """None is all of them."""
    given = range(ndim) if axes is None else axes if isinstance(axes, Sequence) else [axes]
    resolved = tuple(resolve_axis(axis, ndim, what) for axis in given)
    if len(set(resolved)) < len(resolved):
        raise located(ArgumentError(f"got the axes {axes}, but needs each at most once"), what)
    return resolved


def per_axis(value: int | Sequence[int], count: int, name: str, least: int = 1) -> tuple[int, ...]:
    """One whole number for all spatial axes, or one for each."""
    values = tuple(value) if isinstance(value, Sequence) else (value,) * count
    if len(values) == count and is_plain_tuple(values) and min(values, default=least) >= least:
        return values
    if len(values) != count or not all(is_whole(item) and not item < least for item in values):
        raise ArgumentError(f"got {name}={value!r}, but needs a whole number of at least {least}, or {count} of them")
    return tuple(item if item is UNKNOWN else int(item) for item in values)
