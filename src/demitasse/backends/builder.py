"""Turns steps into launches, and chooses each value's layout on the way.

A kernel asks for its inputs at the strides that it needs. A Variable takes on the first layout that is asked of it;
any other value that lies differently is copied, once.
"""

from typing import Any

from demitasse.backends.base import Backend
from demitasse.backends.placement import NARROWEST_PART, Placed
from demitasse.backends.steps import Launch, Step
from demitasse.core import layout
from demitasse.core.graph import Node, Value
from demitasse.core.layout import Strides
from demitasse.core.op import Identity
from demitasse.core.spec import Array, Spec, float32
from demitasse.ops.shape import Concatenate, Reshape


class Builder:
    def __init__(self, backend: Backend, updates: dict[Value, Value], needed: set[Value]) -> None:
        self.backend = backend
        self.needed = needed  # values that something reads from memory
        self.replaces = {new: old for old, new in updates.items()}
        self.launches: list[Launch] = []
        self.slots = 1
        self.constants: dict[int, Array] = {}  # by slot
        self._places: dict[Value, Placed] = {}
        self._undecided: dict[Value, Placed] = {}  # inputs whose layout is still ours to choose
        self._copies: dict[tuple[Value, Strides], Placed] = {}
        self._nodes: list[Node] = []  # of the step at hand
        self._parts: dict[Value, tuple[Value, int]] = {}  # the concatenation that a value joins, and its first channel

    def expect(self, node: Node) -> None:
        """Learn of a node ahead of time. The parts of a concatenation of channels can then be made in their places."""
        if isinstance(node.op, Concatenate) and node.op.axis == 1 and node.outputs[0].dtype == float32:
            start = 0
            for x in node.inputs:
                if x.shape[1] >= NARROWEST_PART:
                    self._parts.setdefault(x, (node.outputs[0], start))
                start += x.shape[1]

    def is_part(self, value: Value) -> bool:
        return value in self._parts

    def is_placed(self, value: Value) -> bool:
        return value in self._places

    def home(self, value: Value) -> Placed:
        """Where a kernel that can leave gaps between pixels is to write a value, with its channels last."""
        chain = [value]  # each is a part of the next
        while not self.is_placed(chain[-1]) and self.is_part(chain[-1]):
            chain.append(self._parts[chain[-1]][0])
        whole = chain.pop()
        placed = self._places.get(whole) or self.output(whole, layout.channels_last(whole.shape))
        for part in reversed(chain):
            placed = self.put(part, placed.along(1, self._parts[part][1], part.shape[1]))
        return placed

    def new_slot(self) -> int:
        self.slots += 1
        return self.slots - 1

    def add_input(self, value: Value, strides: Strides, free: bool = False) -> None:
        placed = Placed.new(value.shape, value.dtype, strides, self.new_slot())
        (self._undecided if free else self._places)[value] = placed

    def is_decided(self, value: Value) -> bool:
        return value not in self._undecided

    def place(self, value: Value, strides: Strides | None = None) -> Placed:
        """Where to read a value: at `strides`, or wherever it lies."""
        if value in self._undecided:
            found = self._undecided.pop(value)
            self._places[value] = Placed(found.buffer, value.shape, value.dtype, strides or found.strides)
        elif value not in self._places:
            assert value.array is not None
            self.add_input(value, strides or layout.strides_of(value.array))
            self.constants[self.slots - 1] = layout.memory_of(value.array, self._places[value].strides)
        placed = self._places[value]
        if strides is None or strides == placed.strides:
            return placed
        if (value, strides) not in self._copies:
            self._copies[value, strides] = self.copied(placed, strides)
        return self._copies[value, strides]

    def rows(self, value: Value) -> Placed:
        return self.place(value, layout.dense(value.shape))

    def pixels(self, value: Value) -> Placed:
        return self.place(value, layout.channels_last(value.shape))

    def output(self, value: Value, strides: Strides | None = None) -> Placed:
        """Where to write a value: by default, row-major."""
        return self.put(value, Placed.new(value.shape, value.dtype, strides or layout.dense(value.shape)))

    def put(self, value: Value, placed: Placed) -> Placed:
        self._places[value] = placed
        return placed

    def copy(self, source: Placed, target: Placed) -> None:
        if 0 not in target.shape:
            self.backend.emit_copy(self, source, target)
            self.launches[-1].main = Node(Identity(), (), (Value(Spec(target.shape, target.dtype)),))

    def copied(self, source: Placed, strides: Strides) -> Placed:
        target = Placed.new(source.shape, source.dtype, strides)
        self.copy(source, target)
        return target

    def launch(self, kernel: str, **arguments: Any) -> Launch:
        self.launches.append(Launch(kernel, arguments, self._nodes))
        return self.launches[-1]

    def launch_reference(self, node: Node, inputs: list[Placed], outputs: list[Placed]) -> None:
        self.launches.append(Launch(None, {"inputs": inputs, "outputs": outputs}, [node], main=node))

    def emit(self, step: Step) -> None:
        node, self._nodes = step.node, step.nodes
        if node is None:
            self.backend.emit_region(self, step)
        elif kernel := self.backend.kernel_for(node):
            before = len(self.launches)
            kernel.emit(self, node, step)
            if len(self.launches) > before:
                self.launches[-1].main = node  # those before it are copies
        elif not (node.op.is_view and self._emit_view(node)):
            inputs = [self.place(x) for x in node.inputs]
            like = {x.shape: x.strides for x in inputs if x.is_dense}
            self.launch_reference(node, inputs, [self.output(y, like.get(y.shape)) for y in node.outputs])
        self._nodes = []

    def _emit_view(self, node: Node) -> bool:
        (x,), (y,) = node.inputs, node.outputs
        if 0 in y.shape:
            self.output(y)
            return True
        placed = self.place(x).viewed(node.op, y.shape)
        if placed is None and isinstance(node.op, Reshape):
            placed = self.rows(x).viewed(node.op, y.shape)
        if placed:
            self.put(y, placed)
        return placed is not None
