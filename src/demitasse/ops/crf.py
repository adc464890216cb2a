"""Linear-chain conditional random fields. The ops take (scores, offsets, start, end, transitions), and work in float64.

A path of tags y scores start[y[0]] + sum(scores[t, y[t]]) + sum(transitions[y[t - 1], y[t]]) + end[y[-1]].
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from demitasse.core.context import locating
from demitasse.core.errors import ShapeError
from demitasse.core.op import Gradients, Op
from demitasse.core.spec import Array, Spec, int64, shapes_differ
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops.checks import CheckRange
from demitasse.ops.elementwise import cast
from demitasse.ops.gated import LastGradient, fitting
from demitasse.ops.ragged import Ragged, require_ragged
from demitasse.ops.rules import require_integers


def _spans(offsets: Array) -> Iterator[tuple[int, slice]]:
    """The number and the rows of each sequence that is not empty."""
    pairs = enumerate(itertools.pairwise(offsets.tolist()))
    return ((number, slice(first, stop)) for number, (first, stop) in pairs if first < stop)


def _log_total(xp: Any, x: Array) -> Array:
    """log(sum(exp(x))) down the first axis."""
    top = x.max(0)
    top = xp.where(xp.isfinite(top), top, 0)
    return top + xp.log(xp.exp(x - top).sum(0))


def _shares(xp: Any, x: Array) -> Array:
    """The softmax down the first axis, and 0 where no path leads."""
    total = _log_total(xp, x)
    return xp.exp(x - xp.where(total == -float("inf"), 0, total))


def _forward(xp: Any, scores: Array, start: Array, transitions: Array) -> list[Array]:
    """For each step and tag, the log of the total weight of the paths that end there."""
    totals = [start.astype(xp.float64) + scores[0]]
    for row in scores[1:]:
        totals.append(_log_total(xp, totals[-1][:, None] + transitions) + row)
    return totals


@dataclass(frozen=True)
class CrfLoss(Op):
    """Also takes the labels, which have been checked."""

    def shape(self, scores: Spec, offsets: Spec, *rest: Spec) -> Spec:
        return Spec((offsets.shape[0] - 1,), scores.dtype)

    def reference(self, xp: Any, scores: Array, offsets: Array, *rest: Array) -> Array:
        (start, end, transitions, labels), losses = rest, xp.zeros(len(offsets) - 1, xp.float64)
        for number, rows in _spans(offsets):
            y = labels[rows]
            terms = [start[y[:1]], scores[rows][xp.arange(len(y)), y], transitions[y[:-1], y[1:]], end[y[-1:]]]
            total = _log_total(xp, _forward(xp, scores[rows], start, transitions)[-1] + end)
            losses[number] = total - xp.concatenate(terms).sum(dtype=xp.float64)
        return losses

    def gradient(self, g: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        for_scores, *for_weights = CrfLossGradient().apply(*inputs, g)
        return [for_scores._read, None, *(gradient._read for gradient in for_weights)]


@dataclass(frozen=True)
class CrfLossGradient(LastGradient):
    """Also takes the labels and the losses' gradient. Each gradient is how often paths use a score, less the labels."""

    def shape(self, scores: Spec, offsets: Spec, *rest: Spec) -> list[Spec]:
        return [scores, *rest[:3]]

    def reference(self, xp: Any, scores: Array, offsets: Array, *rest: Array) -> list[Array]:
        start, end, transitions, labels, g = rest
        results = [xp.zeros(x.shape, xp.float64) for x in (scores, start, end, transitions)]
        for_scores, for_start, for_end, for_transitions = results
        for number, rows in _spans(offsets):
            y, totals = labels[rows], _forward(xp, scores[rows], start, transitions)
            used = for_scores[rows]
            used[-1] = g[number] * _shares(xp, totals[-1] + end)
            for t in range(len(y) - 1, 0, -1):
                pairs = _shares(xp, totals[t - 1][:, None] + transitions) * used[t]
                used[t - 1] = pairs.sum(1)
                for_transitions += pairs
            used[xp.arange(len(y)), y] -= g[number]
            xp.add.at(for_transitions, (y[:-1], y[1:]), -g[number])
            for_start += used[0]
            for_end += used[-1]
        return results

    def _cure(self) -> str:
        return ""


@dataclass(frozen=True)
class Viterbi(Op):
    def shape(self, scores: Spec, *rest: Spec) -> Spec:
        return Spec(scores.shape[:1], int64)

    def reference(self, xp: Any, scores: Array, offsets: Array, start: Array, end: Array, transitions: Array) -> Array:
        tags = xp.zeros(len(scores), offsets.dtype)
        for _, rows in _spans(offsets):
            best, origins = start.astype(xp.float64) + scores[rows.start], []
            for row in scores[rows][1:]:
                paths = best[:, None] + transitions
                origins.append(xp.argmax(paths, 0))
                best = paths.max(0) + row
            tags[rows.stop - 1] = xp.argmax(best + end)
            for t in range(rows.stop - 1, rows.start, -1):
                tags[t - 1] = origins.pop()[tags[t]]
        return tags


def _operands(what: str, scores: Ragged, start: TensorLike, end: TensorLike, transitions: TensorLike) -> list[Any]:
    require_ragged(scores, what)
    rows = scores.rows
    with locating(what):
        if rows.ndim != 2 or rows.shape[1] == 0:
            raise ShapeError(f"got scores of shape {rows.shape}, but needs (rows, tags)")
        tags = rows.shape[1]
        edges = fitting(start, (tags,), "start scores", rows), fitting(end, (tags,), "end scores", rows)
        return [rows, scores.offsets[-1], *edges, fitting(transitions, (tags, tags), "transitions", rows)]


def crf_loss(scores: Ragged, labels: TensorLike, start: TensorLike, end: TensorLike, transitions: TensorLike) -> Tensor:
    """The negative log-likelihood of the labels of each innermost sequence, or 0 if it is empty.

    `scores` has a column for each tag, and `labels` an integer for each row. `start` and `end` score the first and the
    last tag, and `transitions[a, b]` scores b after a. A score of minus infinity forbids.
    """
    operands, labels = _operands("crf_loss", scores, start, end, transitions), tensor(labels)
    with locating("crf_loss"):
        require_integers(labels.spec, "labels")
        if shapes_differ(labels.shape, scores.rows.shape[:1]):
            raise ShapeError(f"got labels of shape {labels.shape}, but needs {scores.rows.shape[:1]}")
    CheckRange(scores.rows.shape[1], "label", caller="crf_loss").apply(labels)
    return CrfLoss()(*operands, cast(labels, int64))


def viterbi(scores: Ragged, start: TensorLike, end: TensorLike, transitions: TensorLike) -> Tensor:
    """The tag of each row on its sequence's best path under the scores of `crf_loss`. A tie goes to the lower tag."""
    return Viterbi()(*_operands("viterbi", scores, start, end, transitions))
