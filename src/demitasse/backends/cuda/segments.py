"""Runs launches: one by one the first time, and as one CUDA graph once their addresses repeat."""

import functools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupy.cuda import driver

from demitasse.backends.cuda.card import DEFAULT_STREAM, Card
from demitasse.backends.cuda.compiling import functions
from demitasse.backends.cuda.recording import Streams, streams_of
from demitasse.backends.cuda.tasks import THREADS, Task
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Launch
from demitasse.core.device import Memory

_FEWEST_RECORDED = 6  # launches. Fewer take less time than copying their arguments and results would.
_MOST_RECORDINGS = 4

_Bases = tuple[int, ...]  # each slot's address


class _Recording(NamedTuple):
    graph: Any
    number: int  # from 1, among those that the ranks have made together


def _address(placed: Placed, bases: _Bases) -> int:
    slot, offset = placed.address
    return bases[slot] + offset


def _start_kernel(function: int, tasks: list[Task], stop: int, bases: _Bases, stream: int) -> None:
    """Its one argument is the `Tasks` of `tasks.Body.source`, which the driver copies at once."""
    words, blocks, body = [stop, len(tasks)], 0, tasks[0].body
    for task in tasks:
        words += [blocks, task.blocks, *(_address(placed, bases) for placed in task.places), *task.numbers]
        blocks += task.blocks
    argument = np.zeros(2 + body.room_for(len(tasks)) * body.words, np.int64)
    argument[: len(words)] = words
    arguments = np.array([argument.ctypes.data], np.uintp)
    driver.launchKernel(function, blocks, 1, 1, THREADS, 1, 1, 0, stream, arguments.ctypes.data, 0)


class CudaSegment:
    """See `base.DeviceSegment`."""

    def __init__(self, card: Card, launches: Sequence[Launch]) -> None:
        self._card, self._launches = card, launches
        own = [(launch, launch.arguments["tasks"]) for launch in launches if "tasks" in launch.arguments]
        sources = [tasks[0].body.source(f"demitasse_{launch.kernel}", len(tasks)) for launch, tasks in own]
        self._functions = dict(zip((launch for launch, _ in own), functions(card, sources), strict=True))
        self.is_recorded = len(launches) >= _FEWEST_RECORDED
        self._recordings: dict[_Bases, _Recording | None] = {}  # None after the first time; the latest used is last
        self._sums = tuple(launch.arguments["sum"] for launch in launches if "sum" in launch.arguments)

    def start(self, memories: list[Memory], seconds: list[float] | None) -> None:
        bases = tuple([0 if memory is None else memory.ptr for memory in memories])
        with self._card.launching():
            if recording := self._recording_for(bases, self.is_recorded and seconds is None):
                recording.graph.launch(cupy.cuda.Stream.null)
            elif seconds is not None:
                self._time(bases, seconds)
            else:  # which also lets the libraries set themselves up, as they cannot while they are recorded
                for launch in self._launches:
                    self._start(launch, bases, DEFAULT_STREAM)

    def _recording_for(self, bases: _Bases, is_wanted: bool) -> _Recording | None:
        is_due, number = is_wanted and bases in self._recordings, 0
        recording = self._recordings.pop(bases, None)
        if self._sums:  # NCCL needs all ranks to launch directly, or to replay what they recorded together
            ring = self._sums[0].ring
            states = ring.meet(self._sums, is_due and (recording.number if recording else "due"))
            is_due = False not in states
            if is_due and states != {recording and recording.number}:
                ring.recordings += 1
                recording, number = None, ring.recordings
        if is_due and not recording:
            recording = _Recording(streams_of(self._card).record(functools.partial(self._record, bases)), number)
        if len(self._recordings) >= _MOST_RECORDINGS:
            del self._recordings[next(iter(self._recordings))]
        self._recordings[bases] = recording
        return recording if is_due else None

    def failed_checks(self, memories: list[Memory]) -> list[Launch]:
        last = self._launches[-1].arguments
        if "checks" not in last:
            return []
        flags = np.empty(1 + len(last["checks"]), np.int32)
        slot, offset = last["reads"][0].address
        self._card.download(flags, memories[slot] + offset)
        return [last["checks"][number] for number in np.flatnonzero(flags[1:])]

    def _start(self, launch: Launch, bases: _Bases, stream: int) -> None:
        arguments = launch.arguments
        if "tasks" in arguments:
            stop = _address(arguments["stop"], bases) if "stop" in arguments else 0
            _start_kernel(self._functions[launch], arguments["tasks"], stop, bases, stream)
        elif "call" in arguments:
            addresses = [_address(placed, bases) for placed in (*arguments["reads"], *arguments["writes"])]
            arguments["call"](addresses, stream, arguments.get("lane", 0))

    def _record(self, bases: _Bases, streams: Streams) -> None:
        for launch in self._launches:
            if lane := launch.arguments.get("lane", 0):
                for other in 0, *launch.arguments.get("follows", ()):
                    streams.follow(lane, other)
            elif "join" in launch.arguments:
                streams.follow(0, launch.arguments["join"])
            self._start(launch, bases, streams.address(lane))

    def _time(self, bases: _Bases, seconds: list[float]) -> None:
        self._card.wait()
        for launch in self._launches:
            start = time.perf_counter()
            self._start(launch, bases, DEFAULT_STREAM)
            self._card.wait()
            seconds.append(time.perf_counter() - start)
