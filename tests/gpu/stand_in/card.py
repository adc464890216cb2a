"""A card's memory, streams and graphs, on the host."""

import bisect
import ctypes
import os
import threading
from collections import Counter, defaultdict

import numpy as np

TOTAL_BYTES = int(os.environ.get("STAND_IN_MIB", 4096)) << 20
_GRAIN, _FENCE = 512, 0xFF  # all ones is not-a-number in any float

counts = Counter()  # of what has happened, for tests
lock = threading.RLock()
being_read = set()  # addresses on the host, of uploads that nothing has waited for yet


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


_idle = defaultdict(list)  # freed blocks by size, which come back as from CuPy's pool
_starts, _live = [], {}


class Allocation:
    def __init__(self, size):
        refuse_in_capture("allocating")  # CuPy allows it, but the memory then belongs to no one
        self.size = size
        room = -(-size // _GRAIN) * _GRAIN
        with lock:
            if used_bytes() + room > TOTAL_BYTES:
                raise OutOfMemoryError(f"Out of memory allocating {room:,} bytes")
            if _idle[room]:
                self.bytes = _idle[room].pop()
            else:
                raw = np.full(room + 2 * _GRAIN, _FENCE, np.uint8)
                self.bytes = raw[-raw.ctypes.data % _GRAIN :][: room + _GRAIN]
                bisect.insort(_starts, self.bytes.ctypes.data)
            self.ptr, self._room = self.bytes.ctypes.data, room
            _live[self.ptr] = size
            counts["bytes"] += room

    def __del__(self, live=_live, idle=_idle, counts=counts, fence=_FENCE):
        if hasattr(self, "ptr"):
            counts["overruns"] += bool((self.bytes[self.size :] != fence).any())
            counts["bytes"] -= self._room
            self.bytes[:] = fence
            del live[self.ptr]
            idle[self._room].append(self.bytes)


def used_bytes():
    return counts["bytes"]


def is_on_card(address, size):
    place = bisect.bisect(_starts, address) - 1
    return place >= 0 and address + size <= _starts[place] + _live.get(_starts[place], -1)


def array_at(address, dtype, shape, strides):
    """Strides count elements."""
    itemsize = np.dtype(dtype).itemsize
    size = itemsize * (1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True)))
    if not is_on_card(address, size):
        raise CUDARuntimeError("cudaErrorIllegalAddress")
    memory = (ctypes.c_char * size).from_address(address)
    return np.ndarray(shape, dtype, memory, 0, [step * itemsize for step in strides])


def rounded(x, bits):
    """Float32 numbers, with that many bits of their fractions."""
    unit = 1 << (23 - bits)
    return ((np.array(x, np.float32).view(np.uint32) + unit // 2) & ~np.uint32(unit - 1)).view(np.float32)


class _Capturing(threading.local):
    capture = None


_this_thread = _Capturing()
_streams = {}


def refuse_in_capture(what):
    if _this_thread.capture:
        _this_thread.capture.is_broken = True
        raise CUDARuntimeError(f"cudaErrorStreamCaptureUnsupported: {what}")


def enqueue(stream, work):
    """The default stream works at once. Our code gives any other work only to capture it."""
    if stream == 0:
        refuse_in_capture("work on the default stream")
        with lock:
            return work()
    stream = _streams[stream]
    if not stream.capture:
        raise CUDARuntimeError("work on a stream that has not joined the capture")
    stream.capture.nodes.append((work, stream.latest, stream.ptr))
    stream.latest = frozenset([len(stream.capture.nodes) - 1])


def is_capturing(stream):
    return stream != 0 and _streams[stream].capture is not None


class Graph:
    """A node is its work, the numbers of those that it waits for, and its stream."""

    def __init__(self, origin):
        self.origin, self.nodes, self.is_broken, self._launches = origin, [], False, 0

    def launch(self, stream=None):
        counts["replays"] += 1
        self._launches += 1
        enqueue(stream.ptr if stream else 0, self._run)

    def _run(self):
        """By turns, the side streams run as late as they may, and as early."""
        done, waiting, prefers_side = set(), list(range(len(self.nodes))), self._launches % 2 == 0
        while waiting:
            heads = {}  # a stream's nodes run in order
            for number in waiting:
                heads.setdefault(self.nodes[number][2], number)
            ready = [number for number in heads.values() if self.nodes[number][1] <= done]
            number = max(ready, key=lambda number: (self.nodes[number][2] != self.origin) == prefers_side)
            self.nodes[number][0]()
            done.add(number)
            waiting.remove(number)


class Stream:
    null = None

    def __init__(self, null=False, non_blocking=False):
        self.ptr, self._non_blocking = 0 if null else id(self), non_blocking
        self.capture, self.latest = None, frozenset()
        _streams[self.ptr] = self

    def __enter__(self):
        assert self is Stream.null

    def __exit__(self, *error):
        pass

    def synchronize(self):
        refuse_in_capture("waiting")
        counts["waits"] += 1
        being_read.clear()

    def wait_event(self, event):
        if event.capture is None or self.capture not in (None, event.capture):
            raise CUDARuntimeError("cudaErrorStreamCaptureIsolation")
        self.capture, self.latest = event.capture, self.latest | event.latest

    def begin_capture(self):
        if not self._non_blocking or self.capture:
            raise CUDARuntimeError("cudaErrorStreamCaptureUnsupported")
        _this_thread.capture = self.capture = Graph(self.ptr)

    def end_capture(self):
        graph, joined = self.capture, set(self.latest)
        for number in reversed(range(len(graph.nodes))):
            joined |= graph.nodes[number][1] if number in joined else set()
        for stream in _streams.values():
            stream.capture, stream.latest = None, frozenset()
        _this_thread.capture = None
        if graph.is_broken:
            raise CUDARuntimeError("cudaErrorStreamCaptureInvalidated")
        if len(joined) < len(graph.nodes):
            raise CUDARuntimeError("cudaErrorStreamCaptureUnjoined")
        counts["captures"] += 1
        return graph


Stream.null = Stream(null=True)


class Event:
    """The card is as slow as it may be: nothing is done until something waits."""

    done = property(lambda self: counts["waits"] > self._waits)

    def __init__(self, disable_timing=False):
        self.capture, self._has_time = None, not disable_timing

    def record(self, stream):
        self.capture, self.latest, self._waits = stream.capture, stream.latest, counts["waits"]
        self.time = counts["time"] if self._has_time else None

    def synchronize(self):
        Stream.null.synchronize()


def get_elapsed_time(start_event, end_event):
    """Only cuDNN's engines take time, each its own."""
    return float(end_event.time - start_event.time)
