"""The two ways in which arrays enter and leave a predictor."""

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.spec import Array, DType, float32, int32, int64, is_whole
from demitasse.paddle.fluid.graph.members import Refusing
from demitasse.paddle.fluid.running.lod_tensor import Levels, LoDTensor


class PaddleDType(enum.Enum):
    """The types that a predictor's tensors can have."""

    FLOAT32 = 0
    INT64 = 1
    INT32 = 2

    def __int__(self) -> int:
        return self.value


_TYPES: dict[PaddleDType, DType] = {PaddleDType.FLOAT32: float32, PaddleDType.INT64: int64, PaddleDType.INT32: int32}


def _kind_of(array: Array) -> PaddleDType:
    if array.dtype.kind not in "biuf":
        raise DTypeError(f"got an array of {array.dtype}, but needs numbers")
    if array.dtype.kind == "f":
        return PaddleDType.FLOAT32
    return PaddleDType.INT32 if np.can_cast(array.dtype, int32) else PaddleDType.INT64


def _held(data: Any) -> Array:
    """A row-major copy, of the nearest of the three types."""
    array = np.asarray(data)
    return np.array(array, _TYPES[_kind_of(array)], order="C")


class PaddleBuf(Refusing):
    """Bytes without a type: so many of them, an array's, or those of a list as float32."""

    def __init__(self, data: Any = 0) -> None:
        self._bytes: Array = np.zeros(data if is_whole(data) else 0, np.uint8)
        if not is_whole(data):
            self.reset(data)

    def reset(self, data: Any) -> None:
        """Take a copy of an array's bytes, or of a list's as float32."""
        self._bytes = _held(data if isinstance(data, np.ndarray) else np.array(data, float32)).ravel().view(np.uint8)

    def resize(self, length: int) -> None:
        """Make room for at least so many bytes."""
        self._bytes = np.pad(self._bytes, (0, max(0, length - self.length())))

    def length(self) -> int:
        """The number of bytes."""
        return len(self._bytes)

    def empty(self) -> bool:
        """Whether it has no bytes."""
        return not self.length()

    def tolist(self, dtype: str) -> list[Any]:
        """The bytes, read as "float32", "int32" or "int64" numbers."""
        if dtype not in ("float32", "int32", "int64"):
            raise ArgumentError(f"tolist got {dtype!r}, but needs 'float32', 'int32' or 'int64'")
        return list(np.frombuffer(self._bytes, dtype, self.length() // np.dtype(dtype).itemsize).tolist())

    def float_data(self) -> list[float]:
        """The bytes, read as float32."""
        return self.tolist("float32")

    def int32_data(self) -> list[int]:
        """The bytes, read as int32."""
        return self.tolist("int32")

    def int64_data(self) -> list[int]:
        """The bytes, read as int64."""
        return self.tolist("int64")


class PaddleTensor(Refusing):
    """A copy of an array, with its LoD as offsets. Its five fields can also be set one by one."""

    def __init__(self, data: Any = None, name: str = "", lod: Levels = (), copy: bool = True) -> None:
        array = np.zeros(0, float32) if data is None else np.asarray(data)
        self.name, self.lod = name, [list(level) for level in lod]
        self.shape = [] if data is None else list(array.shape)
        self.dtype, self.data = _kind_of(array), PaddleBuf(array)

    def as_ndarray(self) -> Array:
        """A copy of `data` as an array, of its `shape` and `dtype`."""
        if not isinstance(self.data, PaddleBuf) or not isinstance(self.dtype, PaddleDType):
            raise DTypeError("a PaddleTensor needs a PaddleBuf as its data, and a PaddleDType as its dtype")
        dtype = _TYPES[self.dtype]
        if min(self.shape, default=0) < 0 or math.prod(self.shape) * dtype.itemsize != self.data.length():
            problem = f"a PaddleTensor has {self.data.length()} bytes"
            raise ShapeError(f"{problem}, which are not {dtype} of the shape {list(self.shape)}")
        return self.data._bytes.view(dtype).reshape(self.shape).copy()

    def _fed(self) -> LoDTensor:
        fed = LoDTensor()
        fed._store(self.as_ndarray())
        fed.set_lod(self.lod)
        return fed


class ZeroCopyTensor(Refusing):
    """One of a predictor's inputs or outputs. It stays valid from run to run, and an input keeps its LoD."""

    def __init__(self, name: str, cure: str) -> None:
        self._name, self._cure, self._tensor = name, cure, LoDTensor()
        self._shape: list[int] = []

    def _filled(self) -> LoDTensor:
        if not self._tensor._is_initialized():
            raise ArgumentError(f"{self._name} has no values yet; call {self._cure} first")
        return self._tensor

    def _take(self, result: LoDTensor) -> None:
        self._tensor, self._shape = result, result.shape()

    def reshape(self, shape: Sequence[int]) -> None:
        """There is no need to: `copy_from_cpu` takes the array's shape."""
        self._shape = list(shape)

    def copy_from_cpu(self, data: Any) -> None:
        """Take a copy of an array, as float32, int32 or int64."""
        self._tensor._store(_held(data))
        self._shape = self._tensor.shape()

    def copy_to_cpu(self) -> Array:
        """A copy of its values."""
        return _held(self._filled()._array())

    def shape(self) -> list[int]:
        """The size of each axis, in a list."""
        return list(self._shape)

    def set_lod(self, lod: Levels) -> None:
        """Replace the offsets of its sequences."""
        self._tensor.set_lod(lod)

    def lod(self) -> list[list[int]]:
        """For each level, the offsets of its sequences."""
        return self._tensor.lod()

    def type(self) -> PaddleDType:
        """The `PaddleDType` of its values."""
        return _kind_of(self._filled()._array())
