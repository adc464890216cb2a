"""A function's graph for inference, in which Variables are constants."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from demitasse.core import tree
from demitasse.core.context import changed, context
from demitasse.core.errors import ArgumentError
from demitasse.core.graph import Graph, Node, Value, needed_nodes
from demitasse.core.op import Identity, Op
from demitasse.core.spec import Spec, is_known
from demitasse.core.tensor import Tensor
from demitasse.core.trace import Trace
from demitasse.core.variable import Variable
from demitasse.core.wording import a_type
from demitasse.exporting.refusals import Inexpressible, Untraceable, layer_name
from demitasse.exporting.table import RULES
from demitasse.ops.ragged import Ragged


@dataclass
class Traced:
    """`graph` has the checks on values too, and nodes that nothing needs."""

    graph: Graph
    output_names: list[str]
    variables: dict[Value, Variable]
    assigned: list[Variable]


class _WholeTrace(Trace):
    """A model takes it for `compile`'s, and so works out its shapes. But it cannot go on eagerly."""

    def add(self, op: Op, inputs: Sequence[Tensor], specs: Sequence[Spec]) -> tuple[Value, ...] | None:
        if op.name not in RULES and not all(is_known(spec.shape) for spec in specs):
            raise Untraceable(context.layer, f"uses the op {op.name}")  # now, since its results will be counted
        outputs = tuple(map(self.new_value, specs))
        self.nodes.append(Node(op, tuple(map(self.use, inputs)), outputs, context.layer))
        return outputs

    def abandon(self, reason: str | None) -> None:
        raise Untraceable(context.layer, f"{reason or 'needs its values'} in Python")


def traced(function: Callable[..., Any], inputs: Sequence[Spec]) -> Traced:
    with changed(observers=(), recording=False), _WholeTrace().active() as trace:
        arguments = [trace.argument(spec) for spec in inputs]
        try:
            outputs = _named(function(*arguments))
        except Untraceable as error:
            raise Inexpressible([(error.layer, error.deed)]) from None
    for variable, value in trace.reads.items():
        value.array = variable._stored()
    for value, source in trace.feeds.items():
        value.array = source()
    graph = Graph([x._value for x in arguments], trace.nodes, [y._value for y in outputs.values()])
    return Traced(graph, list(outputs), {value: v for v, value in trace.reads.items()}, list(trace.assigned))


def _named(result: Any) -> dict[str, Tensor]:
    leaves, _ = tree.flatten(result, lambda item: isinstance(item, Tensor | Variable | Ragged))
    if any(isinstance(leaf, Ragged) for leaf in leaves):
        raise Inexpressible([("", "returns sequences of different lengths")])
    if not leaves:
        raise ArgumentError(f"the function returned {a_type(result)}, but an export needs tensors")
    if isinstance(result, Mapping) and len(result) == len(leaves):
        names = list(map(str, result))
    else:
        names = [f"output_{place}" for place in range(len(leaves))] if len(leaves) > 1 else ["output"]
    return {name: leaf._read() for name, leaf in zip(names, leaves, strict=True)}


def cut_before(model: Traced, layers: Sequence[str]) -> Traced:
    """Leave out these layers and all that follows from them. What they took from other layers becomes an output."""
    graph, lost = model.graph, set[Value]()
    makers: dict[Value, str] = {}
    ends: dict[Value, None] = {}
    for node in needed_nodes(graph.nodes, graph.outputs, effects=False):
        if node.layer in layers or not lost.isdisjoint(node.inputs):
            lost.update(node.outputs)
            ends.update(dict.fromkeys(x for x in node.inputs if x in makers))
        else:
            inherited = makers.get(node.inputs[0]) if isinstance(node.op, Identity) else None
            makers.update(dict.fromkeys(node.outputs, inherited or layer_name(node.layer) or node.op.name))
    outputs = {name: y for name, y in zip(model.output_names, graph.outputs, strict=True) if y not in lost}
    for value in ends:
        if value not in outputs.values():
            outputs[unused_name(makers[value], outputs)] = value
    checks = [node for node in graph.nodes if not node.outputs and node.layer not in layers]
    results = [*outputs.values(), *(x for node in checks if lost.isdisjoint(node.inputs) for x in node.inputs)]
    wanted = {*needed_nodes(graph.nodes, results, effects=False), *(n for n in checks if lost.isdisjoint(n.inputs))}
    nodes = [node for node in graph.nodes if node in wanted]
    return replace(model, graph=Graph(graph.inputs, nodes, list(outputs.values())), output_names=list(outputs))


def unused_name(name: str, taken: Any) -> str:
    candidate, count = name, 1
    while candidate in taken:
        count += 1
        candidate = f"{name}_{count}"
    return candidate
