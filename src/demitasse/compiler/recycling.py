"""Memory for the results of eager ops.

The system's allocator hands a training step's memory back at its end, and touching fresh pages can take longer than
the kernel that fills them. So a few freed blocks of each middling size are kept.
"""

from collections import deque

import numpy as np

from demitasse.core import layout
from demitasse.core.spec import Array

_BYTE = np.dtype("uint8")
_SMALL = 1 << 16  # bytes, up to which the allocator keeps memory itself, and alignment hardly pays
_MOST_BLOCKS, _MOST_BYTES = 16, 1 << 25  # of one size

# By the logarithm of their size. A deque drops its oldest when full, and needs no lock.
_idle: dict[int, deque[tuple[Array, int]]] = {
    bits: deque(maxlen=min(_MOST_BLOCKS, _MOST_BYTES >> bits))
    for bits in range(_SMALL.bit_length(), _MOST_BYTES.bit_length() - 1)
}


class _Loan:
    """The base of a result's array, which gives the block back when the last view of it is gone."""

    __slots__ = ("__array_interface__", "_block", "_shelf")

    def __init__(self, shelf: deque[tuple[Array, int]], block: tuple[Array, int], size: int) -> None:
        self._shelf, self._block = shelf, block
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (block[1], False)}

    def __del__(self) -> None:
        self._shelf.append(self._block)


def result_memory(size: int) -> Array:
    """That many uninitialised bytes."""
    if size <= _SMALL:
        return np.empty(size, _BYTE)
    bits = (size - 1).bit_length()
    if bits not in _idle:  # NumPy asks for huge pages for these
        return layout.allocate(size, _BYTE)
    try:
        block = _idle[bits].pop()
    except IndexError:
        memory = layout.allocate(1 << bits, _BYTE)
        block = memory, memory.ctypes.data
    return np.asarray(_Loan(_idle[bits], block, size))
