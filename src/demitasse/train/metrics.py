"""A metric takes a batch's output and target as NumPy arrays, and gives its mean over the batch."""

from collections.abc import Callable

import numpy as np

from demitasse.core.errors import ShapeError
from demitasse.core.spec import Array

Metric = Callable[[Array, Array], float]
MANY_CLASSES = 20  # from here on, top-5 accuracy is reported too


def accuracy(scores: Array, labels: Array, k: int = 1) -> float:
    """The share of labels that are among the `k` highest scores along axis 1. In a tie, the lower class ranks first.

    Labels that name no class, such as ignored ones, are left out.
    """
    scores, labels = np.asarray(scores), np.asarray(labels)
    if not classifies(scores, labels):
        raise ShapeError(
            f"accuracy got scores of {scores.shape} and labels of {labels.shape} ({labels.dtype}), "
            "but needs (batch, classes, ...) and integers of (batch, ...)"
        )
    counted = (labels >= 0) & (labels < scores.shape[1])
    scores, labels = np.moveaxis(scores, 1, -1)[counted], labels[counted]
    return float(np.mean(~misses(scores, labels, k))) if labels.size else 0.0


def misses(scores: Array, labels: Array, k: int = 1) -> Array:
    """For each row, whether its label is not among the `k` highest scores. Not-a-number counts against it."""
    own = scores[np.arange(len(labels)), labels]
    if k == 1:  # in one pass, which tells when the classes are a vocabulary
        return (scores.argmax(1) != labels) | np.isnan(own)
    own, labels = own[:, None], labels[:, None]
    ahead = ~(scores <= own) | ((scores == own) & (np.arange(scores.shape[1]) < labels))
    return ahead.sum(1) >= k


def set_mistakes(predicted: Array, labels: Array, as_share: bool) -> Array:
    """For each row of two masks, the number of classes on which they differ, or their share."""
    return np.count_nonzero(predicted != labels, axis=1) / (labels.shape[1] if as_share else 1)


def weighted_total(values: Array, weights: Array) -> Array:
    """The sum of the rows' values, each times its weight, and the sum of the weights."""
    sums = values.sum(tuple(range(1, values.ndim)), np.float64)
    return np.array([np.sum(sums * weights), weights.sum()])


def as_score(name: str, score: Array) -> float:
    array = np.asarray(score)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise ShapeError(f"the {name} of a batch is {array.dtype} of shape {array.shape}, but needs to be one number")
    return float(array.item())


def classifies(scores: Array, labels: Array) -> bool:
    return bool(labels.dtype.kind in "iu" and scores.ndim > 1 and labels.shape == scores.shape[:1] + scores.shape[2:])


def default_metrics(scores: Array, labels: Array) -> dict[str, Metric]:
    if not (isinstance(scores, np.ndarray) and isinstance(labels, np.ndarray) and classifies(scores, labels)):
        return {}
    top5: dict[str, Metric] = {"top5": lambda scores, labels: accuracy(scores, labels, 5)}
    return {"accuracy": accuracy, **(top5 if scores.shape[1] >= MANY_CLASSES else {})}
