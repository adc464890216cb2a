"""Labels and indices, which blobs hold as floats; and scores in the one form that losses and Accuracy work on."""

import math
from typing import Any, NamedTuple

import numpy as np

from demitasse import ops
from demitasse.caffe.catalog.checks import axis_of
from demitasse.caffe.layer import FunctionLayer
from demitasse.core.errors import ShapeError
from demitasse.core.spec import float32, int64
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops.checks import CheckRange
from demitasse.ops.loss import is_label


class Labelled(NamedTuple):
    scores: Tensor  # (outer, classes, inner)
    labels: Tensor  # (outer, 1, inner): whole numbers, and -1 where ignored
    valid: Tensor | None  # like the labels: true where one is not ignored. None if none can be.

    @property
    def classes(self) -> Tensor:
        """Each class's number, to broadcast against the scores."""
        return tensor(np.arange(self.scores.shape[1])[:, None], float32)

    @property
    def is_own(self) -> Tensor:
        """Like the scores: true at each place's own class, unless its label is ignored."""
        return ops.equal(self.classes, self.labels)

    def of_label(self) -> Tensor:
        """Like the labels: the score of each, or 0 if it is ignored."""
        return ops.where(self.is_own, self.scores, 0).sum(1, keepdims=True)


def labelled(layer: FunctionLayer, scores: Tensor, labels: Tensor, axis: int, ignored: int | None = None) -> Labelled:
    """Pair scores, whose classes lie along `axis`, with labels of any shape. A label's fraction is dropped."""
    axis = axis_of(scores, axis)
    outer, classes, inner = math.prod(scores.shape[:axis]), scores.shape[axis], math.prod(scores.shape[axis + 1 :])
    if labels.size != outer * inner:
        problem = f"got labels of shape {labels.shape}, but needs {outer * inner} labels"
        raise ShapeError(f"{problem} for scores of shape {scores.shape} with their classes on axis {axis}")
    labels = ops.stop_gradient(labels).reshape(outer, 1, inner)
    CheckRange(classes, "label", ignored, truncates=True).apply(labels)
    warn_of_fractions(layer, labels)
    whole = ops.floor(ops.relu(labels))  # in floats, for which the kernels are
    if ignored is None:
        return Labelled(scores.reshape(outer, classes, inner), whole, None)
    valid = ~is_label(labels, ignored)
    return Labelled(scores.reshape(outer, classes, inner), ops.where(valid, whole, -1), valid)


def warn_of_fractions(layer: FunctionLayer, labels: Tensor) -> None:
    text = "got the label {value:g}, and drops its fraction. If this is a mask, resize it by the nearest neighbour"
    layer._warn_where(labels > ops.floor(labels), labels, text)


def as_indices(x: Tensor, limit: int) -> Tensor:
    """Integers from 0 to `limit - 1`. They are checked as floats, so that an error shows what the blob holds."""
    CheckRange(limit, "index", truncates=True).apply(x)
    return ops.cast(x, int64)


def ignored_label(options: Any) -> int | None:
    return options.ignore_label if options.HasField("ignore_label") else None
