"""Evaluators. A call adds one to every topology that holds its inputs, and events then report it in `metrics`."""

from collections.abc import Sequence

import numpy as np

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import Array
from demitasse.ops.rules import real_number, whole_number
from demitasse.paddle.unsupported import refusing
from demitasse.paddle.v2 import tallies as t
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output
from demitasse.paddle.v2.printers import (
    classification_error_printer,
    gradient_printer,
    maxframe_printer,
    maxid_printer,
    seqtext_printer,
    value_printer,
)
from demitasse.train import metrics, scoring, sequence_scoring

__all__ = [
    "auc",
    "chunk",
    "classification_error",
    "classification_error_printer",
    "column_sum",
    "ctc_error",
    "gradient_printer",
    "maxframe_printer",
    "maxid_printer",
    "pnpair",
    "precision_recall",
    "seqtext_printer",
    "sum",
    "value_printer",
]
__getattr__ = refusing(__name__, __all__)

_THRESHOLD = 0.5  # from which a score stands for its class, where a row can have several
_AVERAGED: tuple[str, ...] = "precision", "recall", "F1-score"
_CTC_KEYS = "error", "substitution_error", "deletion_error", "insertion_error", "sequence_error"


def _mean(totals: Array) -> dict[str, float]:
    return {"": scoring.ratio(*totals)}


def _total(rows: Array, weight: Output | None) -> Array:
    return metrics.weighted_total(rows, t.weights(weight, len(rows)))


def _joined(batches: list[tuple[Array, ...]]) -> list[Array]:
    return [np.concatenate(column) for column in zip(*batches, strict=True)]


def classification_error(
    input: Node,
    label: Node,
    name: str | None = None,
    weight: Node | None = None,
    top_k: int | None = None,
    threshold: float | None = None,
) -> None:
    """The share of rows whose label is not among the `top_k` best. `threshold` is for labels that are vectors."""
    inputs = t.layers("classification_error", input=input, label=label, weight=weight)
    with locating("evaluator.classification_error"):
        k = 1 if top_k is None else whole_number(top_k, "top_k", 1)
        limit = _THRESHOLD if threshold is None else real_number(threshold, "threshold")

    def measure(output: Output, given: Output, weight: Output | None = None) -> Array:
        return _total(t.errors(output, given, label.size, k, limit), weight)

    t.add("classification_error", name, inputs, measure, _mean, np.zeros(2))


def sum(input: Node, name: str | None = None, weight: Node | None = None) -> None:
    """The sum of a layer's values, or failing those its ids, over the number of rows."""

    def measure(output: Output, weight: Output | None = None) -> Array:
        return _total(t.values(output) if output.ids is None or output.value is not None else t.ids(output), weight)

    t.add("sum", name, t.layers("sum", input=input, weight=weight), measure, _mean, np.zeros(2))


def column_sum(input: Node, name: str | None = None, weight: Node | None = None) -> None:
    """The sum of a layer's last column, over the number of rows."""

    def measure(output: Output, weight: Output | None = None) -> Array:
        return _total(t.values(output)[:, -1], weight)

    t.add("column_sum", name, t.layers("column_sum", input=input, weight=weight), measure, _mean, np.zeros(2))


def auc(input: Node, label: Node, name: str | None = None, weight: Node | None = None) -> None:
    """The area under the ROC curve of the input's last column. Every label but 0 is positive."""

    def measure(output: Output, label: Output, weight: Output | None = None) -> list[tuple[Array, ...]]:
        scores = t.values(output)[:, -1].copy()
        labels = t.values(label, len(scores)) if label.ids is None else t.ids(label, len(scores))
        if labels.size != scores.size:
            raise ShapeError(f"got a label of size {labels.shape[1]}, but needs ids or size 1")
        return [(scores, labels.reshape(-1).astype(int).astype(bool), t.weights(weight, len(scores)))]

    def report(batches: list[tuple[Array, ...]]) -> dict[str, float]:
        return {"": scoring.area_under_roc(*_joined(batches)) if batches else 0}

    t.add("auc", name, t.layers("auc", input=input, label=label, weight=weight), measure, report, [])


def pnpair(input: Node, label: Node, query_id: Node, weight: Node | None = None, name: str | None = None) -> None:
    """Of the pairs within a query, those that the last column ranks as their labels do, over those it ranks wrongly."""
    inputs = t.layers("pnpair", input=input, label=label, query_id=query_id, weight=weight)

    def measure(output: Output, label: Output, query: Output, weight: Output | None = None) -> list[tuple[Array, ...]]:
        scores = t.values(output)[:, -1].copy()
        rows = len(scores)
        return [(scores, t.ids(label, rows).copy(), t.ids(query, rows).copy(), t.weights(weight, rows))]

    def report(batches: list[tuple[Array, ...]]) -> dict[str, float]:
        right, wrong = scoring.ordered_pairs(*_joined(batches)) if batches else (0, 0)
        return {"": scoring.ratio(right, wrong, empty=right)}

    t.add("pnpair", name, inputs, measure, report, [])


def precision_recall(
    input: Node, label: Node, positive_label: int | None = None, weight: Node | None = None, name: str | None = None
) -> None:
    """NAME.precision, NAME.recal (so spelt) and NAME.F1-score of one class, or without one their averages too."""
    inputs = t.layers("precision_recall", input=input, label=label, weight=weight)
    size = input.size
    with locating("evaluator.precision_recall"):
        positive = -1 if positive_label is None else whole_number(positive_label, "positive_label", -1)
        if positive >= size:
            raise ArgumentError(f"got positive_label={positive}, but {input.name} has {size} classes")

    micro_keys = _AVERAGED[:1]  # with one class to a row, the others equal it

    def measure(output: Output, given: Output, weight: Output | None = None) -> Array:
        nonlocal micro_keys
        scores = t.values(output)
        weights = t.weights(weight, len(scores))
        if given.ids is not None:
            return scoring.class_counts(scores, t.classes(given, scores), weights)
        micro_keys = _AVERAGED
        return scoring.set_counts(*t.masks(scores, given, label.size, _THRESHOLD), weights)

    def report(counts: Array) -> dict[str, float]:
        scores = scoring.precision_recall(counts if positive < 0 else counts[:, positive], empty=1)
        found = dict(zip(("precision", "recal", "F1-score"), scores, strict=True))
        if positive < 0:
            micro = scoring.precision_recall(scoring.pooled(counts), empty=1)
            found |= {f"macro-average-{key}": score for key, score in zip(_AVERAGED, scores, strict=True)}
            found |= {f"micro-average-{key}": score for key, score in zip(micro_keys, micro, strict=False)}
        return found

    t.add("precision_recall", name, inputs, measure, report, np.zeros((3, size)))


def chunk(
    input: Node,
    label: Node,
    chunk_scheme: str,
    num_chunk_types: int,
    name: str | None = None,
    excluded_chunk_types: Sequence[int] | None = None,
) -> None:
    """NAME.precision, NAME.recall and NAME.F1-score of the chunks that the input's ids mark.

    `chunk_scheme` is "plain", "IOB", "IOE" or "IOBES". A tag is `type * the scheme's letters + letter`, and the one
    after all those marks no chunk.
    """
    with locating("evaluator.chunk"):
        types = whole_number(num_chunk_types, "num_chunk_types", 1)
        chunking = sequence_scoring.Chunking(chunk_scheme, types, tuple(excluded_chunk_types or ()))

    def measure(output: Output, label: Output) -> Array:
        labels = t.ids(label)
        return chunking.counts(t.ids(output, len(labels)), labels, t.offsets(label))

    def report(counts: Array) -> dict[str, float]:
        return dict(zip(("precision", "recall", "F1-score"), scoring.precision_recall(counts), strict=True))

    t.add("chunk", name, t.layers("chunk", input=input, label=label), measure, report, np.zeros(3))


def ctc_error(input: Node, label: Node, name: str | None = None) -> None:
    """NAME.error, the edit distance from the best path to the label over the longer one's length, and its parts.

    The last class is the blank.
    """

    def measure(output: Output, label: Output) -> Array:
        paths = [sequence_scoring.best_path(x, input.size - 1) for x in t.sequences(t.values(output), output)]
        return sequence_scoring.transcription_errors(t.sequences(t.ids(label), label), paths)

    def report(totals: Array) -> dict[str, float]:
        return {key: scoring.ratio(total, totals[-1]) for key, total in zip(_CTC_KEYS, totals[:-1], strict=True)}

    t.add("ctc_error", name, t.layers("ctc_error", input=input, label=label), measure, report, np.zeros(6))
