"""SSD's Normalize, and the two layers that are called BN."""

import enum

from demitasse import ops
from demitasse.caffe.catalog.forks.fields import Engine, given_names
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import register_layer
from demitasse.core.context import record
from demitasse.core.errors import ShapeError
from demitasse.core.tensor import Tensor
from demitasse.ops.norm import scale_channels

_SEGNET_EPSILON = 1e-9


class Mode(enum.Enum):
    LEARN = 0
    INFERENCE = 1


@register_layer("Normalize", param="norm_param", tops=1)
def normalize(
    layer: FunctionLayer,
    x: Tensor,
    *,
    across_spatial: bool = True,
    scale_filler: caffe_pb2.FillerParameter | None = None,
    channel_shared: bool = True,
    eps: float = 1e-10,
) -> Tensor:
    """Gives each item, or each pixel's channels, a learnt length (Liu et al., 2015)."""
    _require_channels(x)
    scale = layer.weight(() if channel_shared else x.shape[1:2], scale_filler or 1.0)
    squares = (x * x).sum(tuple(range(1, x.ndim)) if across_spatial else 1, keepdims=True)
    unit = x / ops.sqrt(squares + eps)
    return unit * scale if channel_shared else scale_channels(unit, scale)


@register_layer("BN", tops=1)
def bn(
    layer: FunctionLayer,
    x: Tensor,
    *,
    scale_filler: caffe_pb2.FillerParameter | None = None,
    shift_filler: caffe_pb2.FillerParameter | None = None,
    bn_mode: Mode | None = None,
    slope_filler: caffe_pb2.FillerParameter | None = None,
    bias_filler: caffe_pb2.FillerParameter | None = None,
    momentum: float | None = None,
    eps: float | None = None,
    frozen: bool | None = None,
    engine: Engine | None = None,
) -> Tensor:
    """Batch norm with a scale and a shift, as two forks have it under one name.

        y = (x - mean) / sqrt(variance + eps) * scale + shift

    SegNet's blobs are the scale and the shift. PSPNet's has a mean and a variance too, and is told by its fields, by
    more than two `param` blocks, or by four saved blobs.
    """
    _require_channels(x)
    segnet = given_names(scale_filler=scale_filler, shift_filler=shift_filler, bn_mode=bn_mode)
    pspnet = given_names(
        slope_filler=slope_filler, bias_filler=bias_filler, momentum=momentum, eps=eps, frozen=frozen, engine=engine
    )
    if segnet and pspnet:
        raise DefinitionError(f"got {segnet[0]} of SegNet's BN and {pspnet[0]} of PSPNet's, but needs those of one")
    shape = (1, x.shape[1], 1, 1)
    scale = layer.weight(shape, scale_filler or slope_filler or 1.0).flatten()
    shift = layer.weight(shape, shift_filler or bias_filler or 0.0).flatten()
    if segnet or not (pspnet or len(layer.blobs) > 2 or len(layer.layer_param.param) > 2):
        if bn_mode is Mode.INFERENCE:
            return scale_channels(x, scale, shift)
        return ops.batch_norm(x, *ops.moments(x), scale, shift, epsilon=_SEGNET_EPSILON)
    stored = layer.statistic(shape), layer.statistic(shape, 1.0 if frozen else 0.0)
    if frozen or not layer.training:
        mean, variance = (ops.stop_gradient(each.value).flatten() for each in stored)
    else:
        (mean, variance), kept = ops.moments(x), 0.9 if momentum is None else momentum
        with record(False):
            for average, new in zip(stored, (mean, variance), strict=True):
                average.assign(kept * average + (1 - kept) * new.reshape(shape))
    return ops.batch_norm(x, mean, variance, scale, shift, epsilon=1e-5 if eps is None else eps)


def _require_channels(x: Tensor) -> None:
    if x.ndim < 2:
        raise ShapeError(f"got a bottom of shape {x.shape}, but needs at least two axes: (num, channels, ...)")
