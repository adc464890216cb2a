"""A plan is a graph made ready to run: segments of kernels, bound to one arena."""

import itertools
import time
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller

import numpy as np

from demitasse.backends.base import Backend, DeviceBackend, Segment
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Launch
from demitasse.compiler.fold import fold, steady_values
from demitasse.compiler.kernel_info import KernelInfo, describe
from demitasse.compiler.lower import lower
from demitasse.compiler.memory import borrow_arena, return_arena
from demitasse.compiler.on_device import DeviceExecutable
from demitasse.compiler.running import note_finished, run_segment
from demitasse.compiler.simplify import simplify
from demitasse.core import device, layout
from demitasse.core.context import changed
from demitasse.core.graph import Graph
from demitasse.core.layout import Strides
from demitasse.core.op import run_reference
from demitasse.core.spec import Array, Spec
from demitasse.core.threads import get_threads
from demitasse.core.variable import Variable, watch_versions
from demitasse.ops.checks import WarnWhere

_SMALL = 16384  # bytes of an output, up to which aligning it costs more than it saves


class _Executable:
    """Runs a graph whose inputs are arrays and then Variables."""

    def __init__(self, graph: Graph, backend: Backend, layouts: list[Strides], variables: list[Variable]) -> None:
        self.lowered = lowered = lower(graph, backend, layouts + [v._strides for v in variables], len(layouts))
        held = zip(variables, graph.inputs[len(layouts) :], lowered.inputs[len(layouts) :], strict=True)
        self.variables = [(v, p.buffer.slot, p.strides, value in graph.updates) for v, value, p in held]
        self._assigned = [each for each in self.variables if each[-1]]
        self.parts: list[tuple[Segment | None, list[Launch]]] = []
        for native, group in itertools.groupby(lowered.launches, lambda launch: launch.kernel is not None):
            launches = list(group)
            self.parts.append((backend.link(launches, len(lowered.slots)) if native else None, launches))
        self.segments = [segment for segment, _ in self.parts if segment]
        self.allocators = [(y.buffer.slot, _allocator(y)) for y in lowered.outputs]
        self._backend = backend
        self._rests: dict[Launch, tuple[Segment, list[Launch]]] = {}
        self.sizes: dict[int, int] = {}  # of the arena and the work space, by the number of threads

    def __call__(self, inputs: list[Array], together: bool = False) -> list[Array]:
        """Take the flat memory of the arrays, and return that of the outputs: with `together`, parts of one block."""
        lowered, threads = self.lowered, get_threads()
        memories = lowered.slots.copy()
        memories[1 : 1 + len(inputs)] = inputs
        outputs = _in_one_block(lowered.outputs) if together else []
        for number, (slot, allocate) in enumerate(self.allocators):
            if not together:
                outputs.append(allocate())
            memories[slot] = outputs[number]
        if threads not in self.sizes:
            workspace = max((segment.workspace_bytes(threads) for segment in self.segments), default=0)
            self.sizes[threads] = lowered.arena_bytes + workspace
        memories[0] = arena = borrow_arena(self.sizes[threads])
        for variable, slot, strides, assigned in self.variables:
            memories[slot] = variable._bind(strides, assigned)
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
        return outputs

    def derive(self) -> list[Array]:
        """Run a graph that reads only Variables, and whose outputs are kept for long."""
        return self([], together=True)

    def _after(self, launches: list[Launch], check: int) -> tuple[Segment, list[Launch]]:
        """The rest of a segment, to go on with after a check that only warns."""
        if launches[check] not in self._rests:
            rest = launches[check + 1 :]
            self._rests[launches[check]] = self._backend.link(rest, len(self.lowered.slots)), rest
        return self._rests[launches[check]]


def _executable(
    graph: Graph, backend: Backend, layouts: list[Strides], variables: list[Variable]
) -> _Executable | DeviceExecutable:
    if isinstance(backend, DeviceBackend):
        return DeviceExecutable(graph, backend, layouts, variables)
    return _Executable(graph, backend, layouts, variables)


def _allocator(y: Placed) -> Callable[[], Array]:
    allocate: Callable[..., Array] = layout.allocate if y.buffer.size > _SMALL else np.empty
    return partial(allocate, y.buffer.size // y.dtype.itemsize, y.dtype)


def _shaper(y: Placed) -> Callable[[Array], Array]:
    if y.strides == layout.dense(y.shape):
        return methodcaller("reshape", y.shape)
    return partial(layout.shaped, shape=y.shape, dtype=y.dtype, strides=y.strides)


def _in_one_block(outputs: list[Placed]) -> list[Array]:
    """NumPy asks for huge pages only for large arrays, and weights stream faster from those."""
    starts = [0, *itertools.accumulate(-(-y.buffer.size // 64) * 64 for y in outputs)]
    block = layout.allocate(starts[-1], np.dtype(np.uint8))
    return [block[start : start + y.buffer.size].view(y.dtype) for start, y in zip(starts, outputs, strict=False)]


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


class Plan:
    """What `compile` made of one call. Its attributes tell what runs."""

    def __init__(
        self, graph: Graph, backend: Backend, layouts: list[Strides], variables: Sequence[Variable] = ()
    ) -> None:
        graph = simplify(graph)
        variable_of = dict(zip(graph.inputs[len(layouts) :], variables, strict=True))
        unchanging = [value for value in variable_of if value not in graph.updates]
        graph = graph.with_nodes(backend.prepare(graph.nodes, steady_values(graph.nodes, unchanging)))
        ahead, rest = fold(graph, unchanging)

        origins = [variable_of[value] for value in ahead.inputs]
        self._derive, self._versions = _executable(ahead, backend, [], origins), watch_versions(origins)
        self._derived: tuple[list[int] | None, list[Array]] = (None, [])  # with their origins' versions
        self._layouts = layouts
        read = {*rest.results, *rest.updates, *(x for node in rest.nodes for x in node.inputs)}
        rest.inputs = [x for x in rest.inputs if x in read or x not in variable_of]
        derived_layouts = [placed.strides for placed in self._derive.lowered.outputs]
        self._main = _executable(
            rest, backend, derived_layouts + layouts, [v for x, v in variable_of.items() if x in read]
        )
        self._shapers = list(map(_shaper, self._main.lowered.outputs))

    @property
    def kernels(self) -> list[KernelInfo]:
        """The kernels that each call runs, in order."""
        return list(map(describe, self._main.lowered.launches))

    @property
    def segments(self) -> int:
        """How many calls into C++, or CUDA graphs, those kernels take. Python runs between them."""
        return len(self._main.segments)

    @property
    def arena_bytes(self) -> int:
        """The memory that the intermediate values take."""
        return self._main.lowered.arena_bytes

    def _run(self, arrays: Sequence[Array]) -> list[Array]:
        versions = self._versions()
        derived = self._derived
        if derived[0] != versions:
            self._derived = derived = (versions, self._derive.derive())
        if device.is_wanted:
            if isinstance(self._main, DeviceExecutable):
                return self._main([*derived[1], *arrays], len(derived[1]))
            arrays = list(map(np.asarray, arrays))
        outputs = self._main([*derived[1], *map(layout.memory_of, arrays, self._layouts)])
        for number, shaped in enumerate(self._shapers):
            outputs[number] = shaped(outputs[number])
        return outputs
