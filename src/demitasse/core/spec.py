"""What is known of a tensor without its values: its shape and type."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.wording import a_type

Shape = tuple[int, ...]
DType = np.dtype[Any]
Array = Any  # of NumPy, or of a library that mimics it

float32, float64 = np.dtype("float32"), np.dtype("float64")
int32, int64, bool_ = np.dtype("int32"), np.dtype("int64"), np.dtype("bool")
DTYPES: tuple[DType, ...] = (bool_, int32, int64, float32, float64)  # each wins over those before it


class _Unknown(int):
    """Arithmetic on it gives it again and it is neither more nor less than anything, so shape rules need no cases."""

    def _absorb(self, other: object = None) -> "_Unknown":
        return self

    def _never(self, other: object) -> bool:
        return False

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _absorb
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _absorb
    __lt__ = __le__ = __gt__ = __ge__ = _never

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return "?"

    def __reduce__(self) -> str:
        return "UNKNOWN"


UNKNOWN: int = _Unknown(-1)
"""A size that is not known yet."""


class Spec(NamedTuple):
    """A shape and a type."""

    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)


def is_whole(value: Any) -> bool:
    return isinstance(value, (int, np.integer)) and not isinstance(value, bool)


def is_plain_tuple(value: Any) -> TypeGuard[Shape]:
    """Whether it holds only Python's integers, as most sizes do. It is much quicker than a check of each."""
    return type(value) is tuple and {int}.issuperset(map(type, value))


def as_shape(sizes: Sequence[int | None]) -> Shape:
    """Return plain integers, with UNKNOWN for None."""
    if not isinstance(sizes, Sequence) or not all(size is None or (is_whole(size) and not size < 0) for size in sizes):
        found = a_type(sizes) if hasattr(sizes, "shape") else repr(sizes)
        raise ArgumentError(f"got {found}, but needs a shape, such as (8, 3), with None for an unknown size")
    return tuple(UNKNOWN if size is None or size is UNKNOWN else int(size) for size in sizes)


def as_dtype(dtype: Any) -> DType:
    """Return one of our five types, given in any way that NumPy takes."""
    try:
        found: DType | None = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError):
        found = None
    if found is None or found not in DTYPES:
        raise DTypeError(
            f"got the type {dtype if found is None else found}, but needs float32, float64, int32, int64 or bool"
        )
    return found


def is_known(shape: Shape) -> bool:
    return all(size is not UNKNOWN for size in shape)


def differ(a: int, b: int) -> bool:
    """Whether two sizes are known to differ."""
    return a != b and a is not UNKNOWN and b is not UNKNOWN


def shapes_differ(a: Shape, b: Shape) -> bool:
    return a != b and (len(a) != len(b) or any(map(differ, a, b)))
