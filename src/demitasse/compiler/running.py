"""Runs kernels and, while a profile is open, notes how long each takes."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from demitasse.backends.base import Segment
from demitasse.backends.steps import Launch
from demitasse.core.context import context
from demitasse.core.graph import Node, Value
from demitasse.core.op import Op
from demitasse.core.spec import Array, Spec


class Timing(NamedTuple):
    launch: Launch
    layer: str  # the one at hand. An eager op's launch is shared among layers, so it names none.
    start: float
    seconds: float


def run_segment(
    segment: Segment, launches: Sequence[Launch], memories: list[Array], workspace: Array, threads: int
) -> int:
    """Return the number of the launch whose check failed, or -1."""
    if context.timings is None:
        return segment.run(memories, workspace, threads, None)
    durations: list[float] = []
    failed = segment.run(memories, workspace, threads, durations)
    note_durations(launches, durations)
    return failed


def note_durations(launches: Sequence[Launch], durations: Sequence[float]) -> None:
    """For launches that have just run, one after another."""
    if context.timings is not None:
        start = time.perf_counter() - sum(durations)
        for launch, seconds in zip(launches, durations, strict=False):
            context.timings.append(Timing(launch, context.layer, start, seconds))
            start += seconds


def note_reference(op: Op, arrays: Sequence[Array], results: Sequence[Array], start: float) -> None:
    """For an eager op whose reference has just run."""
    inputs, outputs = (tuple(Value(Spec(x.shape, x.dtype)) for x in side) for side in (arrays, results))
    node = Node(op, inputs, outputs)
    note_finished(Launch(None, {}, [node], main=node), start)


def note_finished(launch: Launch, start: float) -> None:
    """For a launch that has just run in Python. Kernels that it ran in turn stand for it, so no time counts twice."""
    timings = context.timings
    if timings is not None and not (timings and timings[-1].start >= start):
        timings.append(Timing(launch, context.layer, start, time.perf_counter() - start))
