"""Reading pickles without running the code that they name.

Even NumPy's own classes trust what a pickle tells them, so the file only ever meets the stand-ins below.
"""

import pickle
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from demitasse.core.errors import DataError


def load_pickle(file: IO[bytes], name: str) -> Any:
    """Read a pickle of numbers, strings, plain containers and NumPy arrays; anything else is a DataError.

    Python 2's strings are read as Latin-1. `name` is what errors call the file.
    """
    try:
        return _with_arrays(_Unpickler(file, encoding="latin-1").load(), {})
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise DataError(f"cannot read the pickle {name}: {str(error) or type(error).__name__}") from error


class _Dtype:
    def __init__(self, code: str, *_flags: bool) -> None:
        self.value = np.dtype(code)
        if self.value.kind not in "biufcSU":
            raise pickle.UnpicklingError(f"it holds an array of {self.value}, but only numbers and text are allowed")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.value = self.value.newbyteorder(state[1])


class _Array:
    value: NDArray[Any]

    def __init__(self, *_placeholders: object) -> None:
        """An array is pickled as an empty one, followed by its state."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, column_major, data = state[-4:]
        self.value = _from_buffer(data, dtype, shape, "F" if column_major else "C")


def _from_buffer(data: str | bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> NDArray[Any]:
    return np.frombuffer(_bytes(data), dtype.value).reshape(shape, order=order).copy(order)


def _scalar(dtype: _Dtype, data: str | bytes) -> Any:
    return _from_buffer(data, dtype, (), "C")[()]


def _bytes(data: str | bytes = b"", _encoding: str = "latin-1") -> bytes:
    return data.encode("latin-1") if isinstance(data, str) else bytes(memoryview(data))


_ALLOWED: dict[str, Callable[..., Any]] = {
    "_codecs.encode": _bytes,  # how Python 3 writes bytes in the old protocols
    "builtins.bytes": _bytes,
    "builtins.complex": complex,
    "builtins.frozenset": frozenset,
    "builtins.set": set,
    "collections.OrderedDict": lambda *items: dict(*items),
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy._core.multiarray._reconstruct": _Array,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _from_buffer,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        present_module = module.replace("__builtin__", "builtins").replace("numpy.core", "numpy._core")
        make = _ALLOWED.get(f"{present_module}.{name}")
        if make is None:
            raise pickle.UnpicklingError(f"it needs {module}.{name}, but only arrays and plain containers are allowed")
        return lambda *arguments: make(*arguments)  # a pickle can set attributes on whatever it is given


def _with_arrays(value: Any, done: dict[int, Any]) -> Any:
    """Replace the stand-ins in `value`. Shared containers are visited once, and stay shared."""
    if isinstance(value, _Array | _Dtype):
        return value.value
    if not isinstance(value, dict | list | tuple):
        return value
    if id(value) not in done:
        if isinstance(value, dict):
            done[id(value)] = {key: _with_arrays(item, done) for key, item in value.items()}
        else:
            done[id(value)] = type(value)(_with_arrays(item, done) for item in value)
    return done[id(value)]
