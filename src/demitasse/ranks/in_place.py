"""On the CPU, a plan's buckets have lasting memory, and its update reads the sums where they lie.

That saves a copy of all gradients at each step, and the first touch of fresh memory.
"""

import math
from dataclasses import replace
from weakref import WeakKeyDictionary, WeakValueDictionary

from demitasse.backends.builder import Builder
from demitasse.backends.cpu.table import kernel
from demitasse.backends.placement import Buffer, Placed
from demitasse.backends.steps import Step
from demitasse.core import layout
from demitasse.core.graph import Node, Value
from demitasse.core.spec import Array, DType
from demitasse.ranks.collectives import FinishSums, StartSum

# Plans that train run one at a time, so they share these. The key is a bucket's number in its plan, its size and type.
_rooms: WeakValueDictionary[tuple[int, int, DType], Array] = WeakValueDictionary()
_started: WeakKeyDictionary[Builder, dict[Value, tuple[Array, ...]]] = WeakKeyDictionary()  # by each one's ticket


@kernel(StartSum)
def start_sum(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, StartSum)
    (ticket, *tensors), (next_ticket,), started = node.inputs, node.outputs, _started.setdefault(builder, {})
    size, dtype = sum(x.spec.size for x in tensors), tensors[0].dtype
    room = _rooms.setdefault((len(started), size, dtype), layout.allocate(size, dtype))
    started[next_ticket] = (*started.get(ticket, ()), room)
    inputs = list(map(builder.place, node.inputs))
    builder.launch_reference(replace(node, op=replace(node.op, room=room)), inputs, [builder.output(next_ticket)])


@kernel(FinishSums)
def finish_sums(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, FinishSums)
    rooms = _started.get(builder, {}).get(node.inputs[0], ())  # none if it runs alone
    inputs = list(map(builder.place, node.inputs))
    for room, bucket in zip(rooms, node.op.slices(), strict=False):
        slot, offset = builder.new_slot(), 0
        builder.constants[slot] = room
        for x, y in zip(inputs[1:][bucket], node.outputs[bucket], strict=True):
            buffer = Buffer(math.prod(x.shape) * x.dtype.itemsize, slot, offset)
            builder.put(y, Placed(buffer, x.shape, x.dtype, x.strides if x.is_dense else layout.dense(x.shape)))
            offset += buffer.size
    # The plan then assigns each sum to itself, which NumPy skips.
    outputs = [builder.place(y) if rooms else builder.output(y) for y in node.outputs]
    builder.launch_reference(replace(node, op=replace(node.op, rooms=rooms)), inputs, outputs)
