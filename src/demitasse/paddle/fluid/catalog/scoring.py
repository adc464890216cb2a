"""How good a classifier's predictions are."""

from typing import Any

from demitasse import ops
from demitasse.core.errors import ShapeError
from demitasse.core.spec import differ, shapes_differ
from demitasse.core.tensor import Tensor
from demitasse.ops.roc import area_under_roc, score_histograms
from demitasse.ops.rules import require_integers, whole_number
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.initializer import Constant
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var
from demitasse.paddle.unsupported import NotSupportedError

__all__ = ["accuracy", "auc"]


def _flat_labels(labels: Tensor, scores: Tensor) -> Tensor:
    require_integers(labels.spec, "a label")
    if scores.ndim != 2 or all(shapes_differ(labels.shape, (scores.shape[0], *one)) for one in ((1,), ())):
        problem = f"got {scores.shape[0]} rows of {scores.ndim} axes and a label of shape {labels.shape}"
        raise ShapeError(f"{problem}, but needs scores of shape [N, classes] and a label of [N, 1]")
    return labels.reshape(scores.shape[0])


def accuracy(input: Var, label: Var, k: int = 1, correct: Var = None, total: Var = None) -> Var:
    """The share of rows whose label is among their `k` best scores. `correct` and `total` are given the counts.

    `input` is (N, classes), and `label` is (N, 1) of int64.
    """
    helper = LayerHelper("accuracy")
    best = LayerHelper("top_k")._apply_all("top_k", {"X": input}, k=k)
    inputs = {"Out": best["Out"][0], "Indices": best["Indices"][0], "Label": label}
    counts = {slot: given for slot, given in (("Correct", correct), ("Total", total)) if given is not None}
    share = helper._apply("accuracy", inputs, counts)
    share.stop_gradient = True
    return share


@lowers("accuracy", outputs="Accuracy Correct Total", lod=None)
def _accuracy(Out: Tensor, Indices: Tensor, Label: Tensor) -> tuple[Any, ...]:
    rows = int(Indices.shape[0])
    hits = ops.equal(Indices, ops.expand_dims(_flat_labels(Label, Indices), 1)).astype("float32").sum().reshape(1)
    return hits / max(rows, 1), lambda: hits.astype("int32"), lambda: ops.full(1, rows, "int32")


def auc(
    input: Var, label: Var, curve: str = "ROC", num_thresholds: int = 4095, topk: int = 1, slide_steps: int = 1
) -> tuple[Var, Var, list[Var]]:
    """The area under the ROC curve of the last column: over all runs, and over the last `slide_steps`.

    The third result lists the four persistable histograms, which can be zeroed. `topk` has no effect, as in 1.8.
    """
    helper = LayerHelper("auc")
    with helper._blamed():
        bins, steps = whole_number(num_thresholds, "num_thresholds", 1) + 1, whole_number(slide_steps, "slide_steps")
    areas, histograms = [], []
    for window in steps, 0:
        shape = [(window + 1) * bins + 1] if window else [1, bins]
        positives, negatives = (helper.create_global_variable(True, dtype="int64", shape=shape) for _ in range(2))
        for histogram in positives, negatives:
            helper.set_variable_initializer(histogram, Constant(0))
            histograms.append(histogram)
        inputs = {"Predict": input, "Label": label, "StatPos": positives, "StatNeg": negatives}
        attrs = {"curve": curve, "num_thresholds": num_thresholds, "slide_steps": window}
        areas.append(helper._apply("auc", inputs, {"StatPosOut": positives, "StatNegOut": negatives}, **attrs))
    return areas[1], areas[0], histograms


@lowers("auc", outputs="AUC StatPosOut StatNegOut", lod=None)
def _auc(
    Predict: Tensor,
    Label: Tensor,
    StatPos: Tensor,
    StatNeg: Tensor,
    *,
    curve: str = "ROC",
    num_thresholds: int = 8191,
    slide_steps: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    if curve != "ROC":
        raise NotSupportedError(f"curve={curve!r} is not supported; 1.8 gave the area under the ROC curve for it")
    labels = _flat_labels(Label, Predict)
    if Predict.shape[1] > 2:
        raise ShapeError(f"got scores of shape {Predict.shape}, but needs those of two classes, or of the second")
    counts = score_histograms(ops.stop_gradient(Predict)[:, -1], labels, num_thresholds)
    positives, negatives = (
        _tallied(old, new, slide_steps) for old, new in zip((StatPos, StatNeg), counts, strict=True)
    )
    return area_under_roc(positives[0], negatives[0]).reshape(1), positives[1], negatives[1]


def _tallied(state: Tensor, counts: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """The total, and the new state. With `steps`, that holds so many histograms, their total, and the runs so far."""
    old, bins = state.reshape(state.size), counts.size
    if state.size < (steps + 1) * bins + bool(steps) or differ(state.size // bins, steps + 1):
        raise ShapeError(f"got a state of shape {state.shape}, which does not fit num_thresholds and slide_steps")
    if not steps:
        total = old[:bins] + counts
        return total, ops.concatenate([total, old[bins:]]).reshape(state.shape)
    oldest = ops.equal(ops.arange(steps), old[-1:] % steps).reshape(steps, 1)
    recent = ops.where(oldest, counts, old[: steps * bins].reshape(steps, bins))
    total = recent.sum(0)
    return total, ops.concatenate([recent.reshape(steps * bins), total, old[-1:] + 1]).reshape(state.shape)
