"""One arena holds all of a plan's intermediate values, and is reused by every plan that runs after it."""

import bisect
from collections import defaultdict

import numpy as np

from demitasse.backends.placement import Buffer
from demitasse.backends.steps import Launch
from demitasse.core import layout
from demitasse.core.spec import Array

_LINE = 64
_STAGGER = 17  # lines. It keeps equal offsets of large buffers in different cache sets


def _room(buffer: Buffer, line: int) -> int:
    return (-(-buffer.size // line) + (_STAGGER if buffer.size >= 4096 else 1)) * line


def plan_memory(launches: list[Launch], line: int = _LINE) -> int:
    """Give each buffer of the arena its offset, a multiple of `line`, and return the arena's size.

    A buffer takes the tightest gap when it is first touched, and leaves one after it is last touched.
    """
    touched = [[buffer for buffer in launch.buffers if buffer.slot == 0] for launch in launches]
    dying = defaultdict(list)
    for buffer, last in {buffer: number for number, buffers in enumerate(touched) for buffer in buffers}.items():
        dying[last].append(buffer)
    gaps: list[tuple[int, int]] = []  # start and end, in order
    placed: set[Buffer] = set()
    size = 0
    for number, buffers in enumerate(touched):
        for buffer in buffers:
            if buffer in placed:
                continue
            placed.add(buffer)
            fitting = [gap for gap in gaps if gap[1] - gap[0] >= _room(buffer, line)]
            at_end = gaps[-1] if gaps and gaps[-1][1] == size else (size, size)
            start, end = min(fitting, key=lambda gap: gap[1] - gap[0], default=at_end)
            buffer.offset, stop = start, start + _room(buffer, line)
            place = bisect.bisect_left(gaps, (start, end))
            gaps[place : place + 1] = [(stop, end)] if stop < end else []
            size = max(size, stop)
        for buffer in dying[number]:
            _release(gaps, buffer.offset, buffer.offset + _room(buffer, line))
    return size


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    place = bisect.bisect(gaps, (start, end))
    if place < len(gaps) and gaps[place][0] == end:
        end = gaps.pop(place)[1]
    if place and gaps[place - 1][1] == start:
        place -= 1
        start = gaps.pop(place)[0]
    gaps.insert(place, (start, end))


_idle_arenas: list[Array] = []


def borrow_arena(size: int) -> Array:
    """First touching memory is slow, so arenas are kept. There are as many as plans have ever run at once."""
    try:
        arena = _idle_arenas.pop()
    except IndexError:
        arena = None
    if arena is None or arena.size < size:
        del arena  # before its successor is made
        arena = layout.allocate(size, np.dtype(np.uint8))
    return arena


def return_arena(arena: Array) -> None:
    _idle_arenas.append(arena)
