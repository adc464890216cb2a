"""Layers that scale each element by those about it, and keep no statistics."""

from demitasse import ops
from demitasse.caffe.catalog.checks import (
    axis_of,
    require_pictures,
)
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.tensor import Tensor
from demitasse.ops.response_norm import response_norm_across_channels, response_norm_within_channels
from demitasse.ops.slopes import with_slope


@register_layer("Softmax")
def softmax(layer: FunctionLayer, x: Tensor) -> Tensor:
    """exp(x) / sum(exp(x)) along an axis."""
    return ops.softmax(x, axis_of(x, layer.layer_param.softmax_param.axis))


@register_layer("LRN")
def local_response_norm(layer: FunctionLayer, x: Tensor) -> Tensor:
    """Local response normalisation. Within a channel, k is always 1.

    x * (k + alpha * the mean of x^2 nearby)^-beta
    """
    options = layer.layer_param.lrn_param
    size = options.local_size
    if size % 2 == 0:
        raise DefinitionError(f"got local_size: {size}, but needs an odd number")
    require_pictures(x)
    if options.norm_region == caffe_pb2.LRNParameter.WITHIN_CHANNEL:
        return response_norm_within_channels(x, size, scale=options.alpha / size**2, shift=1, power=options.beta)
    return response_norm_across_channels(x, size, scale=options.alpha / size, shift=options.k, power=options.beta)


@register_layer("MVN")
def mean_variance_norm(layer: FunctionLayer, x: Tensor) -> Tensor:
    """(x - mean) / (deviation + eps), for each picture or each of its channels. The top has four axes."""
    options = layer.layer_param.mvn_param
    if x.ndim > 4:
        raise ShapeError(f"got a bottom of shape {x.shape}, but needs at most four axes")
    x = x.reshape(*x.shape, *[1] * (4 - x.ndim))
    axes = (1, 2, 3) if options.across_channels else (2, 3)
    centred = x - x.mean(axes, keepdims=True)
    if not options.normalize_variance:
        return centred
    variance = (centred * centred).mean(axes, keepdims=True)
    spread = ops.sqrt(variance) + options.eps
    return centred / with_slope(spread, variance, 0.5 / spread)  # Caffe's gradient has eps in the root's slope too
