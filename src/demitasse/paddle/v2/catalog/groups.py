"""`recurrent_group` and its memories."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from demitasse.core.context import located
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.ops.rules import whole_number
from demitasse.ops.stepping import Items, step_through
from demitasse.paddle.v2 import graph
from demitasse.paddle.v2.catalog.draft import Act, Bias, Draft, activation_name, as_list, require_layer, require_size
from demitasse.paddle.v2.catalog.steps import Memory, StepGraph, as_output, loop_inputs, run_step, samples_in, stand_in
from demitasse.paddle.v2.evaluation import Run, computes
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output


class StaticInput:
    """A layer that reaches every step whole, still a sequence if it is one. `is_seq` has no effect."""

    def __init__(self, input: Node, is_seq: bool = False, size: int | None = None) -> None:
        with Draft("StaticInput", ""):
            self.input = require_layer(input, "dense", "ids", "sparse")
            require_size(input, input.size if size is None else size)


def SubsequenceInput(input: Node) -> Node:
    """The layer itself: a group always takes a sequence of sequences an inner sequence at a time."""
    return input


def memory(
    name: str | None,
    size: int,
    memory_name: str | None = None,
    is_seq: bool = False,
    boot_layer: Node | None = None,
    boot_bias: Bias = None,
    boot_bias_active_type: Act = None,
    boot_with_const_id: int | None = None,
) -> Memory:
    """Within a step, the previous step's output of the layer called `name`, which may be made later.

    At the first step it is the outer `boot_layer`, a learnt bias, an id, or zeros. `is_seq` has no effect.
    """
    own_name = graph.named(memory_name, "memory")
    with Draft(own_name if name is None else name, "memory") as layer:
        if not layer.group:
            raise ArgumentError("a memory belongs in the step function of a recurrent_group or a beam_search")
        if (boot_layer is not None) + bool(boot_bias) + (boot_with_const_id is not None) > 1:
            raise ArgumentError("needs at most one of boot_layer, boot_bias and boot_with_const_id")
        size = whole_number(size, "size", 1)
        if boot_layer is not None:
            boot = require_size(require_layer(boot_layer, "dense", "ids"), size)
        elif boot_with_const_id is not None:
            options = {"id": whole_number(boot_with_const_id, "boot_with_const_id")}
            boot = layer.part("boot", size, [], holds="ids", options=options)
        else:
            layer.name += "+delay1" * (name is not None)  # as the original names this bias
            bias = layer.bias(boot_bias, size, default=False)
            act = activation_name(boot_bias_active_type, "linear") if bias else "linear"
            boot = layer.part("boot", size, [], parameters=bias, activation=act)
    node = Memory("argument", name or own_name, size, level=boot.level, holds=boot.holds, source=name, boot=boot)
    graph.scope().memories.append(node)
    return node


def recurrent_group(
    step: Callable[..., Any],
    input: Node | StaticInput | Sequence[Any],
    reverse: bool = False,
    name: str | None = None,
    targetInlink: Node | None = None,
) -> Any:
    """Run the layers that `step` makes at each step of the input sequences, and return its results as sequences.

    `step` is called once, with an argument for each input; what is no layer reaches it as it is. `targetInlink` has no
    effect.
    """
    stepwise: dict[Node, Node] = {}
    fixed: dict[Node, Node] = {}
    arguments = []
    with Draft(name, "recurrent_group") as layer:
        for x in as_list(input):
            argument = x
            if isinstance(x, StaticInput):
                argument = stand_in(x.input, x.input.level)
                fixed[argument] = x.input
            elif isinstance(x, Node):
                argument = stand_in(require_layer(x, "dense", "ids", "sparse", sequence=True), x.level - 1)
                stepwise[argument] = x
            arguments.append(argument)
        if not stepwise:
            raise ArgumentError("needs a sequence among its inputs; to generate one, use layer.beam_search")
    declared, options = [*stepwise.values(), *fixed.values()], {"reverse": bool(reverse), "stepped": len(stepwise)}
    body = StepGraph(layer.name, lambda: step(*arguments), stepwise, fixed)
    graph.add_group(layer.name)

    later = body.after_the_loop()
    needed = dict.fromkeys([*body.wanted, *(x for node in later for x in node.inputs)])
    results = [node for node in needed if node not in later and node not in stepwise]
    gathered = {}
    if results:
        loop = body.loop("recurrent_group", results, declared, options=options)
        for index, node in enumerate(results):
            facts = {"index": index, "probabilities": node.activation == "softmax" or node.options.get("probabilities")}
            gathered[node] = stand_in(node, node.level + 1, "gathered", inputs=(loop,), options=facts)
    outer = body.moved_after(later, gathered)
    outputs = [outer[node] for node in body.outputs]
    for evaluator in body.scope.evaluators:
        graph.add_evaluator(replace(evaluator, inputs=tuple(outer[x] for x in evaluator.inputs), group=tuple(outputs)))
    for node in outputs:
        graph.scope().layers.setdefault(node.name, node)  # an outer step's memory may name it
    return outputs[0] if len(outputs) == 1 else outputs


@computes("recurrent_group")
def _group(run: Run, node: Node, *inputs: Output, reverse: bool, stepped: int, counts: list[int]) -> Output:
    sequences, fixed, state, declared = loop_inputs(node, inputs, counts)
    offsets, emitted = declared[0].offsets[0], len(node.results) - len(state)
    for x in declared[:stepped]:
        if not np.array_equal(x.offsets[0], offsets):
            problem = f"got sequences of lengths {np.diff(offsets)} and {np.diff(x.offsets[0])}, but needs equal ones"
            raise located(ShapeError(problem), "recurrent_group")
    for items in (*fixed, *state):
        if len(items) != samples_in(declared[0]):
            raise located(ShapeError(f"got {len(items)} fixed values for {len(offsets) - 1} sequences"), "group")

    def step(current: list[Items], fixed: list[Items], state: list[Items]) -> tuple[list[Items], list[Items]]:
        results = run_step(run, node, [*current, *fixed, *state], {})
        return results[:emitted], results[emitted:]

    outputs = step_through(step, offsets, sequences, fixed, state, reverse=reverse)
    return Output(parts=tuple(map(as_output, node.results, outputs)))


@computes("gathered")
def _gathered(run: Run, node: Node, loop: Output, index: int, probabilities: bool | None) -> Output:
    return loop.parts[index]
