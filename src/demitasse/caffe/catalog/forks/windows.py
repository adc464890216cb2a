"""Convolution and pooling under other names: depthwise, and over the three axes of a video."""

import copy

from demitasse import ops
from demitasse.caffe.catalog.checks import axis_of
from demitasse.caffe.catalog.convolution import convolved
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.spec import Shape
from demitasse.core.tensor import Tensor

_MANY = (1, None)


@register_layer("ConvolutionDepthwise", param="convolution_param", tops=1)
def convolution_depthwise(layer: FunctionLayer, x: Tensor) -> list[Tensor]:
    """One filter for each channel, whatever `group` and `num_output` say."""
    options = copy.copy(layer.layer_param.convolution_param)
    options.group = options.num_output = x.shape[axis_of(x, options.axis)]
    return convolved(layer, [x], options)


@register_layer("DepthwiseConvolution", param="convolution_param", bottoms=_MANY, tops=_MANY)
def depthwise_convolution(layer: FunctionLayer, *bottoms: Tensor) -> list[Tensor]:
    """Convolution, with as many groups as channels unless it says otherwise."""
    options = copy.copy(layer.layer_param.convolution_param)
    if not options.HasField("group"):
        options.group = bottoms[0].shape[axis_of(bottoms[0], options.axis)]
    return convolved(layer, bottoms, options)


@register_layer("NdConvolution", param="convolution_param", bottoms=_MANY, tops=_MANY)
def nd_convolution(
    layer: FunctionLayer,
    *bottoms: Tensor,
    kernel_shape: caffe_pb2.BlobShape,
    stride_shape: caffe_pb2.BlobShape | None = None,
    pad_shape: caffe_pb2.BlobShape | None = None,
) -> list[Tensor]:
    """Convolution, with its window given as shapes."""
    options = copy.copy(layer.layer_param.convolution_param)
    kernel, stride, pad = _window(
        layer.layer_param.convolution_param, bottoms[0], kernel_shape, stride_shape, pad_shape
    )
    options.kernel_size[:], options.stride[:], options.pad[:] = kernel, stride, pad
    return convolved(layer, bottoms, options)


@register_layer("NdPooling", param="pooling_param", tops=1)
def nd_pooling(
    layer: FunctionLayer,
    x: Tensor,
    *,
    kernel_shape: caffe_pb2.BlobShape | None = None,
    stride_shape: caffe_pb2.BlobShape | None = None,
    pad_shape: caffe_pb2.BlobShape | None = None,
    ceil_mode: bool | None = None,
) -> Tensor:
    """MAX or AVE pooling over any number of axes. As in Pooling, sizes round up and an average counts the padding."""
    options = layer.layer_param.pooling_param
    if options.global_pooling:  # the fork demands a kernel_shape even so, and ignores it
        kernel_shape = caffe_pb2.BlobShape(dim=x.shape[2:])
    if kernel_shape is None:
        raise DefinitionError("it needs kernel_shape or global_pooling in its pooling_param")
    kernel, stride, pad = _window(options, x, kernel_shape, stride_shape, pad_shape)
    up = options.round_mode == options.CEIL if ceil_mode is None else ceil_mode
    if options.pool == options.MAX:
        return ops.max_pool(x, kernel, stride=stride, padding=pad, ceil_mode=up)
    if options.pool == options.AVE:
        return ops.avg_pool(x, kernel, stride=stride, padding=pad, ceil_mode=up, count_padding=True)
    raise DefinitionError("got pool: STOCHASTIC, but needs MAX or AVE")


def _window(
    options: caffe_pb2.ConvolutionParameter | caffe_pb2.PoolingParameter, x: Tensor, *shapes: caffe_pb2.BlobShape | None
) -> list[Shape]:
    """The kernel, the stride and the pad."""
    if x.ndim < 3:
        raise ShapeError(f"got a bottom of shape {x.shape}, but needs (num, channels) and at least one more axis")
    for field, _ in options.ListFields():
        if (stem := field.name.partition("_")[0]) in ("kernel", "stride", "pad"):
            raise DefinitionError(f"got {field.name}, but needs `{stem}_shape {{ dim: ... }}` in its place")
    found, axes = [], x.ndim - 2
    for stem, shape, least in zip(("kernel", "stride", "pad"), shapes, (1, 1, 0), strict=True):
        sizes = (least,) * axes if shape is None else tuple(shape.dim)
        if len(sizes) != axes or not all(least <= size < 2**31 for size in sizes):
            needed = f"a size of at least {least} for each of the last {axes} axes of the bottom {x.shape}"
            raise ShapeError(f"got the {stem}_shape {sizes}, but needs {needed}")
        found.append(sizes)
    return found
