"""The losses, apart from SoftmaxWithLoss. That of an empty batch is 0."""

import math
import weakref

from demitasse import ops
from demitasse.caffe.catalog.checks import (
    listed_shapes,
)
from demitasse.caffe.catalog.labels import Labelled, ignored_label, labelled
from demitasse.caffe.catalog.loss_divisor import divisor
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.files.blobs import read_blob
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.spec import Array, int64
from demitasse.core.tensor import Tensor
from demitasse.ops.loss import is_label
from demitasse.ops.slopes import with_slope

_LEAST_PROBABILITY = 1e-20  # that a logarithm is taken of
_INFOGAIN_MATRICES: "weakref.WeakKeyDictionary[FunctionLayer, Array]" = weakref.WeakKeyDictionary()


@register_layer("EuclideanLoss", tops=1, loss=True)
def euclidean_loss(layer: FunctionLayer, a: Tensor, b: Tensor) -> Tensor:
    """Half the squared distance, averaged over the batch."""
    items = _batch_size(a, b)
    difference = a - _shaped_like(b, a)
    return (difference * difference).sum() / (2 * items)


@register_layer("ContrastiveLoss", tops=1, loss=True, labels=[2])
def contrastive_loss(layer: FunctionLayer, a: Tensor, b: Tensor, similar: Tensor) -> Tensor:
    """Half of d^2 for a similar pair at the distance d, and of max(margin - d, 0)^2 for another (Hadsell et al., 2006).

    legacy_version takes max(margin - d^2, 0) for the latter.
    """
    options, items = layer.layer_param.contrastive_loss_param, _batch_size(a, b, similar)
    if any(math.prod(x.shape[2:]) != 1 for x in (a, b)) or a.size != b.size or math.prod(similar.shape[1:]) != 1:
        problem = f"got bottoms of shape {listed_shapes([a, b, similar])}"
        raise ShapeError(f"{problem}, but needs (num, features) twice and then (num,)")
    difference = a.flatten(1) - b.flatten(1)
    squared = (difference * difference).sum(1)
    if options.legacy_version:
        too_near = ops.relu(options.margin - squared)
    else:
        distance = ops.sqrt(squared)
        shortfall = ops.relu(options.margin - distance)
        too_near = with_slope(shortfall * shortfall, squared, -shortfall / (distance + 1e-4))  # finite at 0
    return ops.where(ops.abs(similar.flatten()) >= 1, squared, too_near).sum() / (2 * items)


@register_layer("HingeLoss", tops=1, loss=True, labels=[1])
def hinge_loss(layer: FunctionLayer, scores: Tensor, labels: Tensor) -> Tensor:
    """One against all: by how much the label's score is below 1 and each other's above -1, or the squares of that."""
    items, places = _batch_size(scores, labels), _one_label_each(layer, scores, labels)
    violations = ops.relu(1 + ops.where(places.is_own, -places.scores, places.scores))
    squares = layer.layer_param.hinge_loss_param.norm == caffe_pb2.HingeLossParameter.L2
    return (violations * violations if squares else violations).sum() / items


@register_layer("MultinomialLogisticLoss", tops=1, loss=True, labels=[1])
def multinomial_logistic_loss(layer: FunctionLayer, probabilities: Tensor, labels: Tensor) -> Tensor:
    """-log of the label's probability, averaged over the batch."""
    items, own = _batch_size(probabilities, labels), _one_label_each(layer, probabilities, labels).of_label()
    return -ops.log(_at_least(own, _LEAST_PROBABILITY)).sum() / items


@register_layer("SigmoidCrossEntropyLoss", tops=1, loss=True, labels=[1])
def sigmoid_cross_entropy_loss(layer: FunctionLayer, logits: Tensor, targets: Tensor) -> Tensor:
    """-t log(p) - (1 - t) log(1 - p), for p = sigmoid(logit) and a target t from 0 to 1."""
    options, ignored = layer.layer_param.loss_param, ignored_label(layer.layer_param.loss_param)
    _batch_size(logits, targets)
    targets = _shaped_like(targets, logits)
    losses = ops.relu(logits) - logits * targets + ops.softplus(-ops.abs(logits))  # no large terms cancel
    losses = with_slope(losses, logits, ops.sigmoid(logits) - targets)
    valid = None if ignored is None else ~is_label(targets, ignored)
    total = (losses if valid is None else ops.where(valid, losses, 0)).sum()
    outer, inner = logits.shape[0], math.prod(logits.shape[1:])
    return total / divisor(options, caffe_pb2.LossParameter.BATCH_SIZE, outer=outer, inner=inner, valid=valid)


@register_layer("InfogainLoss", tops=(1, 2), loss=True, labels=[1, 2])
def infogain_loss(layer: FunctionLayer, logits: Tensor, labels: Tensor, matrix: Tensor | None = None) -> list[Tensor]:
    """-sum(H[label] * log(softmax(logits))), for a matrix H from a bottom or a file. A second top is the softmax."""
    options, axis = layer.layer_param.loss_param, layer.layer_param.infogain_loss_param.axis
    _batch_size(logits, labels)
    scores, labels, valid = labelled(layer, logits, labels, axis, ignored_label(options))
    outer, classes, inner = scores.shape
    gains = ops.stop_gradient(_infogain_matrix(layer) if matrix is None else matrix)
    if gains.size != classes * classes:
        raise ShapeError(f"got an infogain matrix of shape {gains.shape}, but needs {classes} by {classes} numbers")
    rows = ops.take(gains.reshape(classes, classes), ops.cast(ops.relu(labels[:, 0]), int64))
    terms = ops.moveaxis(rows, 2, 1) * _at_least(ops.log_softmax(scores, 1), math.log(_LEAST_PROBABILITY))
    total = -(terms if valid is None else ops.where(valid, terms, 0)).sum()
    loss = total / divisor(options, caffe_pb2.LossParameter.VALID, outer=outer, inner=inner, valid=valid)
    return [loss] if layer.top_count == 1 else [loss, ops.softmax(ops.stop_gradient(logits), axis)]


def _infogain_matrix(layer: FunctionLayer) -> Array:
    """Each layer reads its file once."""
    if layer not in _INFOGAIN_MATRICES:
        if not (source := layer.layer_param.infogain_loss_param.source):
            raise DefinitionError("got no infogain matrix, but needs a third bottom or a source in infogain_loss_param")
        _INFOGAIN_MATRICES[layer] = read_blob(source).data
    return _INFOGAIN_MATRICES[layer]


def _batch_size(*bottoms: Tensor) -> int:
    """What to divide by for a mean over the batch, which the bottoms must share."""
    if any(not x.ndim or x.shape[0] != bottoms[0].shape[0] for x in bottoms):
        raise ShapeError(f"got bottoms of shape {listed_shapes(bottoms)}, but needs one size on their first axis")
    return max(bottoms[0].shape[0], 1)


def _shaped_like(targets: Tensor, x: Tensor) -> Tensor:
    if targets.size != x.size:
        raise ShapeError(f"got bottoms of shape {listed_shapes([x, targets])}, but needs as many numbers in each")
    return targets.reshape(x.shape)


def _one_label_each(layer: FunctionLayer, scores: Tensor, labels: Tensor) -> Labelled:
    """All of an item's scores are classes, whatever their shape."""
    return labelled(layer, scores.flatten(1), labels, 1)


def _at_least(x: Tensor, least: float) -> Tensor:
    """A clamp that the gradient does not see."""
    return with_slope(ops.maximum(x, least), x, 1)
