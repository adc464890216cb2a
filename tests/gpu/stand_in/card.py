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
being_read = set()  # the sources of copies that nothing has waited for yet


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


_idle = defaultdict(list)  # freed blocks by stream and size, which come back as from CuPy's pool
_starts, _live, pool_of = [], {}, {}


class Allocation:
    def __init__(self, size):
        refuse_in_capture("allocating")  # CuPy allows it, but the memory then belongs to no one
        self.size, self._stream = size, _this_thread.stream
        room = -(-size // _GRAIN) * _GRAIN
        with lock:
            if used_bytes() + room > TOTAL_BYTES:
                raise OutOfMemoryError(f"Out of memory allocating {room:,} bytes")
            if _idle[self._stream, room]:
                self.bytes = _idle[self._stream, room].pop()
            else:
                raw = np.full(room + 2 * _GRAIN, _FENCE, np.uint8)
                self.bytes = raw[-raw.ctypes.data % _GRAIN :][: room + _GRAIN]
                bisect.insort(_starts, self.bytes.ctypes.data)
            self.ptr, self._room = self.bytes.ctypes.data, room
            _live[self.ptr], pool_of[self.ptr] = size, self._stream
            counts["bytes"] += room

    def __del__(self, live=_live, idle=_idle, counts=counts, fence=_FENCE, being_read=being_read):
        if hasattr(self, "ptr"):
            counts["overruns"] += bool((self.bytes[self.size :] != fence).any())
            counts["freed while read"] += bool(self._stream) and self.ptr in being_read
            counts["bytes"] -= self._room
            self.bytes[:] = fence
            del live[self.ptr]
            idle[self._stream, self._room].append(self.bytes)


def used_bytes():
    return counts["bytes"]


def idle_bytes():
    return sum(room * len(blocks) for (_, room), blocks in _idle.items())


def free_all_blocks():
    refuse_in_capture("freeing")
    with lock:
        for blocks in list(_idle.values()):
            while blocks:
                _starts.remove(blocks.pop().ctypes.data)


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


class _ThisThread(threading.local):
    capture = None
    stream = 0  # CuPy's current one


_this_thread = _ThisThread()
_streams = {}


def refuse_in_capture(what):
    if _this_thread.capture:
        _this_thread.capture.is_broken = True
        raise CUDARuntimeError(f"cudaErrorStreamCaptureUnsupported: {what}")


def enqueue(stream, work):
    """The default stream works at once. Our code gives any other stream work only to capture it, or by `send`."""
    if stream == 0:
        refuse_in_capture("work on the default stream")
        with lock:
            return work()
    stream = _streams[stream]
    if not stream.capture:
        raise CUDARuntimeError("work on a stream that has not joined the capture")
    stream.capture.nodes.append((work, stream.latest, stream.ptr))
    stream.latest = frozenset([len(stream.capture.nodes) - 1])


def send(stream, target, source, size):
    """An upload on a stream of its own is as slow as it may be: it happens when something waits for that stream."""
    if not _streams[stream]._non_blocking or pool_of[target] != stream:
        raise CUDARuntimeError("this upload would wait for the default stream, or overwrite what that still reads")
    _streams[stream].uploads.append((target, source, size))


def is_capturing(stream):
    return stream != 0 and _streams[stream].capture is not None


class Graph:
    """A node is its work, the numbers of those that it waits for, and its stream."""

    def __init__(self, origin):
        self.origin, self.nodes, self.is_broken, self._launches = origin, [], False, 0

    def nodes_of(self, module):
        return [number for number, (work, _, _) in enumerate(self.nodes) if work.__module__ == module]

    def stream_of(self, number):
        return self.nodes[number][2]

    def before(self, number):
        """All the nodes that it waits for."""
        found = set(self.nodes[number][1])
        for earlier in reversed(range(number)):
            found |= self.nodes[earlier][1] if earlier in found else set()
        return found

    def launch(self, stream=None):
        counts["replays"] += 1
        self._launches += 1
        enqueue(stream.ptr if stream else 0, self._run)

    def _run(self):
        """By turns, the side streams run as late as they may, and as early. Among them, the latest given goes first."""
        done, waiting, prefers_side = set(), list(range(len(self.nodes))), self._launches % 2 == 0
        while waiting:
            heads = {}  # a stream's nodes run in order
            for number in waiting:
                heads.setdefault(self.nodes[number][2], number)
            ready = [number for number in heads.values() if self.nodes[number][1] <= done]
            number = max(ready, key=lambda n: ((self.nodes[n][2] != self.origin) == prefers_side, n))
            self.nodes[number][0]()
            done.add(number)
            waiting.remove(number)


class Stream:
    null = None

    def __init__(self, null=False, non_blocking=False):
        self.ptr, self._non_blocking = 0 if null else id(self), non_blocking
        self.capture, self.latest, self.uploads = None, frozenset(), []
        _streams[self.ptr] = self

    def __enter__(self):
        _this_thread.stream = self.ptr

    def __exit__(self, *error):
        _this_thread.stream = 0

    def synchronize(self):
        refuse_in_capture("waiting")
        if self is Stream.null:
            being_read.clear()
            counts["waits"] += 1
        with lock:
            while self.uploads:
                target, source, size = self.uploads.pop(0)
                ctypes.memmove(target, source, size)
                being_read.discard(source)
                counts["sent"] += size

    def wait_event(self, event):
        if event.capture is None or self.capture not in (None, event.capture):
            raise CUDARuntimeError("cudaErrorStreamCaptureIsolation")
        self.capture, self.latest = event.capture, self.latest | event.latest

    def begin_capture(self):
        if not self._non_blocking or self.capture:
            raise CUDARuntimeError("cudaErrorStreamCaptureUnsupported")
        _this_thread.capture = self.capture = Graph(self.ptr)

    def end_capture(self):
        graph = self.capture
        joined = self.latest.union(*map(graph.before, self.latest))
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
