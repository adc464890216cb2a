"""What evaluators share: their running totals, and the layers' outputs as the arrays that scores are made from."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.core.context import locating, record
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.spec import Array
from demitasse.core.tape import pull_back
from demitasse.core.tensor import Tensor
from demitasse.core.wording import a_type
from demitasse.paddle.v2 import graph
from demitasse.paddle.v2.output import Output
from demitasse.train import metrics

Measure = Callable[..., Any]  # from a batch's Outputs to something that `+=` joins: counts, or a list of records
Report = Callable[[Any], dict[str, float]]  # the key "" stands for the evaluator's bare name


class GradientEvaluator(graph.Evaluator):
    """Its tally gets the cost's gradient for each input, in training only. Where there is none, it gets Output()."""


def observed(evaluator: graph.Evaluator, known: Mapping[graph.Node, Output], cost: Tensor) -> list[Output]:
    """What an evaluator's tally gets of a batch. Only a cost that was recorded has gradients."""
    outputs = [known[node]._replace(logits=None) for node in evaluator.inputs]
    if not isinstance(evaluator, GradientEvaluator):
        return outputs
    with record(False):
        return [Output(None if y.value is None else pull_back([cost], [1], [y.value])[0]) for y in outputs]


class Tally:
    """An evaluator's state over some batches."""

    def __init__(self, name: str, measure: Measure, report: Report, nothing: Any) -> None:
        self._name, self._measure, self._report, self._total = name, measure, report, copy.copy(nothing)

    def add(self, *outputs: Output) -> None:
        with locating(f"evaluator {self._name}"), record(False):
            self._total += self._measure(*outputs)

    def merge(self, total: Any) -> None:
        """Take in the `_total` of another of its kind."""
        self._total += total

    def metrics(self) -> dict[str, float]:
        found = self._report(self._total)
        return {f"{self._name}.{key}" if key else self._name: float(value) for key, value in found.items()}


def layers(kind: str, **given: Any) -> tuple[graph.Node, ...]:
    """An evaluator's inputs. A `weight` of None is left out."""
    given = {name: layer for name, layer in given.items() if not (name == "weight" and layer is None)}
    for name, layer in given.items():
        if not isinstance(layer, graph.Node):
            raise ArgumentError(f"evaluator.{kind} got {a_type(layer)} as {name}, but needs a layer")
        if name == "weight" and layer.size != 1:
            raise ShapeError(f"evaluator.{kind} got the weight {layer.name} of size {layer.size}, but needs size 1")
    return tuple(given.values())


def add(
    kind: str,
    name: str | None,
    inputs: Sequence[graph.Node],
    measure: Measure,
    report: Report,
    nothing: Any,
    of_gradients: bool = False,
) -> None:
    """Add an evaluator to the graph. `nothing` is its total before any batch."""
    full_name = graph.named(name, f"{kind}_evaluator")
    evaluator = GradientEvaluator if of_gradients else graph.Evaluator
    graph.add_evaluator(evaluator(full_name, tuple(inputs), lambda: Tally(full_name, measure, report, nothing)))


def values(output: Output, rows: int | None = None) -> Array:
    if output.value is None:
        raise DTypeError("got a layer of ids or of sparse vectors, but needs dense values there")
    return _with_rows(np.asarray(output.matrix), rows)


def ids(output: Output, rows: int | None = None) -> Array:
    if output.ids is None:
        raise DTypeError("got a layer of values, but needs ids there, as integer_value data and max_id give")
    return _with_rows(np.asarray(output.ids), rows)


def classes(label: Output, scores: Array) -> Array:
    labels = ids(label, len(scores))
    ops.check_range(labels, scores.shape[1], "label")
    return labels


def weights(weight: Output | None, rows: int) -> Array:
    return np.ones(rows) if weight is None else values(weight, rows)[:, 0].astype(np.float64)


def offsets(output: Output) -> Array:
    """Where each sample's rows start."""
    if not output.offsets:
        raise ShapeError("got a layer that is no sequence, but needs sequences")
    return output.starts


def sequences(rows: Array, output: Output) -> list[Array]:
    return np.split(rows, offsets(output)[1:-1])


def masks(scores: Array, label: Output, size: int, threshold: float) -> tuple[Array, Array]:
    """Which classes are predicted, and which are labelled, where the label is a vector of `size`."""
    if size != scores.shape[1]:
        raise ShapeError(f"got a label of size {size}, but needs ids or the input's size, {scores.shape[1]}")
    if label.columns is None:
        return scores > threshold, values(label, len(scores)) > threshold
    labelled, lengths = np.zeros(scores.shape, bool), _with_rows(label.columns.lengths, len(scores))
    labelled[np.repeat(np.arange(len(scores)), lengths), np.asarray(label.columns.rows)] = True
    return scores >= threshold, labelled


def errors(output: Output, label: Output, size: int, top_k: int, threshold: float) -> Array:
    """Each row's error. Against a dense label that counts the wrong classes; against a sparse one, their share."""
    scores = values(output)
    if label.ids is not None:
        return metrics.misses(scores, classes(label, scores), top_k)
    if top_k != 1:
        raise ArgumentError(f"got top_k={top_k}, but that needs labels that are ids")
    return metrics.set_mistakes(*masks(scores, label, size, threshold), as_share=label.value is None)


def _with_rows(array: Array, rows: int | None) -> Array:
    if rows not in (None, len(array)):
        raise ShapeError(f"got inputs of {rows} and of {len(array)} rows, but needs as many in each")
    return array
