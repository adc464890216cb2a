"""BatchNorm, and the Scale and Bias layers that usually follow it."""

from typing import Any

from demitasse import ops
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.registry import register_layer
from demitasse.core.context import record
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import Shape
from demitasse.core.tensor import Tensor
from demitasse.ops.norm import samples_per_channel, scale_channels, standardize
from demitasse.ops.rules import resolve_axis


@register_layer("BatchNorm", tops=1)
def batch_norm(layer: FunctionLayer, x: Tensor) -> Tensor:
    """Its blobs are decaying sums of the means and of the unbiased variances, and the count that divides both."""
    options = layer.layer_param.batch_norm_param
    if not x.ndim:
        raise ShapeError("got a bottom without axes, but needs (batch, channels, ...)")
    rows = x.reshape(x.shape[0], 1) if x.ndim == 1 else x
    means, variances, count = layer.statistic(rows.shape[1:2]), layer.statistic(rows.shape[1:2]), layer.statistic([1])
    if options.use_global_stats if options.HasField("use_global_stats") else not layer.training:
        with record(False):
            share = ops.where(count == 0, 0, 1 / count)
            mean, variance = means * share, variances * share
    else:
        mean, variance = ops.moments(rows)
        kept, samples = options.moving_average_fraction, samples_per_channel(rows)
        with record(False):
            count.assign(kept * count + 1)
            means.assign(kept * means + mean)
            variances.assign(kept * variances + samples / max(samples - 1, 1) * variance)
    return standardize(rows, mean, variance, options.eps).reshape(x.shape)


@register_layer("Scale", tops=1)
def scale(layer: FunctionLayer, x: Tensor, factors: Tensor | None = None) -> Tensor:
    options = layer.layer_param.scale_param
    if factors is None:
        factors = layer.weight(_covered(x, options), options.filler if options.HasField("filler") else 1.0)
    bias = layer.weight(factors.shape, options.bias_filler) if options.bias_term else None
    spread = _spread(factors, x, options.axis)
    if factors.ndim == 1 and x.ndim > 1 and resolve_axis(options.axis, x.ndim, "axis") == 1:
        return scale_channels(x, factors, bias)
    return x * spread if bias is None else x * spread + _spread(bias, x, options.axis)


@register_layer("Bias", tops=1)
def bias(layer: FunctionLayer, x: Tensor, values: Tensor | None = None) -> Tensor:
    options = layer.layer_param.bias_param
    if values is None:
        values = layer.weight(_covered(x, options), options.filler)
    return x + _spread(values, x, options.axis)


def _covered(x: Tensor, options: Any) -> Shape:
    """The sizes of `num_axes` axes from `axis` on. -1 means all that follow."""
    if options.num_axes == 0:
        return ()
    axis = resolve_axis(options.axis, x.ndim, "axis")
    if not -1 <= options.num_axes <= x.ndim - axis:
        raise ArgumentError(f"got `num_axes: {options.num_axes}`, but needs -1 to {x.ndim - axis} for {x.shape}")
    return x.shape[axis:] if options.num_axes == -1 else x.shape[axis : axis + options.num_axes]


def _spread(values: Tensor, x: Tensor, axis: int) -> Tensor:
    """Shape `values` to lie along the axes of `x` from `axis` on."""
    if not values.ndim:
        return values
    axis = resolve_axis(axis, x.ndim, "axis")
    if x.shape[axis : axis + values.ndim] != values.shape:
        raise ShapeError(f"got values of shape {values.shape}, but needs the sizes of {x.shape} from axis {axis} on")
    return values.reshape(*values.shape, *[1] * (x.ndim - axis - values.ndim))
