"""Layers that put scores in order. Of equal scores the higher index wins, and no gradient passes."""

from typing import Any

from demitasse import ops
from demitasse.caffe.catalog.checks import axis_of, positive
from demitasse.caffe.catalog.labels import ignored_label, labelled
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.spec import float32
from demitasse.core.tensor import Tensor


@register_layer("Accuracy", tops=(1, 2), labels=[1])
def accuracy(layer: FunctionLayer, scores: Tensor, labels: Tensor) -> list[Tensor]:
    """The share of labels that are among the top_k scores; and as a second top, that share for each class."""
    options = layer.layer_param.accuracy_param
    places = labelled(layer, ops.stop_gradient(scores), labels, options.axis, ignored_label(options))
    scores, own, is_own = places.scores, places.of_label(), ops.cast(places.is_own, float32)
    # Counting the classes that lose, not those that win, makes a score that is not a number a miss.
    loses = ops.where(places.classes > places.labels, scores < own, scores <= own)
    losers = ops.cast(loses, float32).sum(1, keepdims=True)
    hits = ops.where(losers > scores.shape[1] - _top_k(options, scores.shape[1]), is_own, 0)
    return [hits.sum(axes) / ops.maximum(is_own.sum(axes), 1) for axes in [None, (0, 2)][: layer.top_count]]


@register_layer("ArgMax")
def argmax(layer: FunctionLayer, x: Tensor) -> Tensor:
    """The indices of the top_k scores, of each item or along `axis`.

    out_max_val adds the scores after the indices; with `axis`, it gives them instead.
    """
    options, x = layer.layer_param.argmax_param, ops.stop_gradient(x)
    if options.HasField("axis"):
        axis = axis_of(x, options.axis)
        indices, values = _best(options, ops.moveaxis(x, axis, -1))
        return ops.moveaxis(values if options.out_max_val else indices, -1, axis)
    if not x.ndim:
        raise ShapeError("got a bottom with no axes, but needs (num, ...)")
    indices, values = _best(options, x.flatten(1))
    y = ops.stack([indices, values] if options.out_max_val else [indices], 1)
    return y.reshape(*y.shape, *[1] * (x.ndim - 3))


def _best(options: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and the values along the last axis."""
    count, backwards = _top_k(options, x.shape[-1]), x[..., ::-1]
    if count == 1:
        values, places = x.max(-1, keepdims=True), backwards.argmax(-1)[..., None]
    else:
        values, places = ops.top_k(backwards, count)
    return x.shape[-1] - 1 - ops.cast(places, float32), values


def _top_k(options: Any, scores: int) -> int:
    if (count := positive(options, "top_k")) > scores:
        raise ShapeError(f"got top_k: {count}, but needs at most {scores}, the number of scores to choose from")
    return count
