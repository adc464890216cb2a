"""From the engine's graph to ONNX nodes: constants are folded, and each other node meets an idiom or its op's rule."""

from dataclasses import replace
from typing import NamedTuple

from demitasse.core.context import changed
from demitasse.core.graph import Graph, Node, Value, needed_nodes
from demitasse.core.op import Identity, run_reference
from demitasse.core.spec import is_known
from demitasse.exporting import arithmetic, movement, reductions, resizing, windows  # noqa: F401
from demitasse.exporting.free_batch import is_free
from demitasse.exporting.refusals import Inexpressible, NoForm
from demitasse.exporting.table import IDIOMS, RULES, matches
from demitasse.exporting.tracing import Traced
from demitasse.exporting.writer import Step, Wire, Writer
from demitasse.ops.random import Dropout, Uniform
from demitasse.ops.shape import Reshape


class Translation(NamedTuple):
    model: Traced
    writer: Writer
    steps: list[Step]  # those that the outputs need
    outputs: list[Wire]


def translated(model: Traced) -> Translation:
    graph, same = _folded(model.graph)
    w = Writer(graph.inputs)
    w.producers = {y: node for node in graph.nodes for y in node.outputs}
    w.uses.update([*graph.outputs, *(x for node in graph.nodes for x in node.inputs)])
    for node in graph.nodes:
        if node.outputs[0].array is None:
            w.wires.update(zip(node.outputs, _written(w, node), strict=True))
    w.wires.update({x: w.wires[y] for x, y in same.items() if y in w.wires})
    outputs = list(map(w.wire, graph.outputs))
    steps = w.needed_steps(outputs)
    if refused := [step.source for step in steps if step.source and not step.kind]:
        raise Inexpressible.of(refused)
    return Translation(model, w, steps, outputs)


def _folded(graph: Graph) -> tuple[Graph, dict[Value, Value]]:
    """Without identities and checks, and with what stands for each value that is gone.

    Nodes whose outputs became constants stay, for idioms to look into.
    """
    same: dict[Value, Value] = {}
    nodes = []
    for node in needed_nodes(graph.nodes, graph.outputs, effects=False):
        op, inputs, specs = node.op, tuple(same.get(x, x) for x in node.inputs), [y.spec for y in node.outputs]
        if isinstance(op, Identity) or (isinstance(op, Reshape) and inputs[0].shape == specs[0].shape):
            same[node.outputs[0]] = inputs[0]
            continue
        is_fixed = not (op.has_effect or isinstance(op, Dropout | Uniform) or is_free(op))
        if is_fixed and all(x.array is not None for x in inputs) and all(is_known(spec.shape) for spec in specs):
            with changed(layer=node.layer):
                arrays = run_reference(op, [x.array for x in inputs], specs)
            same.update(zip(node.outputs, map(Value.of, arrays), strict=True))
        nodes.append(replace(node, inputs=inputs, outputs=tuple(same.get(y, y) for y in node.outputs)))
    outputs = [same.get(y, y) for y in graph.outputs]
    return Graph(graph.inputs, needed_nodes(nodes, outputs, effects=False), outputs), same


def _written(w: Writer, node: Node) -> list[Wire]:
    w.node, name, y = node, node.op.name, node.outputs[0]
    try:
        for pattern, write in IDIOMS.get(name, ()):
            for found in matches(w, pattern, y, {}):
                if wire := write(w, y, **found):
                    return [wire]
        if name in RULES:
            result = RULES[name](w, node.op, y, *node.inputs)
            return result if isinstance(result, list) else [result]
    except NoForm:
        pass
    return w.add_many("", len(node.outputs), *node.inputs)
