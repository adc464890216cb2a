"""Arrays as they were before NumPy 2.4: one element serves as a number, whatever the shape.

`"%f" % a` and `math.isnan(a)` go from C straight to a slot of the array's type, and programs make their own arrays, so
neither a subclass nor a new `float` would do. The type itself has to change.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from demitasse.core.errors import DemitasseError

_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_FIELDS_BEFORE_FLAGS = 19  # in a PyTypeObject, from ob_size to tp_as_buffer, each as wide as a pointer


def restore() -> None:
    np.set_printoptions(legacy="1.25")  # [0.5], not [np.float32(0.5)], in logs that people parse
    with _opened(np.ndarray):
        for name in "__float__", "__int__", "__complex__":
            setattr(np.ndarray, name, _for_any_shape(getattr(np.ndarray, name)))
        for name, method in ("tostring", np.ndarray.tobytes), ("ptp", _ptp), ("itemset", _itemset):
            setattr(np.ndarray, name, method)
    with _opened(np.generic):
        setattr(np.generic, "tostring", np.generic.tobytes)  # noqa: B010


def _for_any_shape(convert: Callable[[Any], object]) -> Callable[[Any], object]:
    def converted(array: Any) -> object:
        return convert(np.asarray(array).reshape(()) if array.ndim and array.size == 1 else array)

    return converted


def _ptp(array: Any, *options: Any, **named: Any) -> Any:
    return np.ptp(array, *options, **named)


def _itemset(array: Any, *arguments: Any) -> None:
    *place, value = arguments
    index = place[0] if len(place) == 1 else tuple(place)
    (array if isinstance(index, tuple) and index else array.flat)[index or 0] = value


@contextmanager
def _opened(kind: type) -> Iterator[None]:
    """Let a type that is written in C take attributes. Python then updates its slots, as for any class."""
    offset = object.__basicsize__ + _FIELDS_BEFORE_FLAGS * ctypes.sizeof(ctypes.c_void_p)
    flags = ctypes.c_ulong.from_address(id(kind) + offset)
    if flags.value != kind.__flags__:
        raise DemitasseError("this Python lays out its types in a way that we do not know, so old programs cannot run")
    was_immutable = flags.value & _IMMUTABLE
    flags.value &= ~_IMMUTABLE
    try:
        yield
    finally:
        flags.value |= was_immutable
