"""A compiled function as one op on the tape. Its backward pass is a plan too, and so on to any order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from demitasse.backends.selection import active_backend
from demitasse.compiler.plan import Plan
from demitasse.core import layout
from demitasse.core.context import changed, record
from demitasse.core.graph import Graph, Value, needed_nodes
from demitasse.core.op import Op
from demitasse.core.spec import Array, Spec
from demitasse.core.tape import pull_back
from demitasse.core.tensor import Call, Tensor
from demitasse.core.trace import Trace


class Subgraph(Op):
    is_composite = True

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._plans: dict[Any, Plan] = {}
        self._backward: dict[Any, tuple[Subgraph, list[bool]]] = {}

    @classmethod
    def saving(cls, graph: Graph) -> "Subgraph":
        """What a call saves for going back are further outputs, so they belong to that call alone."""
        nodes = needed_nodes(graph.nodes, graph.outputs)
        given = set(graph.outputs)
        saved = [y for n in nodes if not (n.op.elementwise or n.op.is_view) for y in n.outputs if y not in given]
        return cls(Graph(graph.inputs, nodes, [*graph.outputs, *saved]))

    def shape(self, *inputs: Spec) -> list[Spec]:
        return [y.spec for y in self.graph.outputs]

    def reference(self, xp: Any, *inputs: Array) -> list[Array]:
        return self.plan_for(inputs)._run(inputs)

    def plan_for(self, inputs: Sequence[Array]) -> Plan:
        key = active_backend(), tuple(map(layout.strides_of, inputs))
        if key not in self._plans:
            self._plans[key] = Plan(self.graph, key[0], list(key[1]))
        return self._plans[key]

    def backward(self, call: Call, seeds: Sequence[Tensor | None], wanted: Sequence[bool]) -> Sequence[Tensor | None]:
        key = tuple(seed is not None for seed in seeds), tuple(wanted)
        if key not in self._backward:
            self._backward[key] = self._trace_backward(*key)
        op, reached = self._backward[key]
        outputs = [Tensor(y, call) for y in call.outputs]
        gradients = iter(op.apply(*call.inputs, *outputs, *(seed for seed in seeds if seed is not None)))
        return [next(gradients) if found else None for found in reached]

    def _trace_backward(self, seeded: Sequence[bool], wanted: Sequence[bool]) -> tuple["Subgraph", list[bool]]:
        """Return an op from the inputs, outputs and seeds to the gradients, and which of those wanted get one."""
        graph = self.graph
        with Trace(runnable=False).active() as trace, record():
            inputs = [trace.argument(x.spec) for x in graph.inputs]
            tensors = dict(zip(graph.inputs, inputs, strict=True))

            def tensor_of(value: Value) -> Tensor:
                return tensors[value] if value in tensors else Tensor(value)

            for node in graph.nodes:
                with changed(recording=node.recorded, layer=node.layer):
                    tensors.update(zip(node.outputs, node.op.apply(*map(tensor_of, node.inputs)), strict=True))
            outputs = list(map(tensor_of, graph.outputs))
            saved = [trace.argument(y.spec)._value for y in outputs]
            ends = [y for y, has_seed in zip(outputs, seeded, strict=True) if has_seed]
            seeds = [trace.argument(y.spec) for y in ends]
            found = iter(pull_back(ends, seeds, [x for x, want in zip(inputs + outputs, wanted, strict=True) if want]))
        gradients = [next(found) if want else None for want in wanted]

        # Outputs of the forward pass are read, and only the elementwise values between them are computed again.
        known = {y._value: value for y, value in zip(outputs, saved, strict=True) if y._value.array is None}
        nodes = [replace(node, inputs=tuple(known.get(x, x) for x in node.inputs)) for node in trace.nodes]
        results = [known.get(g._value, g._value) for g in gradients if g is not None]
        arguments = [stand_in._value for stand_in, _ in trace.arguments]
        backward = Graph(arguments, needed_nodes(nodes, results, effects=False), results)
        return Subgraph(backward), [g is not None for g in gradients]
