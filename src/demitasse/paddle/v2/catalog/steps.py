"""The graph that a step function builds, made into the body of a loop.

Only what carries state has to run a step at a time. Layers that work row by row move out of the loop, before or after
it, where they run once on all the steps.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from demitasse import ops
from demitasse.core.context import located
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.tensor import Tensor
from demitasse.ops.stepping import Items, items_of, parts_of
from demitasse.paddle.v2 import graph
from demitasse.paddle.v2.catalog.draft import as_list, require_layer
from demitasse.paddle.v2.evaluation import ROW_WISE, Run, computes
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output


@dataclass(eq=False, repr=False)
class Memory(Node):
    """The previous step's output of another layer."""

    source: str | Node | None = None
    boot: Node | None = None  # the outer layer that it starts from, or else a node that still lacks its input

    def set_input(self, layer: Node) -> None:
        """Name the layer to remember, for a memory that was made with `name=None`."""
        self.source = require_layer(layer, "dense", "ids")


def stand_in(node: Node, level: int, kind: str = "argument", **fields: Any) -> Node:
    """A node that holds the same kind of rows as another, with none of its work."""
    described = {key: getattr(node, key) for key in ("holds", "num_filters", "height", "width")}
    return Node(kind, node.name, node.size, level=level, **described, **fields)


def _can_move(node: Node) -> bool:
    return node.kind in ROW_WISE and node.activation != "sequence_softmax"


def _over(node: Node, inputs: dict[Node, Node], deeper: int = 0) -> Node:
    moved = copy.copy(node)  # `replace` would call the constructor, and a `with mixed()` layer has its own
    moved.inputs, moved.level = tuple(inputs[x] for x in node.inputs), node.level + deeper
    return moved


class StepGraph:
    """Calls a step function. `stepwise` and `fixed` map its arguments, and later all that moves, to outer layers."""

    def __init__(self, name: str, call: Callable[[], Any], stepwise: dict[Node, Node], fixed: dict[Node, Node]) -> None:
        self.name, self.stepwise, self.fixed = name, stepwise, fixed
        self._first = min(node.number for node in (*stepwise, *fixed))
        with graph.step_scope(name) as self.scope:
            self.returned = call()
        self.outputs = as_list(self.returned)
        if not self.outputs or not all(isinstance(output, Node) for output in self.outputs):
            raise located(DTypeError(f"its step returned {self.returned!r}, but needs to return layers"), "", name)
        self.sources = {memory: self._source(memory) for memory in self.scope.memories}
        self.wanted = [*self.outputs, *(x for evaluator in self.scope.evaluators for x in evaluator.inputs)]
        self._move_before()

    def _source(self, memory: Memory) -> Node:
        source = self.scope.layers.get(memory.source) if isinstance(memory.source, str) else memory.source
        if source is None:
            problem = f"has a memory of {memory.source!r}, but its step makes no such layer: {list(self.scope.layers)}"
            raise located(ArgumentError(problem), "", self.name)
        if (source.size, source.holds, source.level) != (memory.size, memory.holds, memory.level):
            theirs, ours = (f"{x.holds} of size {x.size}{', a sequence' * x.level}" for x in (source, memory))
            raise located(ShapeError(f"its layer {source.name} is {theirs}, but the memory is {ours}"), "", self.name)
        return source

    def _is_inner(self, node: Node) -> bool:
        return node.number >= self._first

    def stays(self, node: Node) -> bool:
        return node not in self.stepwise and node not in self.fixed

    def _move_before(self) -> None:
        boots = [memory.boot for memory in self.sources if memory.boot.kind != "boot"]
        for node in graph.in_order([*self.wanted, *self.sources.values(), *boots], self._is_inner):
            if not self._is_inner(node):
                self.fixed[node] = node
            elif _can_move(node) and all(x in self.stepwise for x in node.inputs):
                self.stepwise[node] = _over(node, self.stepwise, 1)
            elif node.drop_rate or node.error_clipping:  # these act on each step by itself
                continue
            elif _can_move(node) and all(x in self.fixed for x in node.inputs):
                self.fixed[node] = _over(node, self.fixed)

    def after_the_loop(self) -> list[Node]:
        """The nodes, in order, that neither a memory nor a node that has to stay depends on."""
        nodes = [node for node in graph.in_order(self.wanted, self.stays) if self.stays(node)]
        needed = set(graph.in_order([*self.sources.values(), *(x for x in nodes if not _can_move(x))], self.stays))
        return [node for node in nodes if node not in needed]

    def moved_after(self, nodes: Sequence[Node], gathered: dict[Node, Node]) -> dict[Node, Node]:
        """Each wanted node's sequence of all steps, given those that the loop gathers."""
        outer = {**self.stepwise, **gathered}
        for node in nodes:
            outer[node] = _over(node, outer, 1)
        return outer

    def loop(self, kind: str, results: Sequence[Node], declared: Sequence[Node], **fields: Any) -> Node:
        """The loop's node. Its inputs are sequences, fixed values, first states, and then the `declared` ones."""
        results = [*results, *self.sources.values()]
        nodes = graph.in_order(results, self.stays)
        stepwise, fixed = ([x for x in nodes if x in moved] for moved in (self.stepwise, self.fixed))
        given = [*stepwise, *fixed, *self.sources]
        if sparse := [node.name for node in given if node.holds == "sparse"]:
            problem = f"uses the sparse {sparse[0]} at each step, but needs it to go through fc or a projection first"
            raise located(DTypeError(problem), "", self.name)
        inner = {node: stand_in(node, node.level) for node in given}
        for node in nodes:
            if node not in inner:
                inner[node] = _over(node, inner) if node.inputs else stand_in(node, node.level, node.kind)
        boots = [self._boot(memory, declared[0]) for memory in self.sources]
        inputs = (*map(self.stepwise.get, stepwise), *map(self.fixed.get, fixed), *boots, *declared)
        fields["options"] |= {"counts": [len(stepwise), len(fixed), len(boots)]}
        fields |= {"arguments": tuple(inner[x] for x in given), "results": tuple(inner[x] for x in results)}
        return Node(kind, self.name, results[0].size, inputs, **fields)  # type: ignore[arg-type]

    def _boot(self, memory: Memory, batch: Node) -> Node:
        assert memory.boot is not None
        if memory.boot.kind == "boot":
            return replace(memory.boot, inputs=(batch,))
        if memory.boot not in self.fixed:
            problem = f"has the boot_layer {memory.boot.name}, but needs one from outside its step"
            raise located(ArgumentError(problem), "", self.name)
        return self.fixed[memory.boot]


def samples_in(x: Output) -> int:
    return len(x.offsets[0]) - 1 if x.offsets else x.rows


@computes("boot")
def _boot(run: Run, node: Node, batch: Output, id: int | None = None, bias: Tensor | None = None) -> Output:
    if id is not None:
        return Output(ids=ops.full(samples_in(batch), id, "int64"))
    zeros = ops.zeros((samples_in(batch), node.size))
    return Output(zeros if bias is None else zeros + bias)


def as_items(node: Node, x: Output) -> Items:
    return items_of(x.indices if node.holds == "ids" else x.dense, x.offsets)


def as_output(node: Node, items: Items) -> Output:
    rows, offsets = parts_of(items)
    return Output(ids=rows, offsets=offsets) if node.holds == "ids" else Output(rows, offsets=offsets)


def loop_inputs(node: Node, inputs: Sequence[Output], counts: Sequence[int]) -> list[list[Any]]:
    """Split into sequences, fixed values, first states, and the declared Outputs."""
    pairs = iter(zip(node.inputs, inputs, strict=True))
    return [*([as_items(*next(pairs)) for _ in range(count)] for count in counts), [x for _, x in pairs]]


def run_step(run: Run, loop: Node, given: Sequence[Items], more: dict[Node, Output]) -> list[Items]:
    known = {node: as_output(node, items) for node, items in zip(loop.arguments, given, strict=True)}
    known = run.evaluate(run.once(loop, lambda: graph.in_order(loop.results)), known | more)
    return [as_items(node, known[node]) for node in loop.results]
