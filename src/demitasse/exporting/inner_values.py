"""Values to compare besides the outputs, since a softmax or the like that saturates hides any error before it."""

from collections.abc import Mapping
from dataclasses import replace

from demitasse.core.graph import Graph, Node, Value, needed_nodes
from demitasse.core.op import Identity
from demitasse.exporting.refusals import layer_name
from demitasse.exporting.tracing import Traced, unused_name
from demitasse.exporting.translation import Translation

_WEIGHTED = {"conv", "conv_input_gradient", "matmul"}
_LINEAR = {
    *("add", "subtract", "negative", "multiply", "multiply_add", "normalize", "sum", "mean", "sum_pool"),
    *("concatenate", "unslice", "take", "cast"),
}
_KINKED = {"relu", "abs", "maximum", "minimum", "where", "max", "min", "max_pool"}
# Rounding decides which way these go, so what follows may differ in places though the export is right.
_JUMPING = {"sign", "floor", "ceil", "round", "floor_divide", "remainder", "argmax", "argsort", "nonzero", "max_unpool"}


def inner_values(graph: Graph) -> dict[str, Value]:
    """By their descriptions, what the ops that are not linear read, from the last layers with weights on.

    Results of other ops than linear and kinked ones are left out: a logarithm, say, can magnify rounding without bound.
    """
    # An identity's further inputs serve only its gradient.
    nodes = [replace(node, inputs=node.inputs[:1]) if isinstance(node.op, Identity) else node for node in graph.nodes]
    last = set(needed_nodes([node for node in nodes if node.op.name not in _WEIGHTED], graph.outputs, effects=False))
    varying, magnified, jumped = set(graph.inputs), set[Value](), set[Value]()
    found: dict[str, Value] = {}
    for node in nodes:
        if varying.isdisjoint(node.inputs):
            continue
        varying.update(node.outputs)
        name, is_linear = node.op.name, _is_linear(node, varying)
        floats = [x for x in node.inputs if x in varying and x.dtype.kind == "f"]
        if name in _JUMPING or not jumped.isdisjoint(node.inputs):
            jumped.update(node.outputs)
        if name not in _WEIGHTED and not ((is_linear or name in _KINKED) and magnified.isdisjoint(floats)):
            magnified.update(node.outputs)
        if node in last and not is_linear:
            for x in floats:
                if not (x in magnified or x in jumped or x in (*graph.inputs, *graph.outputs, *found.values())):
                    layer = f" in the layer {layer_name(node.layer)}" if layer_name(node.layer) else ""
                    found[unused_name(f"the input of {name}{layer}", found)] = x
    return found


def _is_linear(node: Node, varying: set[Value]) -> bool:
    op = node.op
    is_scaling = op.name == "divide" and node.inputs[1] not in varying
    return op.name in _LINEAR or op.is_view or isinstance(op, Identity) or is_scaling


def ending_at(model: Traced, values: Mapping[str, Value]) -> Traced:
    graph = replace(model.graph, outputs=list(values.values()))
    return replace(model, graph=graph, output_names=list(values))


def translation_of(values: Mapping[str, Value], whole: Translation) -> Translation:
    """The export's own nodes, up to these values. One inside an idiom is left out if it has no form of its own."""
    w = whole.writer
    kept = {name: x for name, x in values.items() if all(step.kind for step in w.needed_steps([w.wire(x)]))}
    wires = list(map(w.wire, kept.values()))
    return Translation(ending_at(whole.model, kept), w, w.needed_steps(wires), wires)
