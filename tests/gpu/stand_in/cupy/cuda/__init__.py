import ctypes
from types import SimpleNamespace

import card
from card import Event, Stream, get_elapsed_time  # noqa: F401

from cupy.cuda import driver, nvrtc, runtime  # noqa: F401

memory = SimpleNamespace(OutOfMemoryError=card.OutOfMemoryError)


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)


def alloc(size):
    return MemoryPointer(card.Allocation(size), 0)


def alloc_pinned_memory(size):
    def release(self, counts=card.counts, being_read=card.being_read):
        counts["freed while read"] += self.ptr in being_read
        counts["unpinned"] += 1

    card.counts["pinned"] += 1
    pinned = type(
        "PinnedMemoryPointer", (ctypes.c_byte * size,), {"ptr": property(ctypes.addressof), "__del__": release}
    )()
    card.being_read.discard(pinned.ptr)  # the driver has copied any pageable array that lay there
    return pinned
