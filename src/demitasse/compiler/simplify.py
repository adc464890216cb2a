"""Rewrites that hold on any device.

None of them asks who else uses a value. So observing one more value cannot change the arithmetic.
"""

from dataclasses import replace
from typing import Any

from demitasse.core.graph import Graph, Node, Value, needed_nodes
from demitasse.core.op import Identity
from demitasse.core.spec import float32
from demitasse.ops.elementwise import TABLE
from demitasse.ops.fused import ChannelSum
from demitasse.ops.reduce import Reduce
from demitasse.ops.shape import Reshape


def simplify(graph: Graph) -> Graph:
    """Compute nothing twice and nothing unused, and contract products into the sums that take them."""
    same: dict[Value, Value] = {}
    numbers: dict[Any, Value] = {}
    seen: dict[Any, Node] = {}
    producers: dict[Value, Node] = {}

    def canonical(x: Value) -> Value:
        if x.array is not None and not x.shape:
            return numbers.setdefault((x.dtype, x.array.tobytes()), x)
        return same.get(x, x)

    for node in graph.nodes:
        node = contracted(replace(node, inputs=tuple(map(canonical, node.inputs))), producers)
        if isinstance(node.op, Identity | Reshape) and node.inputs[0].shape == node.outputs[0].shape:
            same[node.outputs[0]] = node.inputs[0]
            continue
        first = seen.setdefault(node if node.op.has_effect else (node.op, node.inputs), node)
        same.update(zip(node.outputs, first.outputs, strict=True))
        producers.update(dict.fromkeys(first.outputs, first))

    outputs = list(map(canonical, graph.outputs))
    updates = {old: canonical(new) for old, new in graph.updates.items()}
    return Graph(graph.inputs, needed_nodes(list(seen.values()), [*outputs, *updates.values()]), outputs, updates)


def contracted(node: Node, producers: dict[Value, Node]) -> Node:
    def factors(x: Value) -> tuple[Value, ...]:
        return producers[x].inputs if x in producers and producers[x].op is TABLE["multiply"] else ()

    op = node.op
    if isinstance(op, Reshape) and (inner := producers.get(node.inputs[0])) and isinstance(inner.op, Reshape):
        return replace(node, inputs=inner.inputs)
    if op is TABLE["add"] and node.outputs[0].dtype == float32:
        for product, other in node.inputs, node.inputs[::-1]:
            if factors(product) and product.shape == node.outputs[0].shape:
                return replace(node, op=TABLE["multiply_add"], inputs=(*factors(product), other))
    if isinstance(op, Reduce) and op.kind == "sum":
        (x,), (y,) = node.inputs, node.outputs
        if (
            x.dtype == float32
            and len(x.shape) > 1
            and y.spec.size == x.shape[1]
            and (1 not in op.axes or x.shape[1] == 1)
        ):
            pair = factors(x)
            return replace(
                node, op=ChannelSum(y.shape), inputs=pair if [f.shape for f in pair] == [x.shape] * 2 else (x,)
            )
    return node
