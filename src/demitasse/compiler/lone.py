"""One op, made ready to run on arrays of one shape and layout.

With ragged batches that happens at nearly every call, so this leaves out all that a plan does for a whole graph.
"""

from collections.abc import Sequence

from demitasse.backends.base import Backend
from demitasse.backends.builder import Builder
from demitasse.backends.steps import Region, Step
from demitasse.compiler.fuse import fuse
from demitasse.compiler.lower import handed_out
from demitasse.compiler.memory import borrow_arena, plan_memory, return_arena
from demitasse.compiler.recycling import result_memory
from demitasse.compiler.running import run_segment
from demitasse.compiler.schedule import needs_broadcast
from demitasse.compiler.simplify import contracted
from demitasse.core import layout
from demitasse.core.graph import Graph, Node, Value
from demitasse.core.op import Op
from demitasse.core.spec import Array, Spec
from demitasse.core.threads import get_threads


def _steps(node: Node, backend: Backend) -> list[Step]:
    if not backend.can_fuse(node):
        return list(map(Step, backend.prepare_alone(node)))
    shape = (node.outputs if node.op.elementwise else node.inputs)[0].shape
    if any(needs_broadcast(x, shape) for x in node.inputs):
        return fuse(Graph(list(node.inputs), [node], list(node.outputs)), backend)
    return [Step(None, sink=Region(shape, [node], list(node.outputs)))]


class Lone:
    """`is_fast` says whether the back end has kernels for all of it. Only then can it be called."""

    def __init__(self, op: Op, arrays: Sequence[Array], specs: Sequence[Spec], backend: Backend) -> None:
        node = Node(op, tuple([Value(Spec(x.shape, x.dtype)) for x in arrays]), tuple(map(Value, specs)))
        builder = Builder(backend, {}, {*node.inputs, *node.outputs})
        self._layouts = list(map(layout.strides_of, arrays))
        for x, strides in zip(node.inputs, self._layouts, strict=True):
            builder.add_input(x, strides)
        for step in _steps(contracted(node, {}), backend):
            builder.emit(step)
        self._outputs = [handed_out(builder, builder.place(y)) for y in node.outputs]
        self.is_fast = all(launch.kernel for launch in builder.launches)
        if self.is_fast:
            self._slots = [builder.constants.get(slot) for slot in range(builder.slots)]
            self._arena_bytes = plan_memory(builder.launches)
            self._launches = backend.gather(builder.launches)
            self._segment = backend.link(self._launches, builder.slots)

    def __call__(self, arrays: Sequence[Array]) -> list[Array] | None:
        """Return the outputs, or None if the op is a check that failed."""
        memories, results, threads = self._slots.copy(), [], get_threads()
        for slot, x in enumerate(arrays):
            memories[slot + 1] = (
                x if x.flags.c_contiguous and x.flags.aligned else layout.memory_of(x, self._layouts[slot])
            )
        for y in self._outputs:
            memories[y.buffer.slot] = memory = result_memory(y.buffer.size)
            results.append(layout.shaped(memory, y.shape, y.dtype, y.strides))
        memories[0] = arena = borrow_arena(self._arena_bytes + self._segment.workspace_bytes(threads))
        try:
            failed = run_segment(self._segment, self._launches, memories, arena[self._arena_bytes :], threads)
        finally:
            return_arena(arena)
        return results if failed < 0 else None
