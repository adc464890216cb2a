"""A GPU and its memory, through CuPy. All work goes in order onto the default stream, where CuPy's own goes too.

Only batches that are sent ahead take another stream, and they are handed on once they have arrived.
"""

import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from demitasse.backends.cuda.libraries import Libraries, loaded
from demitasse.backends.devices import NoGpuError
from demitasse.core.device import Block, Memory
from demitasse.core.errors import ArgumentError, LimitError
from demitasse.core.layout import Strides
from demitasse.core.spec import Array, Spec

DEFAULT_STREAM = 0
# Bytes. The driver buffers smaller uploads itself, and larger ones are too rare to keep pinned memory for.
_PINNED = range(1 << 16, 1 << 28)
_MOST_BUSY = 8  # uploads by which the host may be ahead of the card, since each pins its memory
_OLDEST = 7, 5  # compute capability that CUDA 13's libraries serve. Its driver also serves older cards.

_opening = threading.Lock()
_opened: list["Card"] = []


class _Driver:
    """It starts at any call, even one that only counts the cards, and then fails in a forked process."""

    has_started = is_inherited = False

    def note_fork(self) -> None:
        self.is_inherited = self.has_started

    def require_own(self) -> None:
        if self.is_inherited:
            problem = "this process was forked from one that has asked for a GPU, and CUDA does not work across a fork"
            raise ArgumentError(f"{problem}. Start it with the method 'spawn', or before the first mention of a GPU")


_driver = _Driver()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_driver.note_fork)


def count() -> int:
    _driver.require_own()
    try:
        found = int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        raise NoGpuError(f"CUDA finds no GPU with a driver for CUDA 13 ({error})") from None
    _driver.has_started = True
    return found


def require(number: int) -> None:
    """Raise unless the card is there, with the libraries. It takes none of the card's memory."""
    if number >= (found := count()):
        raise NoGpuError(f"there is no card {number}: CUDA finds {found}, numbered from 0")
    properties = runtime.getDeviceProperties(number)
    if (capability := (properties["major"], properties["minor"])) < _OLDEST:
        has, needs = ("{}.{}".format(*each) for each in (capability, _OLDEST))
        name = f"card {number}, the {properties['name'].decode()}"
        raise NoGpuError(f"{name}, has the compute capability {has}, and CUDA 13 needs {needs}")
    loaded()


def opened(number: int) -> "Card":
    with _opening:
        if not _opened:
            require(number)
            _opened.append(Card(number))
    if _opened[0].number != number:
        raise NoGpuError(f"this process has used card {_opened[0].number} already, and cannot use card {number} too")
    return _opened[0]


def description(number: int) -> dict[str, object]:
    properties = runtime.getDeviceProperties(number)
    return {
        "Device id": number,
        "Major revision number": properties["major"],
        "Minor revision number": properties["minor"],
        "Name": properties["name"].decode(),
        "Total global memory": properties["totalGlobalMem"],
        "Number of multiprocessors": properties["multiProcessorCount"],
    }


def _pinned(source: Array) -> Any:
    pinned = cupy.cuda.alloc_pinned_memory(source.nbytes)
    np.frombuffer(pinned, source.dtype, source.size)[...] = source
    return pinned


class Card:
    """See `core.device.Device`."""

    xp: Any = cupy

    def __init__(self, number: int) -> None:
        self.number = number
        self._select()
        properties = runtime.getDeviceProperties(number)
        self.name: str = properties["name"].decode()
        self.capability: tuple[int, int] = properties["major"], properties["minor"]
        self.architecture = "sm_{}{}".format(*self.capability)
        self.total_bytes: int = properties["totalGlobalMem"]
        self.bus_id: str = runtime.deviceGetPCIBusId(number)
        self.libraries = Libraries()
        self.idle_arenas: list[tuple[int, Memory]] = []
        self._turn = threading.RLock()
        self._sending = cupy.cuda.Stream(non_blocking=True)  # it and the default stream do not wait for each other
        self._spent: deque[Memory] = deque()  # of batches that were sent ahead, and have been dropped
        self._busy: deque[tuple[Any, Any]] = deque()  # an event, and memory that the default stream may read until then
        self._releasing = threading.Lock()  # not `_turn`, which a step holds while the next batch is sent

    def _select(self) -> None:
        _driver.require_own()
        runtime.setDevice(self.number)  # each thread has its own choice

    @contextmanager
    def computing(self) -> Iterator[None]:
        self._select()
        try:
            with cupy.cuda.Stream.null:  # the program may have made another stream CuPy's current one
                yield
        except cupy.cuda.memory.OutOfMemoryError as error:
            self.idle_arenas.clear()
            raise self._out_of_memory(f"an op needs more GPU memory than is left ({error})") from None

    @contextmanager
    def launching(self) -> Iterator[None]:
        """The libraries' handles and the streams that record serve one thread at a time."""
        with self._turn:
            self._select()
            yield

    def allocate(self, size: int) -> Memory:
        self._select()
        if size <= self.total_bytes:
            try:
                with cupy.cuda.Stream.null:  # its pool hands memory on only within a stream
                    return cupy.cuda.alloc(max(size, 1))  # nothing would have no address
            except cupy.cuda.memory.OutOfMemoryError:
                if self.idle_arenas:
                    self.idle_arenas.clear()
                    return self.allocate(size)
        raise self._out_of_memory(f"a tensor or the work space of a plan needs {size / 2**20:,.0f} MiB of GPU memory")

    def _out_of_memory(self, problem: str) -> LimitError:
        free, total = runtime.memGetInfo()
        ours = cupy.get_default_memory_pool().used_bytes()
        sizes = f"{free / 2**20:,.0f} of {total / 2**20:,.0f} MiB free, and this process uses {ours / 2**20:,.0f}"
        return LimitError(f"{problem}, but the {self.name} has {sizes}. Try a smaller batch")

    def upload(self, target: Memory, source: Array) -> None:
        self._select()
        size, address, pinned = source.nbytes, source.ctypes.data, None
        if size in _PINNED:
            self._release()
            pinned = _pinned(source)
            address = pinned.ptr
        if size:
            runtime.memcpyAsync(target.ptr, address, size, runtime.memcpyHostToDevice, DEFAULT_STREAM)
        if pinned is not None:
            self._hold(pinned)

    def send(self, source: Array) -> Block | None:
        """CuPy's pool hands freed memory on at once within a stream, where the last step may still be reading it.

        So this memory comes from the sending stream's share, and goes back only when the default stream is past it.
        """
        if source.nbytes not in _PINNED:
            return None
        self._select()
        self._release()
        try:
            with self._sending:
                memory = cupy.cuda.alloc(source.nbytes)
        except cupy.cuda.memory.OutOfMemoryError:  # the step will say so, if there is no room for it either
            return None
        pinned = _pinned(source)
        runtime.memcpyAsync(memory.ptr, pinned.ptr, source.nbytes, runtime.memcpyHostToDevice, self._sending.ptr)
        self._sending.synchronize()
        block = Block(memory)
        weakref.finalize(block, self._spent.append, memory)  # which may run anywhere, so it takes no lock
        return block

    def _hold(self, memory: Any) -> None:
        """Keep it until the default stream has done all that it has been given so far."""
        event = cupy.cuda.Event(disable_timing=True)
        event.record(cupy.cuda.Stream.null)
        self._busy.append((event, memory))

    def _release(self) -> None:
        with self._releasing:
            while self._spent:
                self._hold(self._spent.popleft())
            if len(self._busy) > _MOST_BUSY:
                self._busy[-_MOST_BUSY][0].synchronize()
            while self._busy and self._busy[0][0].done:
                self._busy.popleft()

    def download(self, target: Array, source: Memory) -> None:
        self._select()
        if target.size:
            runtime.memcpy(target.ctypes.data, source.ptr, target.nbytes, runtime.memcpyDeviceToHost)

    def copy(self, target: Memory, source: Memory, size: int) -> None:
        self._select()
        if size:
            runtime.memcpyAsync(target.ptr, source.ptr, size, runtime.memcpyDeviceToDevice, DEFAULT_STREAM)

    def view(self, memory: Memory, spec: Spec, strides: Strides) -> Array:
        steps = tuple(step * spec.dtype.itemsize for step in strides)
        return cupy.ndarray(spec.shape, spec.dtype, memory, steps)

    def wait(self) -> None:
        self._select()
        cupy.cuda.Stream.null.synchronize()
