"""The loss of nearly every classifier."""

import math

from demitasse import ops
from demitasse.caffe.catalog.labels import warn_of_fractions
from demitasse.caffe.catalog.loss_divisor import divisor
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.tensor import Tensor
from demitasse.ops.loss import CLAMPED_LOSS, is_label, label_losses
from demitasse.ops.rules import resolve_axis

_STUCK = (
    "the loss is stuck at its clamp, {value:g}: every right class has a probability of 0. "
    "Lower `base_lr`, or scale the input to about 1"
)


@register_layer("SoftmaxWithLoss", tops=(1, 2), loss=True, labels=[1])
def softmax_with_loss(layer: FunctionLayer, scores: Tensor, labels: Tensor) -> list[Tensor]:
    """A softmax and the cross entropy in one: the mean of `-log(softmax(scores)[label])`.

    The bottoms are scores of (N, classes, ...) and a label from 0 for each place. A loss stops at 87.3365, where the
    probability is the least float. A second top has the probabilities, and passes no gradient.
    """
    options = layer.layer_param.loss_param
    axis = resolve_axis(layer.layer_param.softmax_param.axis, scores.ndim, "axis")
    outer, classes, inner = math.prod(scores.shape[:axis]), scores.shape[axis], scores.shape[axis + 1 :]
    if labels.size != outer * math.prod(inner):
        problem = f"got scores of shape {scores.shape} and labels of shape {labels.shape}"
        raise ShapeError(f"{problem}, but needs one label for each of the {outer * math.prod(inner)} predictions")
    labels = ops.stop_gradient(labels).reshape(outer, *inner)
    ignored = options.ignore_label if options.HasField("ignore_label") else None
    losses = label_losses(scores.reshape(outer, classes, *inner), labels, ignored, clamp=True)
    warn_of_fractions(layer, labels)
    valid = None if ignored is None else ops.cast(~is_label(labels, ignored), losses.dtype).sum()
    by = divisor(options, caffe_pb2.LossParameter.VALID, outer=outer, inner=math.prod(inner), valid=valid)
    loss = losses.mean() if isinstance(by, int) and by == losses.size else losses.sum() / by
    mean = losses.mean() if valid is None else losses.sum() / valid
    layer._warn_where(mean > CLAMPED_LOSS - 1e-3, mean, _STUCK)
    return [loss] if layer.top_count == 1 else [loss, ops.stop_gradient(ops.softmax(scores, axis))]
