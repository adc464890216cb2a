"""Costs, which give a value for each row, and the decoding of a CRF."""

from collections.abc import Callable, Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError
from demitasse.core.tensor import Tensor
from demitasse.ops.crf import crf_loss, viterbi
from demitasse.ops.rules import real_number
from demitasse.ops.slopes import with_slope
from demitasse.paddle.v2.attr import Extra, Param
from demitasse.paddle.v2.catalog.draft import Draft, as_list, require_layer, require_size
from demitasse.paddle.v2.evaluation import Run, computes, require_same_rows
from demitasse.paddle.v2.evaluator import classification_error
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output

Evaluators = Callable[..., Any] | Sequence[Callable[..., Any]] | None


def _cost(
    layer: Draft, kind: str, inputs: list[Node], weight: Node | None, coeff: float, extra: Extra | None, **fields: Any
) -> Node:
    if weight is not None:
        inputs = [*inputs, require_size(require_layer(weight), 1)]
    return layer.finish(kind, 1, inputs, extra, options={"coeff": real_number(coeff, "coeff")}, **fields)


def _weighed(costs: Tensor, weight: Output | None, coeff: float) -> Tensor:
    """`coeff` scales the gradient alone, and no gradient reaches the weight."""
    costs = costs[:, None] if weight is None else costs[:, None] * ops.stop_gradient(weight.matrix)
    return costs if coeff == 1 else with_slope(costs, costs, coeff)


def classification_cost(
    input: Node,
    label: Node,
    weight: Node | None = None,
    name: str | None = None,
    evaluator: Evaluators = classification_error,
    layer_attr: Extra | None = None,
    coeff: float = 1.0,
) -> Node:
    """The cross entropy of a layer with a softmax, `-log(input[label])`, and an error metric too.

    It applies no softmax itself, and refuses an input without one. Beside the cost it adds `evaluator`, so events
    report the share of wrong answers in `metrics["classification_error_evaluator"]`. `weight`, a layer of size 1,
    multiplies each row's cost, and `coeff` the gradient alone.
    """
    with Draft(name, "cost") as layer:
        if require_layer(input).activation != "softmax" and not input.options.get("probabilities"):
            raise ArgumentError(f"needs probabilities: give {input.name} act=paddle.activation.Softmax()")
        cost = _cost(layer, "cross_entropy", [input, require_layer(label, "ids")], weight, coeff, layer_attr)
    for add in as_list(evaluator or []):
        add(name=f"{add.__name__}_evaluator", input=input, label=label, weight=weight)
    return cost


def cross_entropy_cost(
    input: Node,
    label: Node,
    name: str | None = None,
    coeff: float = 1.0,
    weight: Node | None = None,
    layer_attr: Extra | None = None,
) -> Node:
    """`-log(input[label])`, for an input of probabilities. Unlike `classification_cost`, it adds no metric.

    `weight`, a layer of size 1, multiplies each row's cost, and `coeff` the gradient alone.
    """
    with Draft(name, "cross_entropy") as layer:
        inputs = [require_layer(input), require_layer(label, "ids")]
        return _cost(layer, "cross_entropy", inputs, weight, coeff, layer_attr)


@computes("cross_entropy", row_wise=True)
def _cross_entropy(
    run: Run, node: Node, x: Output, label: Output, weight: Output | None = None, *, coeff: float
) -> Output:
    if x.logits is not None:  # the same number, without underflow
        costs = ops.softmax_cross_entropy(x.logits, label.indices)
    else:
        ops.check_range(label.indices, node.inputs[0].size, "label")
        costs = -ops.log(ops.take_along_axis(x.matrix, label.indices[:, None], 1)[:, 0])
    return x.holding(_weighed(costs, weight, coeff))


def square_error_cost(
    input: Node,
    label: Node,
    weight: Node | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: Extra | None = None,
) -> Node:
    """The sum over a row of (input - label)^2, with no factor of a half. `weight` and `coeff` are as in the other
    costs.
    """
    with Draft(name, "square_error_cost") as layer:
        require_size(require_layer(label), require_layer(input).size, f" of {input.name}")
        return _cost(layer, "square_error", [input, label], weight, coeff, layer_attr)


@computes("square_error", row_wise=True)
def _square_error(
    run: Run, node: Node, x: Output, label: Output, weight: Output | None = None, *, coeff: float
) -> Output:
    error = x.matrix - ops.stop_gradient(label.matrix)
    return x.holding(_weighed((error * error).sum(1), weight, coeff))


def _crf_parameters(layer: Draft, input: Node, size: int | None, attr: Param | None) -> dict[str, Any]:
    tags = require_size(require_layer(input, sequence=True), input.size if size is None else size).size
    return {"scores": layer.weight("w0", attr, (tags + 2, tags))}


def crf(
    input: Node,
    label: Node,
    size: int | None = None,
    weight: Node | None = None,
    param_attr: Param | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: Extra | None = None,
) -> Node:
    """The negative log-likelihood of each sequence's tags. Its parameter has start, end and transition scores.

    The input has a score for each of `size` tags at each step. The parameter is (size + 2, size): a row for the start,
    one for the end, and then one for each tag to go on from.
    """
    with Draft(name, "crf_layer") as layer:
        fields = {"parameters": _crf_parameters(layer, input, size, param_attr), "level": 0}
        return _cost(layer, "crf", [input, require_layer(label, "ids")], weight, coeff, layer_attr, **fields)


@computes("crf")
def _crf(
    run: Run, node: Node, x: Output, label: Output, weight: Output | None = None, *, coeff: float, scores: Tensor
) -> Output:
    require_same_rows(node.inputs[:2], [x, label])
    costs = crf_loss(x.sequences, label.indices, scores[0], scores[1], scores[2:])
    if weight is not None:
        require_same_rows([node, node.inputs[2]], [Output(costs), weight])
    return Output(_weighed(costs, weight, coeff))


def crf_decoding(
    input: Node,
    size: int,
    label: Node | None = None,
    param_attr: Param | None = None,
    name: str | None = None,
    layer_attr: Extra | None = None,
) -> Node:
    """The likeliest tags, in the field `id`. With `label`, its value is 1 where they are wrong.

    Give its parameter the name of that of `crf`, so that it decodes with what was learnt.
    """
    with Draft(name, "crf_decoding_layer") as layer:
        parameters = _crf_parameters(layer, input, size, param_attr)
        inputs = [input] if label is None else [input, require_layer(label, "ids")]
        return layer.finish("crf_decoding", input.size, inputs, layer_attr, parameters=parameters, holds="ids")


@computes("crf_decoding")
def _crf_decoding(run: Run, node: Node, x: Output, label: Output | None = None, *, scores: Tensor) -> Output:
    tags = viterbi(x.sequences, scores[0], scores[1], scores[2:])
    if label is None:
        return Output(ids=tags, offsets=x.offsets)
    require_same_rows(node.inputs, [x, label])
    return Output((tags != label.indices).astype("float32")[:, None], tags, x.offsets)
