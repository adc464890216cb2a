"""Recording work as a CUDA graph. Replaying one costs about as much as a single launch."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cupy

from demitasse.backends.cuda.card import Card
from demitasse.backends.cuda.libraries import SUM_LANE


class Streams:
    """One for each lane. They only ever record, and do not wait for the default stream, so other threads work on."""

    def __init__(self) -> None:
        self._streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(SUM_LANE + 1)]
        self._events: list[Any] = []

    def address(self, lane: int) -> int:
        return int(self._streams[lane].ptr)

    def follow(self, lane: int, other: int) -> None:
        """Have a lane wait for all that the other has been given so far."""
        self._events.append(event := cupy.cuda.Event(disable_timing=True))
        event.record(self._streams[other])
        self._streams[lane].wait_event(event)

    def record(self, work: Callable[["Streams"], None]) -> Any:
        """Return the graph. Other lanes must first follow lane 0, and that must follow them in the end."""
        self._streams[0].begin_capture()
        try:
            work(self)
        except BaseException:
            with suppress(cupy.cuda.runtime.CUDARuntimeError):  # it is broken, but has to end
                self._streams[0].end_capture()
            raise
        graph = self._streams[0].end_capture()
        self._events.clear()
        return graph


@functools.cache
def streams_of(card: Card) -> Streams:
    """Use them only while `card.launching`."""
    return Streams()
