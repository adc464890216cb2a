"""The area under the ROC curve, from histograms of scores."""

from dataclasses import dataclass
from typing import Any

from demitasse.core.errors import ArgumentError
from demitasse.core.spec import Array, Spec, float64, int64
from demitasse.core.tensor import Tensor
from demitasse.ops import elementwise as e
from demitasse.ops.checks import Check
from demitasse.ops.index import scatter_add
from demitasse.ops.reduce import cumsum


@dataclass(frozen=True)
class CheckProbabilities(Check):
    def shape(self, x: Spec) -> list[Spec]:
        return []

    def reference(self, xp: Any, x: Array) -> list[Array]:
        bad = ~((x >= 0) & (x <= 1))
        if bad.any():
            raise ArgumentError(f"got the score {float(x[bad][0]):g}, but needs probabilities, from 0 to 1")
        return []


def score_histograms(scores: Tensor, labels: Tensor, thresholds: int) -> tuple[Tensor, Tensor]:
    """How many positive labels, and how many zeros, have their score in each of `thresholds + 1` bins from 0 to 1."""
    CheckProbabilities().apply(scores)
    bins = e.cast(e.where((scores >= 0) & (scores <= 1), scores, 0) * thresholds, int64)
    positives, negatives = (
        scatter_add(e.cast(kind, int64), bins, thresholds + 1) for kind in (labels > 0, e.equal(labels, 0))
    )
    return positives, negatives


def area_under_roc(positives: Tensor, negatives: Tensor) -> Tensor:
    """The chance that a positive lies in a higher bin than a negative, where a tie counts half. 0 without either."""
    positives, negatives = e.cast(positives, float64), e.cast(negatives, float64)
    beaten = cumsum(negatives, 0) - negatives / 2
    return (positives * beaten).sum() / e.maximum(positives.sum() * negatives.sum(), 1)
