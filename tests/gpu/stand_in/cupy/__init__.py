"""Arrays on the stand-in's card. NumPy computes, but as in CuPy, nothing moves between host and card unasked."""

import functools
import operator
from types import SimpleNamespace

import card
import numpy as np
from numpy import float32, float64, int32, uint32, uint64  # noqa: F401

from cupy import cuda

FUNCTIONS = """
    abs add arange arccos arcsin arctan argmax argsort broadcast_to ceil concatenate cos cumsum exp flatnonzero flip
    floor full isfinite log log1p logaddexp max maximum min minimum moveaxis power prod rint sign sin sqrt sum tanh
    trunc unique where zeros
""".split()  # noqa: SIM905
METHODS = "all any argmax astype copy max ravel reshape sum swapaxes transpose view".split()  # noqa: SIM905


class ndarray:
    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        self.data, self.base = memptr or cuda.alloc(size), None
        memory = self.data.mem
        self._values = np.ndarray(shape, dtype, memory.bytes[: memory.size], self.data.ptr - memory.ptr, strides)

    shape, dtype, ndim, size, flags = (
        property(operator.attrgetter(f"_values.{name}")) for name in ("shape", "dtype", "ndim", "size", "flags")
    )
    T = property(lambda self: self.transpose())
    __hash__ = None

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __array_ufunc__(self, function, method, *operands):
        assert method == "__call__"
        return _lifted(function)(*operands)

    def __len__(self):
        return len(self._values)

    def __bool__(self):
        return bool(asnumpy(self))

    def __getitem__(self, key):
        return _lifted(operator.getitem)(self, key)

    def __setitem__(self, key, value):
        _lifted(operator.setitem)(self, key, value)


def _unwrapped(item, seen):
    if isinstance(item, np.ndarray):
        raise TypeError(f"Unsupported type {type(item)}")
    if isinstance(item, list | tuple):
        return type(item)(_unwrapped(part, seen) for part in item)
    if isinstance(item, ndarray):
        seen.append(item)
        return item._values
    return item


def _wrapped(result, seen):
    if isinstance(result, tuple):
        return tuple(_wrapped(part, seen) for part in result)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    for given in seen:
        if result is given._values:
            return given
        if isinstance(result, np.ndarray) and np.may_share_memory(result, given._values):
            view = object.__new__(ndarray)
            view._values, view.base, view.data = result, given, given.data + (result.ctypes.data - given.data.ptr)
            return view
    return _on_card(result)


def _on_card(values):
    array = ndarray(values.shape, values.dtype)
    array._values[...] = values
    return array


def _lifted(function):
    def call(*arguments, **options):
        card.refuse_in_capture("an op of CuPy")
        card.counts["cupy"] += 1
        seen = []
        with np.errstate(all="ignore"):
            return _wrapped(function(*_unwrapped(arguments, seen), **options), seen)

    return call


def asarray(a, dtype=None):
    if isinstance(a, ndarray):
        return a if dtype is None or a.dtype == dtype else a.astype(dtype)
    card.counts["uploads"] += 1
    return _on_card(np.asarray(a, dtype))


def asnumpy(a):
    card.Stream.null.synchronize()
    card.counts["downloaded"] += a._values.nbytes
    return a._values.copy()


def get_default_memory_pool():
    return SimpleNamespace(used_bytes=card.used_bytes, free_all_blocks=card.free_all_blocks)


def _floor_divide(a, b):
    """CuPy rounds the quotient of floats first, and NumPy does not."""
    return np.floor(a / b) if np.result_type(a, b).kind == "f" else a // b


_UNLIKE_NUMPY = {"floordiv": _floor_divide, "mod": lambda a, b: a - _floor_divide(a, b) * b}


empty = ndarray
globals().update({name: _lifted(getattr(np, name)) for name in FUNCTIONS})
add.at = _lifted(np.add.at)  # noqa: F821
for _name in METHODS:
    setattr(ndarray, _name, _lifted(getattr(np.ndarray, _name)))
for _name in "add sub mul truediv floordiv mod pow matmul and or xor rshift lshift".split():  # noqa: SIM905
    _function = _UNLIKE_NUMPY.get(_name) or getattr(operator, f"__{_name}__")
    setattr(ndarray, f"__{_name}__", _lifted(_function))
    setattr(ndarray, f"__r{_name}__", _lifted(functools.partial(lambda function, a, b: function(b, a), _function)))
    setattr(ndarray, f"__i{_name}__", _lifted(getattr(operator, f"__i{_name}__")))
for _name in "lt le gt ge eq ne neg invert".split():  # noqa: SIM905
    setattr(ndarray, f"__{_name}__", _lifted(getattr(operator, _name)))
