"""Layers that map each element by itself, apart from those in arithmetic.py."""

from demitasse import ops
from demitasse.caffe.catalog.checks import refuse_in_place
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.spec import float32
from demitasse.core.tensor import Tensor


@register_layer("ReLU")
def relu(layer: FunctionLayer, x: Tensor) -> Tensor:
    """x where x > 0, else negative_slope * x."""
    slope = layer.layer_param.relu_param.negative_slope
    return ops.leaky_relu(x, slope) if slope else ops.relu(x)


@register_layer("PReLU")
def prelu(layer: FunctionLayer, x: Tensor) -> Tensor:
    """A leaky ReLU that learns a slope for each channel, or one for all."""
    options = layer.layer_param.prelu_param
    if x.ndim < 2:
        raise ShapeError(f"got a bottom of shape {x.shape}, but needs at least two axes: (num, channels, ...)")
    filler = options.filler if options.HasField("filler") else 0.25
    if options.channel_shared:
        return ops.leaky_relu(x, layer.weight((), filler))
    return ops.leaky_relu(x, layer.weight(x.shape[1:2], filler).reshape(x.shape[1], *[1] * (x.ndim - 2)))


@register_layer("ELU")
def elu(layer: FunctionLayer, x: Tensor) -> Tensor:
    """x where x > 0, else alpha * (exp(x) - 1)."""
    return ops.elu(x, layer.layer_param.elu_param.alpha)


@register_layer("Sigmoid")
def sigmoid(layer: FunctionLayer, x: Tensor) -> Tensor:
    """1 / (1 + exp(-x))"""
    return ops.sigmoid(x)


@register_layer("TanH")
def tanh(layer: FunctionLayer, x: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return ops.tanh(x)


@register_layer("Swish")
def swish(layer: FunctionLayer, x: Tensor) -> Tensor:
    """x * sigmoid(beta * x)"""
    beta = layer.layer_param.swish_param.beta
    return ops.silu(x) if beta == 1 else x * ops.sigmoid(x * beta)


@register_layer("BNLL")
def bnll(layer: FunctionLayer, x: Tensor) -> Tensor:
    """log(1 + exp(x))"""
    return ops.softplus(x)


@register_layer("AbsVal")
def absolute_value(layer: FunctionLayer, x: Tensor) -> Tensor:
    """|x|"""
    refuse_in_place(layer)
    return ops.abs(x)


@register_layer("Clip")
def clip(layer: FunctionLayer, x: Tensor) -> Tensor:
    """x, kept from min to max."""
    options = layer.layer_param.clip_param
    if missing := [field for field in ("min", "max") if not options.HasField(field)]:
        raise DefinitionError(f"got no {' or '.join(missing)} in clip_param, but needs both min and max")
    if not options.min <= options.max:
        raise DefinitionError(f"got min: {options.min:g} and max: {options.max:g}, but needs min <= max")
    return ops.clip(x, options.min, options.max)


@register_layer("Threshold")
def threshold(layer: FunctionLayer, x: Tensor) -> Tensor:
    """1 where x > threshold, else 0."""
    return ops.cast(x > layer.layer_param.threshold_param.threshold, float32)


@register_layer("Dropout")
def dropout(layer: FunctionLayer, x: Tensor, *, scale_train: bool = True) -> Tensor:
    """In TRAIN, 0 with the chance dropout_ratio, and otherwise x / (1 - dropout_ratio). In TEST, x."""
    ratio = layer.layer_param.dropout_param.dropout_ratio
    if not layer.training:
        return x if scale_train else x * (1 - ratio)
    if not 0 <= ratio < 1:
        raise DefinitionError(f"got dropout_ratio: {ratio:g}, but needs at least 0 and less than 1")
    return ops.dropout(x, ratio, layer.random, rescale=scale_train)
