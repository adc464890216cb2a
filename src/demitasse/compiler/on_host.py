"""Runs a lowered graph in the host's memory."""

import itertools
import time
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from demitasse.backends.base import Backend, Segment
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Launch
from demitasse.compiler.lower import lower
from demitasse.compiler.memory import borrow_arena, return_arena
from demitasse.compiler.running import note_finished, run_segment
from demitasse.core import layout
from demitasse.core.changes import VALUES, Watch
from demitasse.core.context import changed
from demitasse.core.graph import Graph
from demitasse.core.layout import Strides
from demitasse.core.op import run_reference
from demitasse.core.spec import Array, Spec
from demitasse.core.threads import get_threads
from demitasse.core.variable import Variable
from demitasse.ops.checks import WarnWhere

_SMALL = 16384  # bytes of an output, up to which aligning it costs more than it saves
_DERIVED = 1  # the slot of their block: that of the first of them
_MOST_KEPT = 65536  # bytes of a Variable, up to which an idle plan may hold on to memory that the Variable has left
_Bound = tuple[Variable, int, Strides, bool]  # with its slot, and whether it is assigned


class HostExecutable:
    """Runs a graph whose inputs are derived values, other arrays and then Variables.

    After a pass, Python's objects are out of the cache, so a call touches as few as it can: the derived values are one
    array, and the small Variables that it only reads are visited only after a change.
    """

    def __init__(
        self, graph: Graph, backend: Backend, layouts: list[Strides], variables: list[Variable], derived: int
    ) -> None:
        self.lowered = lowered = lower(graph, backend, layouts + [v._strides for v in variables], len(layouts))
        for x, start in zip(lowered.inputs[:derived], _starts(lowered.inputs[:derived]), strict=False):
            x.buffer.slot, x.buffer.offset = _DERIVED, start
        self._arguments = slice(1 + derived, 1 + len(layouts))
        self._visited: list[_Bound] = []
        steady: list[_Bound] = []
        for v, value, x in zip(variables, graph.inputs[len(layouts) :], lowered.inputs[len(layouts) :], strict=True):
            assigned = value in graph.updates
            among = self._visited if assigned or x.buffer.size > _MOST_KEPT else steady
            among.append((v, x.buffer.slot, x.strides, assigned))
        self._assigned = [each for each in self._visited if each[-1]]
        self._steady = Watch(lambda: _bind(steady, lowered.slots.copy()), VALUES)
        self.parts: list[tuple[Segment | None, list[Launch]]] = []
        for native, group in itertools.groupby(lowered.launches, lambda launch: launch.kernel is not None):
            launches = list(group)
            self.parts.append((backend.link(launches, len(lowered.slots)) if native else None, launches))
        self.segments = [segment for segment, _ in self.parts if segment]
        self.allocators = [(y.buffer.slot, _allocator(y)) for y in lowered.outputs]
        self._backend = backend
        self._rests: dict[Launch, tuple[Segment, list[Launch]]] = {}
        self.sizes: dict[int, int] = {}  # of the arena and the work space, by the number of threads

    def __call__(self, derived: list[Array], inputs: Iterable[Array]) -> list[Array]:
        """Take what a `derive` gave and the flat memory of the other arrays, and return that of the outputs."""
        memories, outputs = self._steady().copy(), []
        memories[_DERIVED : _DERIVED + len(derived)] = derived
        memories[self._arguments] = inputs
        for slot, allocate in self.allocators:
            memories[slot] = output = allocate()
            outputs.append(output)
        self._run(memories)
        return outputs

    def derive(self) -> list[Array]:
        """Run a graph that reads only Variables. Its outputs, if it has any, are kept for long and lie in one block.

        NumPy asks for huge pages only for large arrays, and weights stream faster from those.
        """
        if not (outputs := self.lowered.outputs):
            return []
        memories, starts = self._steady().copy(), _starts(outputs)
        block = layout.allocate(starts[-1], np.dtype(np.uint8))
        for y, start in zip(outputs, starts, strict=False):
            memories[y.buffer.slot] = block[start : start + y.buffer.size]
        self._run(memories)
        return [block]

    def _run(self, memories: list[Array]) -> None:
        lowered, threads = self.lowered, get_threads()
        if threads not in self.sizes:
            workspace = max((segment.workspace_bytes(threads) for segment in self.segments), default=0)
            self.sizes[threads] = lowered.arena_bytes + workspace
        memories[0] = arena = borrow_arena(self.sizes[threads])
        _bind(self._visited, memories)
        try:
            for segment, launches in self.parts:
                if segment is None:
                    for launch in launches:
                        _run_in_python(launch, memories)
                    continue
                while (failed := run_segment(segment, launches, memories, arena[lowered.arena_bytes :], threads)) >= 0:
                    _explain(launches[failed], memories)
                    segment, launches = self._after(launches, failed)
        finally:
            return_arena(arena)
            for variable, slot, strides, _ in self._assigned:
                variable._written(memories[slot], strides)

    def _after(self, launches: list[Launch], check: int) -> tuple[Segment, list[Launch]]:
        """The rest of a segment, to go on with after a check that only warns."""
        if launches[check] not in self._rests:
            rest = launches[check + 1 :]
            self._rests[launches[check]] = self._backend.link(rest, len(self.lowered.slots)), rest
        return self._rests[launches[check]]


def _bind(variables: list[_Bound], memories: list[Array]) -> list[Array]:
    for variable, slot, strides, assigned in variables:
        memories[slot] = variable._bind(strides, assigned)
    return memories


def _allocator(y: Placed) -> Callable[[], Array]:
    allocate: Callable[..., Array] = layout.allocate if y.buffer.size > _SMALL else np.empty
    return partial(allocate, y.buffer.size // y.dtype.itemsize, y.dtype)


def _starts(parts: list[Placed]) -> list[int]:
    """The byte of one block at which each begins, and then its size."""
    return [0, *itertools.accumulate(-(-x.buffer.size // 64) * 64 for x in parts)]


def _reference(launch: Launch, inputs: list[Placed], outputs: list[Placed], memories: list[Array]) -> None:
    with changed(layer=launch.nodes[0].layer):
        specs = [Spec(y.shape, y.dtype) for y in outputs]
        results = run_reference(launch.nodes[0].op, [x.array(memories) for x in inputs], specs)
    for placed, result in zip(outputs, results, strict=True):
        placed.array(memories)[...] = result


def _run_in_python(launch: Launch, memories: list[Array]) -> None:
    start = time.perf_counter()
    _reference(launch, launch.arguments["inputs"], launch.arguments["outputs"], memories)
    note_finished(launch, start)


def _explain(check: Launch, memories: list[Array]) -> None:
    """Have the reference of a failed check raise its error, or give its warning."""
    _reference(check, [check.arguments["values"], *check.arguments.get("more", ())], [], memories)
    if not isinstance(check.nodes[0].op, WarnWhere):
        raise AssertionError(f"the kernel {check.kernel} failed a check that its reference passes")
