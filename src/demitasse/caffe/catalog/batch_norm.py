"""BatchNorm, and the Scale and Bias layers that usually follow it."""

from typing import Any

from demitasse import ops
from demitasse.caffe.catalog.forks.fields import Engine
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import register_layer
from demitasse.core.context import record
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import Shape
from demitasse.core.tensor import Tensor
from demitasse.ops.norm import samples_per_channel, scale_channels, standardize
from demitasse.ops.rules import resolve_axis

_LEAST_CUDNN_EPSILON = 1e-5


@register_layer("BatchNorm", tops=1)
def batch_norm(
    layer: FunctionLayer,
    x: Tensor,
    *,
    scale_bias: bool = False,
    scale_filler: caffe_pb2.FillerParameter | None = None,
    bias_filler: caffe_pb2.FillerParameter | None = None,
    engine: Engine | None = None,
) -> Tensor:
    """Normalises each channel of (N, C, ...). It learns no scale or shift: follow it with a Scale that has `bias_term`.

        y = (x - mean) / sqrt(variance + eps)

    Its blobs are decaying sums of the means and of the unbiased variances, and the count that divides both.
    """
    options = layer.layer_param.batch_norm_param
    if not x.ndim:
        raise ShapeError("got a bottom without axes, but needs (batch, channels, ...)")
    rows = x.reshape(x.shape[0], 1) if x.ndim == 1 else x
    is_stored = options.use_global_stats if options.HasField("use_global_stats") else not layer.training
    if scale_bias or scale_filler or bias_filler:
        return _with_scale_and_bias(layer, rows, is_stored, scale_filler or 1.0, bias_filler or 0.0).reshape(x.shape)
    means, variances, count = layer.statistic(rows.shape[1:2]), layer.statistic(rows.shape[1:2]), layer.statistic([1])
    if is_stored:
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


def _with_scale_and_bias(layer: FunctionLayer, x: Tensor, is_stored: bool, *fillers: Any) -> Tensor:
    """NVIDIA's five blobs: the mean and the variance as plain averages, one that is unused, the scale and the bias."""
    options, shape = layer.layer_param.batch_norm_param, x.shape[1:2]
    means, variances, _ = layer.statistic(shape), layer.statistic(shape), layer.statistic([1], 1.0)
    factors, shifts = (layer.weight(shape, filler) for filler in fillers)
    if is_stored or not layer.training:
        mean, variance = ops.stop_gradient(means.value), ops.stop_gradient(variances.value)
    else:
        (mean, variance), samples = ops.moments(x), samples_per_channel(x)
        with record(False):
            kept = ops.where(variances == 0, 0, options.moving_average_fraction)  # the first batch starts them
            means.assign(kept * means + (1 - kept) * mean)
            variances.assign(kept * variances + (1 - kept) * (samples / max(samples - 1, 1)) * variance)
    return ops.batch_norm(x, mean, variance, factors, shifts, epsilon=max(options.eps, _LEAST_CUDNN_EPSILON))


@register_layer("Scale", tops=1)
def scale(layer: FunctionLayer, x: Tensor, factors: Tensor | None = None) -> Tensor:
    """Multiplies by learnt factors, or the second bottom, along the axes from `axis` on. By default, one for each
    channel.

        y = x * factor + bias
    """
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
    """Adds a learnt bias, or the second bottom, along the axes from `axis` on: by default, one for each channel."""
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
