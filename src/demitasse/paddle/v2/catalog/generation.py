"""`beam_search`, which runs a step function on its own words."""

from collections.abc import Callable, Sequence
from typing import Any

from demitasse.core.errors import ArgumentError, RangeError
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops import beam_search as engine
from demitasse.ops.rules import whole_number
from demitasse.ops.stepping import Items
from demitasse.paddle.unsupported import NotSupportedError
from demitasse.paddle.v2 import graph
from demitasse.paddle.v2.attr import Param
from demitasse.paddle.v2.catalog.combining import embedding
from demitasse.paddle.v2.catalog.draft import Draft, as_list, require_layer, require_size
from demitasse.paddle.v2.catalog.groups import StaticInput
from demitasse.paddle.v2.catalog.steps import StepGraph, loop_inputs, run_step, samples_in, stand_in
from demitasse.paddle.v2.evaluation import Run, computes
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output


class GeneratedInput:
    """Stands for the embedding of the previous word, in the table `embedding_name` of `size` words."""

    def __init__(self, size: int, embedding_name: str, embedding_size: int) -> None:
        self.size, self.embedding_name, self.embedding_size = size, embedding_name, embedding_size


def beam_search(
    step: Callable[..., Any],
    input: Sequence[Any],
    bos_id: int,
    eos_id: int,
    beam_size: int,
    max_length: int = 500,
    name: str | None = None,
    num_results_per_sample: int | None = None,
) -> Node:
    """The likeliest sentences, where `step` gives the probabilities of the next word.

    The field `prob` has each sample's scores, best first. The field `id` has for each result its length, its words and
    -1; with one result for each sample, only the words. Other inputs than a `GeneratedInput` and `StaticInput`s, such
    as sizes, reach `step` as they are.
    """
    with Draft(name, "beam_search") as layer:
        given = as_list(input)
        generated = [x for x in given if isinstance(x, GeneratedInput)]
        static = [x for x in given if isinstance(x, StaticInput)]
        if len(generated) != 1 or not static or any(isinstance(x, Node) for x in given):
            raise ArgumentError("needs as its inputs one GeneratedInput, at least one StaticInput, and no bare layer")
        words, width = whole_number(generated[0].size, "size", 1), whole_number(beam_size, "beam_size", 1)
        results = width if num_results_per_sample is None else whole_number(num_results_per_sample, "num_results", 1)
        options = {"start": whole_number(bos_id, "bos_id"), "end": whole_number(eos_id, "eos_id"), "width": width}
        options |= {"max_length": whole_number(max_length, "max_length", 1), "results": min(results, width)}
        if max(bos_id, eos_id) >= words:
            raise RangeError(f"got bos_id={bos_id} and eos_id={eos_id}, but needs words from 0 to {words - 1}")
    arguments = [stand_in(x.input, x.input.level) if isinstance(x, StaticInput) else x for x in given]
    fixed = {argument: x.input for argument, x in zip(arguments, given, strict=True) if isinstance(x, StaticInput)}

    def call() -> Any:
        table = Param(generated[0].embedding_name)
        previous = Node("previous_word", "__beam_search_predict__", words, holds="ids")
        word = embedding(previous, generated[0].embedding_size, param_attr=table)
        return step(*(word if x is generated[0] else x for x in arguments))

    body = StepGraph(layer.name, call, {}, fixed)
    with layer:
        if len(body.outputs) > 1:
            raise NotSupportedError("a step that returns more than the next word's probabilities is not supported")
        probabilities = require_size(require_layer(body.outputs[0]), words, " of the GeneratedInput")
    node = body.loop("beam_search", [probabilities], [x.input for x in static], options=options, holds="ids")
    return graph.add_layer(node)


@computes("beam_search")
def _search(run: Run, node: Node, *inputs: Output, counts: list[int], results: int, **search: int) -> Output:
    _, fixed, state, declared = loop_inputs(node, inputs, counts)
    previous = [x for x in graph.in_order(node.results) if x.kind == "previous_word"]

    def step(words: Tensor, fixed: list[Items], state: list[Items]) -> tuple[Any, list[Items]]:
        probabilities, *state = run_step(run, node, [*fixed, *state], dict.fromkeys(previous, Output(ids=words)))
        return probabilities, state

    found = [paths[:results] for paths in engine.beam_search(step, samples_in(declared[0]), fixed, state, **search)]
    if results == 1:
        return Output(ids=tensor([word for (path,) in found for word in path.words], "int64"))
    ids = [number for paths in found for path in paths for number in (len(path.words), *path.words, -1)]
    scores = [[path.score for path in paths] + [0.0] * (results - len(paths)) for paths in found]
    return Output(ids=tensor(ids, "int64"), scores=tensor(scores))
