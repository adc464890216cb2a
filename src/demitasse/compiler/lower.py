"""From a graph to launches that read the inputs, fill the outputs and make the assignments."""

from dataclasses import dataclass

from demitasse.backends.base import Backend
from demitasse.backends.builder import Builder
from demitasse.backends.placement import Buffer, Placed
from demitasse.backends.steps import Launch
from demitasse.compiler.fuse import fuse
from demitasse.compiler.memory import plan_memory
from demitasse.core import layout
from demitasse.core.graph import Graph
from demitasse.core.layout import Strides
from demitasse.core.spec import Array


@dataclass
class Lowered:
    """Slot 0 is the arena, and the inputs' slots follow in order."""

    launches: list[Launch]
    slots: list[Array | None]  # with the constants filled in
    inputs: list[Placed]
    outputs: list[Placed]
    arena_bytes: int


def lower(graph: Graph, backend: Backend, layouts: list[Strides], first_variable: int) -> Lowered:
    """`layouts` has each input's strides. From `first_variable` on, they may be changed."""
    steps = fuse(graph, backend)
    builder = Builder(backend, graph.updates, {*graph.results, *(x for step in steps for x in step.inputs)})
    for number, (value, strides) in enumerate(zip(graph.inputs, layouts, strict=True)):
        builder.add_input(value, strides, free=number >= first_variable)
    for node in graph.nodes:
        builder.expect(node)
    for step in steps:
        builder.emit(step)
    outputs = [handed_out(builder, builder.place(y)) for y in graph.outputs]
    _assign(builder, [(builder.place(old), builder.place(new)) for old, new in graph.updates.items()])
    slots = [builder.constants.get(slot) for slot in range(builder.slots)]
    launches = backend.gather(builder.launches)
    arena_bytes = plan_memory(launches, backend.alignment)
    return Lowered(launches, slots, list(map(builder.place, graph.inputs)), outputs, arena_bytes)


def handed_out(builder: Builder, placed: Placed) -> Placed:
    """A result gets memory of its own at each call, so that no later call overwrites it."""
    if placed.buffer.slot or not placed.fills_buffer:
        placed = builder.copied(placed, layout.dense(placed.shape))
    placed.buffer.slot = builder.new_slot()
    return placed


def _assign(builder: Builder, assignments: list[tuple[Placed, Placed]]) -> None:
    """Compute a Variable's new value right on top of the old where that is safe. Copy the others last."""
    overwritten = {old.buffer for old, _ in assignments}
    # As in `a, b = b, a`, a new value may be an old one, which has to be saved first.
    assignments = [
        (old, builder.copied(new, old.strides) if new.buffer in overwritten else new) for old, new in assignments
    ]
    last_touch: dict[Buffer, int] = {}
    last_risk = -1  # the last launch that may fail: a check, or Python
    for number, launch in enumerate(builder.launches):
        last_touch.update(dict.fromkeys(launch.buffers, number))
        if launch.kernel is None or any(node.op.has_effect for node in launch.nodes):
            last_risk = number
    for old, new in assignments:
        last = last_touch.get(old.buffer, -1)
        safe = last > last_risk and (new.buffer, old.buffer) in builder.launches[last].may_overwrite
        if safe and new.buffer.slot == 0 and new.fills_buffer and new.strides == old.strides:
            new.buffer.slot = old.buffer.slot
        else:
            builder.copy(new, old)
