"""Scores of classifiers and rankings, from counts that can be added up over batches."""

import numpy as np

from demitasse.core.spec import Array


def class_counts(scores: Array, labels: Array, weights: Array) -> Array:
    """(3, classes): the weight of each class's hits, of its predictions and of its labels."""
    predicted, classes = scores.argmax(1), scores.shape[1]
    pairs = (labels, weights * (predicted == labels)), (predicted, weights), (labels, weights)
    return np.array([np.bincount(ids, amounts, classes) for ids, amounts in pairs], np.float64)


def set_counts(predicted: Array, labels: Array, weights: Array) -> Array:
    """`class_counts` for masks of (rows, classes), where a row can be of any number of classes."""
    return np.array([np.einsum("r,rc->c", weights, mask) for mask in (predicted & labels, predicted, labels)])


def ratio(part: float, total: float, empty: float = 0.0) -> float:
    return float(part / total) if total else empty


def f1(precision: float, recall: float) -> float:
    return ratio(2 * precision * recall, precision + recall)


def precision_recall(counts: Array, empty: float = 0.0) -> tuple[float, float, float]:
    """Precision, recall and F1 from hits, predictions and labels. `empty` stands for 0 / 0.

    With several classes, precision and recall are the means over them, and F1 is that of the means.
    """
    hits, *totals = np.reshape(counts, (3, -1))
    precision, recall = (float(np.divide(hits, n, np.full(n.shape, empty, float), where=n != 0).mean()) for n in totals)
    return precision, recall, f1(precision, recall)


def pooled(counts: Array) -> Array:
    """The counts of all classes, as those of one."""
    return counts.sum(1)


def area_under_roc(scores: Array, positive: Array, weights: Array) -> float:
    """The chance that a positive row outscores a negative one, a tie counting half. 0 if either kind is missing."""
    _, levels = np.unique(scores, return_inverse=True)
    positives, negatives = np.bincount(levels, weights * positive), np.bincount(levels, weights * ~positive)
    return ratio(np.sum(positives * (np.cumsum(negatives) - negatives / 2)), positives.sum() * negatives.sum())


def ordered_pairs(scores: Array, labels: Array, groups: Array, weights: Array) -> tuple[float, float]:
    """The weight of the pairs within a group whose scores are in their labels' order, and in the opposite order.

    A pair weighs the mean of its two weights.
    """
    right = wrong = 0.0
    order = np.lexsort((scores, groups))
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        for label in np.unique(labels[rows])[1:]:
            high, low = rows[labels[rows] == label], rows[labels[rows] < label]
            sums = np.concatenate([[0], np.cumsum(weights[low])])
            below = np.searchsorted(scores[low], scores[high], "left")
            until = np.searchsorted(scores[low], scores[high], "right")
            right += np.sum(below * weights[high] + sums[below]) / 2
            wrong += np.sum((len(low) - until) * weights[high] + sums[-1] - sums[until]) / 2
    return float(right), float(wrong)
