"""Splits off what depends only on weights that a plan leaves alone: packed and transformed weights, folded scales."""

from collections.abc import Iterable

from demitasse.core.graph import Graph, Node, Value, needed_nodes
from demitasse.ops.shape import BroadcastTo


def steady_values(nodes: list[Node], unchanging: Iterable[Value]) -> set[Value]:
    """The constants, the `unchanging` inputs, and what is worth deriving from those ahead of time."""
    steady = {*unchanging, *(x for node in nodes for x in node.inputs if x.array is not None)}
    for node in nodes:
        op = node.op
        # Holding on to a broadcast, or to a layer's output, would cost more memory than it saves time.
        small = op.elementwise and node.outputs[0].spec.size <= max(x.spec.size for x in node.inputs)
        if (small or op.derives_weights or (op.is_view and not isinstance(op, BroadcastTo))) and steady.issuperset(
            node.inputs
        ):
            steady.update(node.outputs)
    return steady


def fold(graph: Graph, unchanging: list[Value]) -> tuple[Graph, Graph]:
    """Return the graph that derives values, and the rest, whose first inputs they are."""
    steady = steady_values(graph.nodes, unchanging)
    derived = {y: None for node in graph.nodes if not node.op.is_view for y in node.outputs if y in steady}
    rest = graph.with_nodes([node for node in graph.nodes if not any(y in derived for y in node.outputs)])
    used = {*rest.results, *(x for node in rest.nodes for x in node.inputs)}
    handed_over = [y for y in derived if y in used]
    nodes = needed_nodes(graph.nodes, handed_over, effects=False)
    read = {x for node in nodes for x in node.inputs}
    rest.inputs = [*handed_over, *graph.inputs]
    return Graph([x for x in unchanging if x in read], nodes, handed_over), rest
