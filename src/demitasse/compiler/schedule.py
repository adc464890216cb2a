"""Gives each node a role and a time.

Anchors, such as convolutions, keep the order in which they were traced. Everything else runs as soon as it can, while
its inputs are in the cache, except what only feeds assignments: that waits until every check has passed.
"""

from collections import defaultdict
from dataclasses import replace
from enum import Enum, auto

from demitasse.backends.base import Backend, Kernel
from demitasse.core.graph import Graph, Node, Value
from demitasse.core.spec import Shape, Spec, bool_, int64
from demitasse.ops.checks import Check
from demitasse.ops.random import Increment
from demitasse.ops.shape import BroadcastTo

Time = tuple[int, int]  # the number of the last anchor, and the passes since it; pass 0 is inside the anchor


class Role(Enum):
    MAP = auto()  # elementwise, in a region
    SUM = auto()  # a per-channel sum, in a region
    LIGHT = auto()  # a view, a check or a counter
    ANCHOR = auto()


def needs_broadcast(x: Value, shape: Shape) -> bool:
    """A region broadcasts numbers and channels by itself. Anything else is broadcast before it."""
    sizes = (1,) * (len(shape) - len(x.shape)) + x.shape
    built_in = x.spec.size == 1 or (len(shape) > 1 and sizes[1] == x.spec.size)
    return not (x.shape == shape or x.dtype == int64 or (built_in and x.dtype != bool_))


class Schedule:
    def __init__(self, graph: Graph, backend: Backend) -> None:
        self.nodes: list[Node] = []
        self.roles: dict[Node, Role] = {}
        self.kernels: dict[Node, Kernel | None] = {}
        self.producers: dict[Value, Node] = {}
        self.users: dict[Value, list[Node]] = defaultdict(list)
        self.times: dict[Node, Time] = {}
        for node in graph.nodes:
            if not backend.can_fuse(node):
                light = node.op.is_view or node.op.runs_early or isinstance(node.op, Check | Increment)
                self.kernels[node] = backend.kernel_for(node)
                self._add(node, Role.LIGHT if light else Role.ANCHOR)
            elif node.op.elementwise:
                self._add(replace(node, inputs=tuple(self._operand(x, node) for x in node.inputs)), Role.MAP)
            else:
                self._add(node, Role.SUM)
        self._set_times(self._late_nodes(graph))

    def _add(self, node: Node, role: Role) -> None:
        self.nodes.append(node)
        self.roles[node] = role
        self.producers.update(dict.fromkeys(node.outputs, node))
        for x in dict.fromkeys(node.inputs):
            self.users[x].append(node)

    def _operand(self, x: Value, node: Node) -> Value:
        shape = node.outputs[0].shape
        if not needs_broadcast(x, shape):
            return x
        spread = Value(Spec(shape, x.dtype))
        self._add(Node(BroadcastTo(shape), (x,), (spread,), node.layer), Role.LIGHT)
        return spread

    def in_region(self, node: Node | None) -> bool:
        return node is not None and self.roles[node] in (Role.MAP, Role.SUM)

    def shape(self, node: Node) -> Shape:
        """The shape that a region's node runs over."""
        return node.outputs[0].shape if self.roles[node] is Role.MAP else node.inputs[0].shape

    def streams(self, node: Node) -> list[Value]:
        """The inputs that a region's node reads element by element."""
        return [x for x in node.inputs if x.shape == self.shape(node) and x.dtype != int64]

    def map_of(self, x: Value) -> Node | None:
        """The elementwise node that makes a value, if it is one."""
        producer = self.producers.get(x)
        return producer if producer and self.roles[producer] is Role.MAP else None

    def _late_nodes(self, graph: Graph) -> set[Node]:
        late: set[Node] = set()
        outputs = set(graph.outputs)
        for node in reversed(self.nodes):
            if self.roles[node] in (Role.MAP, Role.LIGHT) and node.outputs:
                y = node.outputs[0]
                if y not in outputs and late.issuperset(self.users[y]):
                    late.add(node)
        return late

    def _set_times(self, late: set[Node]) -> None:
        anchors = 0
        for node in self.nodes:
            if self.roles[node] is Role.ANCHOR:
                anchors += 1
                self.times[node] = (anchors, 0)
                continue
            streams = self.streams(node) if self.in_region(node) else []
            earliest = (len(self.nodes) + 1 if node in late else 0, 1)
            self.times[node] = max([earliest, *(self._ready(x, x in streams) for x in node.inputs)])
        # An optimizer's slots wait for the update that reads them, so that the two share a pass.
        for node in reversed(self.nodes):
            users = self.users[node.outputs[0]] if node in late and self.roles[node] is Role.MAP else []
            if users and all(self.in_region(user) and node.outputs[0] in self.streams(user) for user in users):
                self.times[node] = min(self.times[user] for user in users)

    def _ready(self, x: Value, streamed: bool) -> Time:
        """A value that is read element by element can be used in the very pass that makes it."""
        producer = self.producers.get(x)
        if producer is None:
            return 0, 1
        kernel, (anchor, passes) = self.kernels.get(producer), self.times[producer]
        flows = self.roles[producer] is Role.MAP or (
            kernel is not None and kernel.has_sink and x is producer.outputs[0]
        )
        return anchor, passes if streamed and flows else passes + 1
