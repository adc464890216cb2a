"""Tensors never change, so they can be shared, kept for a gradient or baked into a plan."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from demitasse.core.context import context
from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.graph import Value
from demitasse.core.operand import Operand
from demitasse.core.spec import DTYPES, Array, DType, Shape, Spec, as_dtype, float32, int32, int64
from demitasse.core.wording import a_type

if TYPE_CHECKING:
    from demitasse.core.op import Op
    from demitasse.core.variable import Variable

TensorLike = Any  # a Tensor, a Variable, an array, a number or nested lists
ESCAPED = (
    "this tensor has no values: it was made while a compiled function was traced. "
    "Return it from the function, or use `observe`"
)


@dataclass(eq=False, slots=True)
class Call:
    """An entry on the tape. It holds values, not the tensors that point to it, so that no cycle keeps memory alive."""

    op: "Op"
    inputs: tuple["Tensor", ...]
    outputs: tuple[Value, ...]
    layer: str
    number: int  # later calls have higher ones


class Tensor(Operand):
    """An immutable array of float32, float64, int32, int64 or bool. Make one with `tensor`.

    It has NumPy's operators, which broadcast. `x[...]` takes integers, slices, None and `...`; or one array of row
    numbers; or one mask of the leading axes.
    """

    __slots__ = ("_origin", "_value", "_variable")

    def __init__(self, value: Value, origin: Call | None = None, variable: "Variable | None" = None) -> None:
        if not isinstance(value, Value):
            raise DTypeError(f"Tensor is not called directly: use `tensor` to convert {a_type(value)}")
        self._value = value
        self._origin = origin  # the recorded call that made it
        self._variable = variable  # the Variable that it was read from

    @property
    def spec(self) -> Spec:
        return self._value.spec

    @property
    def shape(self) -> Shape:  # as Operand's, less a call: every op asks several times
        return self._value.shape

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def ndim(self) -> int:
        return len(self._value.shape)

    def _read(self) -> "Tensor":
        return self

    def _array(self) -> Array:
        array = self._value.array
        return array if type(array) is np.ndarray else np.asarray(self._held())

    def _held(self) -> Array:
        """The values where they lie, on the host or on a device."""
        if self._value.array is None and context.trace is not None:
            context.trace.abandon("reads a tensor's values")
        if self._value.array is None:
            raise ArgumentError(ESCAPED)
        return self._value.array

    def __reduce__(self) -> tuple[Any, ...]:
        return tensor, (self.numpy(),)  # a copy leaves the tape behind

    def __repr__(self) -> str:
        if self._value.array is None:
            return f"Tensor(shape={self.shape}, dtype={self.dtype})"
        return f"Tensor({np.array2string(self._array(), separator=', ', prefix='Tensor(')}, dtype={self.dtype})"


def as_array(data: Any, dtype: Any = None, copy: bool | None = True) -> Array:
    """Return an array of one of our types. Python's floats become float32, and narrow types are widened."""
    if type(data) is np.ndarray and data.dtype is float32 and (dtype is None or dtype is float32):  # as most are
        return np.array(data, copy=copy)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise DTypeError(f"got {a_type(data)} that is not a regular array: {error}") from None
    kind = array.dtype.kind
    if kind not in "biuf":
        raise DTypeError(
            f"got {a_type(data)}{f' of {array.dtype}' if array.ndim else ''}, but needs real numbers or booleans"
        )
    if dtype is None:
        dtype = array.dtype.newbyteorder("=")
        if kind == "f" and (dtype.itemsize < 4 or not hasattr(data, "dtype")):
            dtype = float32
        elif kind in "iu" and dtype not in DTYPES:
            if array.size and int(array.max()) >= 2**63:
                raise DTypeError(f"got the number {array.max()}, but needs one that fits in int64")
            dtype = int32 if dtype.itemsize < 4 else int64
    return np.array(array, as_dtype(dtype), copy=copy)


def tensor(data: TensorLike, dtype: Any = None) -> Tensor:
    """Return a tensor with a copy of `data`. Arrays keep their type, and Python's floats become float32."""
    if isinstance(data, Operand):
        return data._read() if dtype is None else data.astype(dtype)
    if _holds_operands(data):  # reading their values would cut off their gradients
        raise DTypeError(f"got {a_type(data)} of tensors, but needs one tensor; join them with `ops.stack`")
    return Tensor(Value.of(as_array(data, dtype), literal=isinstance(data, int | float)))


def _holds_operands(data: Any) -> bool:
    return isinstance(data, list | tuple) and any(isinstance(item, Operand) or _holds_operands(item) for item in data)


def from_dlpack(source: Any) -> Tensor:
    """Return a tensor that shares the memory of another library's array, which must not change from then on."""
    try:
        array = np.from_dlpack(source)
    except (AttributeError, BufferError, RuntimeError) as error:
        raise DTypeError(f"from_dlpack got {a_type(source)} that it cannot share: {error}") from None
    return Tensor(Value.of(as_array(array, copy=None)))
