"""Shapes are always logical, N C H W. How the elements lie in memory is a matter of strides.

Strides here count elements, and are 0 on axes of size 1, so that layouts that are the same compare equal.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from demitasse.core.limits import require_room
from demitasse.core.spec import Array, DType, Shape

Strides = tuple[int, ...]


def dense(shape: Shape, order: Sequence[int] | None = None) -> Strides:
    """The strides without gaps whose axes go from slowest to fastest in `order`: by default, row-major."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        if shape[axis] > 1:
            strides[axis] = step
            step *= shape[axis]
    return tuple(strides)


def channels_last(shape: Shape) -> Strides:
    """The dense strides in which axis 1 is the fastest."""
    return dense(shape, [0, *range(2, len(shape)), 1] if len(shape) > 2 else None)


@functools.lru_cache(maxsize=1024)
def order_of(strides: Strides) -> tuple[int, ...]:
    return tuple(sorted(range(len(strides)), key=lambda axis: -strides[axis]))


def is_dense(shape: Shape, strides: Strides) -> bool:
    return strides == dense(shape, order_of(strides))


def strides_of(array: Array) -> Strides:
    """The array's strides if it is dense, else row-major ones."""
    return _strides_of(array.shape, array.strides, array.itemsize)


@functools.lru_cache(maxsize=1024)
def _strides_of(shape: Shape, byte_strides: Strides, itemsize: int) -> Strides:
    steps = zip(shape, byte_strides, strict=True)
    strides = tuple(step // itemsize if size > 1 else 0 for size, step in steps)
    return strides if 0 not in shape and is_dense(shape, strides) else dense(shape)


def allocate(count: int, dtype: DType) -> Array:
    """Flat, uninitialised memory that starts on a cache line."""
    require_room(count * dtype.itemsize, "a tensor or the work space of a plan")
    block = np.empty(count * dtype.itemsize + 64, np.uint8)
    start = -block.__array_interface__["data"][0] % 64
    return block[start : start + count * dtype.itemsize].view(dtype)


def shaped(memory: Array, shape: Shape, dtype: DType, strides: Strides, byte_offset: int = 0) -> Array:
    """A view of flat memory."""
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, memory, byte_offset, [step * dtype.itemsize for step in strides])


def laid_out(array: Array, strides: Strides) -> Array:
    """New flat memory that holds the array's elements at dense `strides`."""
    memory = allocate(math.prod(array.shape), array.dtype)
    shaped(memory, array.shape, array.dtype, strides)[...] = array
    return memory


def memory_of(array: Array, strides: Strides) -> Array:
    """Like `laid_out`, but the array's own memory if it already lies so."""
    memory = array.transpose(order_of(strides)).ravel()
    return memory if memory.flags.aligned else memory.copy()
