"""A graph for any batch size, from traces at two of them.

Layers work out shapes and constants in Python, where an unknown size would be lost. So whatever differs between the two
traces is taken to be linear in the batch size. The check of the export, at other sizes, shows whether that is so.
"""

import dataclasses
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from demitasse.core.graph import Graph, Node, Value, needed_nodes
from demitasse.core.op import Op
from demitasse.core.spec import Spec
from demitasse.exporting.refusals import ExportError, described
from demitasse.ops.shape import BroadcastTo

if TYPE_CHECKING:
    from demitasse.exporting.tracing import Traced

PROBES = 6, 7  # not 1, at which reshapes and broadcasts vanish


class Free(int):
    """The size `slope * batch + offset`. As a number it is the size in the first trace, but it equals no number."""

    slope: int
    offset: int

    @classmethod
    def through(cls, first: int, second: int) -> "Free":
        size = cls(first)
        size.slope = second - first
        size.offset = first - size.slope * PROBES[0]
        return size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Free) and (self.slope, self.offset) == (other.slope, other.offset)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.slope, self.offset))

    def __repr__(self) -> str:
        return f"{self.slope}*" * (self.slope != 1) + "batch" + f"{self.offset:+}" * bool(self.offset)


BATCH = Free.through(*PROBES)


@dataclass(frozen=True)
class Count(Op):
    """The number `size` if the output has no axes, and otherwise the numbers from 0 up to it."""

    size: Free


class _Unlike(Exception):
    pass


def is_free(item: Any) -> bool:
    """Whether a size, a shape or an op depends on the batch size."""
    if dataclasses.is_dataclass(item):
        item = tuple(getattr(item, field.name) for field in dataclasses.fields(item))
    return any(map(is_free, item)) if isinstance(item, tuple) else isinstance(item, Free)


def for_any_batch(first: "Traced", second: "Traced") -> "Traced":
    values: dict[Value, Value] = {}
    nodes: list[Node] = []

    def merged(a: Value, b: Value) -> Value:
        if a not in values:
            spec = Spec(_merged(a.shape, b.shape), a.dtype)
            is_one_variable = a in first.variables and first.variables[a] is second.variables.get(b)
            if a.array is None or b.array is None:
                values[a] = Value(spec)
            elif is_one_variable or np.array_equal(a.array, b.array, equal_nan=True):
                values[a] = a
            else:
                values[a] = Value(spec)
                nodes.append(replace(_maker(a.array, b.array, values[a]), layer=layer))
        return values[a]

    layer, graphs = "", (first.graph, second.graph)
    lists = [needed_nodes(graph.nodes, graph.outputs, effects=False) for graph in graphs]
    try:
        inputs = list(map(merged, first.graph.inputs, second.graph.inputs))
        for a, b in zip(*lists, strict=False):
            layer = a.layer
            if type(a.op) is not type(b.op) or (len(a.inputs), len(a.outputs)) != (len(b.inputs), len(b.outputs)):
                raise _Unlike
            operands, results = tuple(map(merged, a.inputs, b.inputs)), tuple(map(merged, a.outputs, b.outputs))
            nodes.append(Node(_merged(a.op, b.op), operands, results, layer))
        if len(lists[0]) != len(lists[1]) or first.output_names != second.output_names:
            raise _Unlike
        outputs = list(map(merged, first.graph.outputs, second.graph.outputs))
    except _Unlike:
        raise ExportError(f"the batch size cannot be free: what {described(layer)} does depends on it") from None
    return replace(first, graph=Graph(inputs, nodes, outputs))


def _merged(a: Any, b: Any) -> Any:
    if a == b:
        return a
    if isinstance(a, int) and isinstance(b, int):
        return Free.through(a, b)
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(map(_merged, a, b))
    if dataclasses.is_dataclass(a) and not isinstance(a, type) and type(a) is type(b):
        return replace(a, **{f.name: _merged(getattr(a, f.name), getattr(b, f.name)) for f in dataclasses.fields(a)})
    if isinstance(a, Op) or callable(a):  # made anew in each trace, and with no ONNX form anyway
        return a
    raise _Unlike


def _maker(a: Any, b: Any, value: Value) -> Node:
    """The node for a constant that is a size, a range of numbers, or one item repeated through the batch."""
    if not a.shape and float(a).is_integer() and float(b).is_integer():
        return Node(Count(Free.through(int(a), int(b))), (), (value,))
    if a.ndim == 1 and a.size != b.size and all(np.array_equal(x, np.arange(x.size)) for x in (a, b)):
        return Node(Count(Free.through(a.size, b.size)), (), (value,))
    item = a[tuple(slice(1) if is_free(size) else slice(None) for size in value.shape)]
    if a.shape != b.shape and (a == item).all() and (b == item).all():
        return Node(BroadcastTo(value.shape), (Value.of(item),), (value,))
    raise _Unlike
