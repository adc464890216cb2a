"""Totals of fetched results, over many batches."""

import copy
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.tensor import tensor
from demitasse.ops.roc import area_under_roc, score_histograms
from demitasse.ops.rules import real_number, whole_number
from demitasse.paddle.unsupported import NotSupportedError, refusing

__all__ = ["Accuracy", "Auc", "ChunkEvaluator", "MetricBase"]
__getattr__ = refusing(__name__, __all__)


class MetricBase:
    """A subclass has `update` and `eval`. Its state is the attributes whose names start with no underscore."""

    def __init__(self, name: str | None) -> None:
        self._name = type(self).__name__ if name is None else str(name)

    def __str__(self) -> str:
        return self._name

    def _state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def reset(self) -> None:
        """Set the state's numbers and arrays to zero, and the rest of it to None."""
        for name, value in self._state().items():
            is_array, is_number = isinstance(value, np.ndarray | np.generic), isinstance(value, int | float)
            setattr(self, name, type(value)() if is_number else np.zeros_like(value) if is_array else None)

    def get_config(self) -> dict[str, Any]:
        """The name, and a copy of the state."""
        return {"name": self._name, "states": copy.deepcopy(self._state())}

    def update(self, *batch: Any, **named: Any) -> None:
        """Count one batch."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `update`")

    def eval(self) -> Any:
        """The result for the batches since the last `reset`."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `eval`")


def _fetched(value: Any, name: str) -> Any:
    if not isinstance(value, int | float | np.ndarray | np.generic):
        raise ArgumentError(f"update got {name}={value!r}, but needs a number, or an array that a run has fetched")
    return value


class Accuracy(MetricBase):
    """The weighted mean of batches' accuracies."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.value: Any = 0.0
        self.weight: Any = 0.0

    def update(self, value: Any, weight: Any) -> None:
        """`weight` is usually the batch's size."""
        with locating("Accuracy"):
            real_number(np.asarray(weight).item() if np.size(_fetched(weight, "weight")) == 1 else weight, "weight", 0)
            self.value, self.weight = self.value + _fetched(value, "value") * weight, self.weight + weight

    def eval(self) -> Any:
        """It raises if there has been no batch."""
        if self.weight == 0:
            raise ArgumentError("Accuracy has counted nothing yet; call update first")
        return self.value / self.weight


class Auc(MetricBase):
    """The area under the ROC curve, with scores rounded down to multiples of 1 / num_thresholds."""

    def __init__(self, name: str | None, curve: str = "ROC", num_thresholds: int = 4095) -> None:
        super().__init__(name)
        with locating("Auc"):
            if curve != "ROC":
                raise NotSupportedError(f"curve={curve!r} is not supported; 1.8 gave the ROC curve's area for it")
            self._num_thresholds = whole_number(num_thresholds, "num_thresholds", 1)
        self.reset()

    def reset(self) -> None:
        """Forget all batches, which 1.8 failed to do."""
        super().reset()
        self._positives = self._negatives = ops.zeros(self._num_thresholds + 1, "int64")

    def update(self, preds: Any, labels: Any) -> None:
        """`preds` has a row of two probabilities for each label, which is 0 or 1."""
        with locating("Auc"):
            scores, truths = tensor(_fetched(preds, "preds"), "float64"), tensor(_fetched(labels, "labels"), "bool")
            if scores.ndim != 2 or scores.shape[1] < 2 or truths.size != scores.shape[0]:
                raise ShapeError(f"got preds {scores.shape} and labels {truths.shape}, but needs [N, 2] and [N, 1]")
        counts = score_histograms(scores[:, 1], truths.astype("int64").reshape(truths.size), self._num_thresholds)
        self._positives, self._negatives = self._positives + counts[0], self._negatives + counts[1]

    def eval(self) -> float:
        """0 until both kinds of label have come."""
        return float(area_under_roc(self._positives, self._negatives))


class ChunkEvaluator(MetricBase):
    """Adds up the counts of `layers.chunk_eval`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.num_infer_chunks: Any = 0
        self.num_label_chunks: Any = 0
        self.num_correct_chunks: Any = 0

    def update(self, num_infer_chunks: Any, num_label_chunks: Any, num_correct_chunks: Any) -> None:
        """Count one batch's chunks."""
        with locating("ChunkEvaluator"):
            self.num_infer_chunks, self.num_label_chunks, self.num_correct_chunks = (
                self.num_infer_chunks + _fetched(num_infer_chunks, "num_infer_chunks"),
                self.num_label_chunks + _fetched(num_label_chunks, "num_label_chunks"),
                self.num_correct_chunks + _fetched(num_correct_chunks, "num_correct_chunks"),
            )

    def eval(self) -> tuple[Any, Any, Any]:
        """Precision, recall and F1. The first two are arrays if the counts were."""
        correct = float(np.asarray(self.num_correct_chunks).item())
        precision, recall = (correct / n if n else 0 for n in (self.num_infer_chunks, self.num_label_chunks))
        return precision, recall, np.asarray(2 * precision * recall / (precision + recall)).item() if correct else 0
