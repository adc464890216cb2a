"""Runs a lowered graph in a device's memory."""

import itertools
import time
from collections.abc import Sequence

import numpy as np

from demitasse.backends.base import DeviceBackend, DeviceSegment
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Launch
from demitasse.compiler.lower import lower
from demitasse.compiler.running import note_durations, note_finished
from demitasse.core import op as ops
from demitasse.core.context import changed, context
from demitasse.core.device import Device, DeviceArray, Memory, write
from demitasse.core.errors import LimitError
from demitasse.core.graph import Graph
from demitasse.core.layout import Strides
from demitasse.core.spec import Array, Spec
from demitasse.core.variable import Variable
from demitasse.ops.checks import WarnWhere


def on_host(op: ops.Op, arrays: Sequence[Array], specs: Sequence[Spec], backend: DeviceBackend) -> list[Array]:
    """Run an op on the host, with its kernel there if it has one. Ops that Python code runs stay on the device."""
    arrays = list(map(np.asarray, arrays))
    if op.has_effect or op.is_composite:
        return ops.run_reference(op, arrays, specs)
    with changed(backend=backend.host):
        return ops.executor(op, arrays, specs)


class DeviceExecutable:
    """Runs a graph whose inputs are arrays, of the host or the device, and then Variables.

    A recorded segment holds addresses. So where there is one, the arguments are copied into the arena and the results
    out of it. Variables keep their addresses by themselves.
    """

    def __init__(self, graph: Graph, backend: DeviceBackend, layouts: list[Strides], variables: list[Variable]) -> None:
        present = [v._mirror.strides if v._mirror else v._strides for v in variables]
        self.lowered = lowered = lower(graph, backend, layouts + present, len(layouts))
        self._backend, self._device = backend, backend.device
        held = zip(variables, graph.inputs[len(layouts) :], lowered.inputs[len(layouts) :], strict=True)
        self._variables = [(v, p.buffer.slot, p.strides, value in graph.updates) for v, value, p in held]
        self._parts: list[tuple[DeviceSegment | None, list[Launch]]] = []
        for native, group in itertools.groupby(lowered.launches, lambda launch: launch.kernel is not None):
            launches = list(group)
            self._parts.append((backend.segment(launches) if native else None, launches))
        self.segments = [segment for segment, _ in self._parts if segment]

        used = {buffer.slot for launch in lowered.launches for buffer in launch.buffers}
        self._arguments = [(n, x) for n, x in enumerate(lowered.inputs[: len(layouts)]) if x.buffer.slot in used]
        self._slots = [x if x is None else DeviceArray.of(self._device, x).block.memory for x in lowered.slots]
        # An argument may also lie in the memory of a Variable that is about to be assigned.
        self._stages = bool(graph.updates) or any(segment.is_recorded for segment in self.segments)

    def derive(self) -> list[Array]:
        """Run a graph that reads only Variables, and whose outputs are kept for long."""
        return self([]) if self.lowered.outputs else []

    def __call__(self, arrays: Sequence[Array], lasting: int = 0) -> list[Array]:
        """The first `lasting` arrays seldom change, and are read where they lie."""
        device, memories, staged = self._device, self._slots.copy(), []
        for number, x in self._arguments:
            array = arrays[number]
            if isinstance(array, DeviceArray) and (number < lasting or not self._stages):
                memories[x.buffer.slot] = array.block.memory
            else:
                staged.append((x, array))
        outputs = self.lowered.outputs
        results = [DeviceArray.empty(device, _spec(y), y.strides) for y in outputs]
        for y, result in zip(outputs, results, strict=True):
            memories[y.buffer.slot] = result.block.memory

        guests = [x.buffer for x, _ in staged] + [y.buffer for y in outputs if self._stages]
        line = self._backend.alignment
        rooms = (-(-buffer.size // line) * line for buffer in guests)
        starts = list(itertools.accumulate(rooms, initial=self.lowered.arena_bytes))
        arena, idle = _borrow_arena(device, starts[-1]), device.idle_arenas
        try:
            memories[0] = arena[1]
            for buffer, start in zip(guests, starts, strict=False):
                memories[buffer.slot] = arena[1] + start
            for x, array in staged:
                write(device, memories[x.buffer.slot], x.strides, array)
            self._run(memories, list(zip(outputs, results, strict=True)) if self._stages else [])
        except LimitError:  # this arena may be what left no room, and a smaller batch would take it again
            idle = []
            raise
        finally:
            idle.append(arena)
        return [result if result.size else np.empty(*result.spec) for result in results]

    def _run(self, memories: list[Memory], leaving: list[tuple[Placed, DeviceArray]]) -> None:
        """Only the last segment's checks are left until all else is under way, so that the host works meanwhile."""
        assigned: list[Variable] = []
        segment = None
        try:
            for variable, slot, strides, is_assigned in self._variables:
                memories[slot] = variable._bind_on(self._device, strides, is_assigned)
                if is_assigned:
                    assigned.append(variable)
            for following, launches in self._parts:
                self._heed_checks(segment, memories)
                if segment := following:
                    durations: list[float] | None = None if context.timings is None else []
                    segment.start(memories, durations)
                    note_durations(launches, durations or [])
                else:
                    for launch in launches:
                        self._run_reference(launch, memories)
            for y, result in leaving:
                self._device.copy(result.block.memory, memories[y.buffer.slot], y.buffer.size)
        finally:
            for variable in assigned:
                variable._written_on_device()
        self._heed_checks(segment, memories)

    def _heed_checks(self, segment: DeviceSegment | None, memories: list[Memory]) -> None:
        """Have the reference of each failed check raise its error, or give its warning."""
        for check in segment.failed_checks(memories) if segment else ():
            node = check.nodes[0]
            with changed(layer=node.layer or context.layer):  # an eager op's plan serves all layers
                ops.run_reference(node.op, [self._fetched(x, memories) for x in check.arguments["values"]], [])
            if not isinstance(node.op, WarnWhere):
                raise AssertionError(f"the kernel {check.kernel} failed a check that its reference passes")

    def _run_reference(self, launch: Launch, memories: list[Memory]) -> None:
        start, device, node = time.perf_counter(), self._device, launch.nodes[0]
        inputs, outputs = launch.arguments["inputs"], launch.arguments["outputs"]
        specs = list(map(_spec, outputs))
        with changed(layer=node.layer or context.layer), device.computing():
            if self._backend.stays_on_host(node.op) or any(0 in x.shape for x in (*inputs, *outputs)):
                results = on_host(node.op, [self._fetched(x, memories) for x in inputs], specs, self._backend)
            else:
                results = ops.run_reference(node.op, [self._view(x, memories) for x in inputs], specs, device.xp)
            for y, result in zip(outputs, results, strict=True):
                if 0 not in y.shape:
                    self._view(y, memories)[...] = device.xp.asarray(result)
        if context.timings is not None:
            device.wait()
            note_finished(launch, start)

    def _view(self, x: Placed, memories: list[Memory]) -> Array:
        slot, offset = x.address
        return self._device.view(memories[slot] + offset, _spec(x), x.strides)

    def _fetched(self, x: Placed, memories: list[Memory]) -> Array:
        if 0 in x.shape:
            return np.empty(x.shape, x.dtype)
        with self._device.computing():
            return self._device.xp.asnumpy(self._view(x, memories))


def _spec(x: Placed) -> Spec:
    return Spec(x.shape, x.dtype)


def _borrow_arena(device: Device, size: int) -> tuple[int, Memory]:
    """As on the host, plans share their arenas."""
    try:
        arena = device.idle_arenas.pop()
    except IndexError:
        return size, device.allocate(size)
    if arena[0] >= size:
        return arena
    del arena  # before its successor is made
    return size, device.allocate(size)
