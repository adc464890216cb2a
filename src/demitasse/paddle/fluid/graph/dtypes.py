"""Fluid's types, and the engine's that stand for them."""

import enum
from typing import Any

import numpy as np

from demitasse.core.errors import DTypeError
from demitasse.core.spec import DTYPES, DType


class VarType(enum.IntEnum):
    """The type of a tensor's elements, or the kind of a variable."""

    BOOL, INT16, INT32, INT64, FP16, FP32, FP64, LOD_TENSOR, SELECTED_ROWS, FEED_MINIBATCH, FETCH_LIST = range(11)
    STEP_SCOPES, LOD_RANK_TABLE, LOD_TENSOR_ARRAY, PLACE_LIST, READER = range(11, 16)
    RAW, TUPLE, SIZE_T, UINT8, INT8 = range(17, 22)

    def __str__(self) -> str:
        return f"VarType.{self.name}"

    __repr__ = __str__


_NUMPY: dict[int, DType] = {
    VarType[name]: np.dtype(name.lower().replace("fp", "float"))
    for name in ("BOOL", "INT8", "UINT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64")
}
_FLUID = {dtype: VarType(kind) for kind, dtype in _NUMPY.items()}


def var_type(dtype: Any) -> VarType:
    """The element type, given as a VarType, its number, or in any way that NumPy takes."""
    try:
        return _FLUID[_NUMPY[dtype] if isinstance(dtype, int) else np.dtype(dtype or "no type")]
    except (KeyError, TypeError):
        raise DTypeError(f"got the type {dtype!r}, but needs one such as 'float32' or 'int64'") from None


def numpy_type(dtype: Any) -> DType:
    return _NUMPY[var_type(dtype)]


def engine_type(dtype: Any) -> DType:
    """The type to compute in. Narrow ones are refused, since a wider one would give other results."""
    if (found := numpy_type(dtype)) not in DTYPES:
        raise DTypeError(f"the type {found} is not supported; the nearest that is: {widened(found)}")
    return found


def widened(dtype: Any) -> DType:
    """The type in which the engine holds data that comes in `dtype`."""
    found = numpy_type(dtype)
    return found if found in DTYPES else np.dtype("float32" if found.kind == "f" else "int32")
