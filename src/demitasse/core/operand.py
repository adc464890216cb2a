"""The operators and methods that Tensors and Variables share. Each stands for a function in `ops`."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from demitasse.core import tree
from demitasse.core.errors import DTypeError, ShapeError
from demitasse.core.spec import UNKNOWN, Array, DType, Shape, Spec

if TYPE_CHECKING:
    from demitasse.core.tensor import Tensor

_F = TypeVar("_F", bound=Callable[..., Any])
_functions: dict[str, Callable[..., "Tensor"]] = {}


def method(function: _F) -> _F:
    """Let the methods below reach a function of `ops`, which this package may not import."""
    _functions[function.__name__] = function
    return function


def _forward(name: str) -> Callable[..., "Tensor"]:
    return lambda *operands: _functions[name](*operands)


def _reduction(name: str) -> Callable[..., "Tensor"]:
    def call(self: Any, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> "Tensor":
        return _functions[name](self, axis, keepdims)

    call.__doc__ = f"See `ops.{name}`."
    return call


def _both_ways(name: str) -> tuple[Callable[..., "Tensor"], Callable[..., "Tensor"]]:
    return _forward(name), lambda self, other: _functions[name](other, self)


class Operand:
    __slots__ = ()
    __array_priority__ = 100  # so that `array + tensor` is ours

    @property
    def spec(self) -> Spec:
        """The shape and the type."""
        raise NotImplementedError

    def _read(self) -> "Tensor":
        raise NotImplementedError

    def _array(self) -> Array:
        """The values, which must not be written to."""
        raise NotImplementedError

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements, as NumPy's."""
        return self.spec.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.spec.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.spec.size

    def numpy(self) -> Array:
        """Return the values as a new, row-major NumPy array."""
        return np.array(self._array(), order="C")

    def item(self) -> Any:
        """Return the only element as a Python number."""
        if self.size != 1:
            raise ShapeError(f"got the shape {self.shape}, but needs exactly one element to make a number")
        return self._array().item()

    def tolist(self) -> Any:
        """Return the values as nested lists."""
        return self._array().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        view = self._array().view()
        view.flags.writeable = False
        return np.array(view, dtype, copy=copy)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        # Otherwise `np.sum` and its like would call our methods, with options that those lack.
        operands, structure = tree.flatten((args, kwargs), lambda item: isinstance(item, Operand))
        args, kwargs = tree.unflatten(structure, map(np.asarray, operands))
        return function(*args, **kwargs) if operands else NotImplemented

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        # Consumers may ignore DLPack's read-only flag, so memory is shared only when they insist.
        array = self.__array__() if copy is False else self.numpy()
        return array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the CPU

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __format__(self, format_spec: str) -> str:
        return format(self.item(), format_spec) if format_spec else repr(self)

    def __len__(self) -> int:
        if not self.shape:
            raise DTypeError("a tensor with no axes has no length")
        if self.shape[0] is UNKNOWN:
            raise ShapeError(f"got the shape {self.shape}, but `len` needs a known size; use `shape[0]`")
        return self.shape[0]

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise DTypeError("elements cannot be set: make a new tensor with `ops.where`, or use a Variable's `assign`")

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[index] for index in range(len(self)))

    def reshape(self, *shape: int | Sequence[int]) -> "Tensor":
        """See `ops.reshape`. The sizes may be given one by one."""
        return _functions["reshape"](self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: int | Sequence[int]) -> "Tensor":
        """See `ops.transpose`. The axes may be given one by one."""
        return _functions["transpose"](self, axes[0] if len(axes) == 1 and np.ndim(axes[0]) else axes or None)

    @property
    def T(self) -> "Tensor":
        """The same with its axes reversed."""
        return self.transpose()

    def astype(self, dtype: Any) -> "Tensor":
        """See `ops.cast`."""
        return _functions["cast"](self, dtype)

    def flatten(self, start: int = 0) -> "Tensor":
        """See `ops.flatten`."""
        return _functions["flatten"](self, start)

    def argmax(self, axis: int | None = None) -> "Tensor":
        """See `ops.argmax`."""
        return _functions["argmax"](self, axis)

    sum, mean, max, min = _reduction("sum"), _reduction("mean"), _reduction("max"), _reduction("min")
    __getitem__ = _forward("getitem")
    __neg__, __abs__, __invert__ = _forward("negative"), _forward("abs"), _forward("logical_not")
    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("divide")
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("remainder")
    __pow__, __rpow__ = _both_ways("power")
    __matmul__, __rmatmul__ = _both_ways("matmul")
    __and__, __rand__ = _both_ways("logical_and")
    __or__, __ror__ = _both_ways("logical_or")
    __gt__, __lt__ = _both_ways("greater")
    __ge__, __le__ = _both_ways("greater_equal")

    def __eq__(self, other: Any) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else _functions["equal"](self, other)

    def __ne__(self, other: Any) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else _functions["not_equal"](self, other)

    __hash__ = object.__hash__
