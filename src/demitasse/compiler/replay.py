"""What a trace leaves behind: a way to repeat the call on new arguments."""

from collections.abc import Sequence
from typing import Any

from demitasse.backends.selection import active_backend
from demitasse.compiler.plan import Plan
from demitasse.compiler.subgraph import Subgraph
from demitasse.core import tree
from demitasse.core.graph import Graph, Value
from demitasse.core.layout import Strides, dense
from demitasse.core.observe import tap
from demitasse.core.tensor import Tensor
from demitasse.core.trace import Trace
from demitasse.ops.ragged import Ragged


class Replay:
    """Runs the plan on the Variables' own memory."""

    plan: Plan | None = None

    def __init__(self, trace: Trace, layouts: list[Strides], result: Any, observed: dict[str, Tensor]) -> None:
        self._has_more = bool(observed or trace.assigned_rows)  # than the result
        leaving = (result, observed, trace.assigned_rows) if self._has_more else result
        leaves, self._structure = tree.flatten(leaving, lambda item: isinstance(item, Tensor | Ragged))
        tensors = [leaf.rows if isinstance(leaf, Ragged) else leaf for leaf in leaves]
        # Offsets that a whole trace made can only have come from shapes, so they hold for every call.
        self._offsets = {place: leaf.offsets for place, leaf in enumerate(leaves) if isinstance(leaf, Ragged)}
        self._is_plain_list = type(leaving) is list and all(type(item) is Tensor for item in leaving)
        self._feeds = list(trace.feeds.values())
        graph = Graph(
            [*(stand_in._value for stand_in, _ in trace.arguments), *trace.feeds, *trace.reads.values()],
            trace.nodes,
            list(map(trace.use, tensors)),
            {trace.reads[variable]: value._value for variable, value in trace.assigned.items()},
        )
        self._prepare(trace, graph, layouts + [dense(value.shape) for value in trace.feeds])

    def _prepare(self, trace: Trace, graph: Graph, layouts: list[Strides]) -> None:
        self.plan = Plan(graph, active_backend(), layouts, list(trace.reads))

    def _outputs(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        assert self.plan
        return list(map(Tensor, map(Value.of, self.plan._run(list(map(Tensor._held, arguments))))))

    def __call__(self, arguments: Sequence[Tensor]) -> Any:
        if self._feeds:
            arguments = [*arguments, *(Tensor(Value.of(source())) for source in self._feeds)]
        outputs: list[Any] = self._outputs(arguments)
        if self._is_plain_list:
            return outputs
        for place, offsets in self._offsets.items():
            outputs[place] = Ragged(outputs[place], offsets)
        if not self._has_more:
            return tree.unflatten(self._structure, iter(outputs))
        result, observed, assigned_rows = tree.unflatten(self._structure, iter(outputs))
        for variable, (indices, rows) in assigned_rows.items():
            variable._assign_rows(indices, rows)
        for name, value in observed.items():
            tap(name, value)
        return result


class RecordedReplay(Replay):
    """Runs it as one op on the tape, to which Variables and captured tensors are inputs like any other."""

    def _prepare(self, trace: Trace, graph: Graph, layouts: list[Strides]) -> None:
        self._variables, self._assigned = list(trace.reads), list(trace.assigned)
        captured = {value: x for value, x in trace.captured.items() if not value.literal and value.dtype.kind == "f"}
        self._captured = list(captured.values())
        stand_ins = {value: Value(value.spec) for value in captured}
        for node in graph.nodes:
            node.inputs = tuple(stand_ins.get(x, x) for x in node.inputs)
        results = [stand_ins.get(y, y) for y in graph.results]
        self._op = Subgraph.saving(Graph([*graph.inputs, *stand_ins.values()], graph.nodes, results))
        self._count = len(graph.outputs)

    def _outputs(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        inputs = [*arguments, *(variable.value for variable in self._variables), *self._captured]
        outputs = self._op.apply(*inputs)
        self.plan = self._op.plan_for([x._held() for x in inputs])
        for variable, value in zip(self._assigned, outputs[self._count :], strict=False):
            variable.assign(value)
        return outputs[: self._count]
