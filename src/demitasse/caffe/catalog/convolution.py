"""Convolution and its kin. The axes before `axis` are all batch, and those after it are spatial."""

import math
from collections.abc import Sequence
from typing import Any

from demitasse import ops
from demitasse.caffe.catalog.checks import (
    axis_of,
    positive,
    require_one_shape,
    require_tops,
)
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.spec import Shape
from demitasse.core.tensor import Tensor
from demitasse.ops.patches import patches
from demitasse.ops.window import Window


@register_layer("Convolution", bottoms=(1, None), tops=(1, None))
def convolution(layer: FunctionLayer, *bottoms: Tensor) -> list[Tensor]:
    """Correlates (N, C, H, W), or any number of spatial axes, with weights of (num_output, C / group, kernel...).

        y[n, o, p] = bias[o] + the sum over c and t of weight[o, c, t] * x[n, c, p * stride + t * dilation - pad]
        a side s becomes (s + 2 * pad - dilation * (kernel - 1) - 1) // stride + 1

    Several bottoms of one shape each get a top, by the same weights.
    """
    return convolved(layer, bottoms, layer.layer_param.convolution_param)


@register_layer("Deconvolution", bottoms=(1, None), tops=(1, None))
def deconvolution(layer: FunctionLayer, *bottoms: Tensor) -> list[Tensor]:
    """The transpose of Convolution, by weights of (channels, num_output / group, kernel...)."""
    return convolved(layer, bottoms, layer.layer_param.convolution_param, transposed=True)


@register_layer("Im2col")
def im2col(layer: FunctionLayer, x: Tensor) -> Tensor:
    """What each of a convolution's windows covers, as channels."""
    options = layer.layer_param.convolution_param
    axis = axis_of(x, options.axis)
    if axis == x.ndim - 1:
        raise ShapeError(f"got axis: {options.axis} for a bottom of shape {x.shape}, but needs an axis after it")
    window = _window(options, x.ndim - axis - 1)
    padding = _fitted_padding(window, x.shape[axis + 1 :])
    y = patches(_batched(x, axis), window.size, stride=window.stride, padding=padding, dilation=window.dilation)
    return y.reshape(*x.shape[:axis], y.shape[1] * y.shape[2], *y.shape[3:])


def convolved(layer: FunctionLayer, bottoms: Sequence[Tensor], options: Any, transposed: bool = False) -> list[Tensor]:
    shape = bottoms[0].shape
    require_tops(layer, len(bottoms), "one for each bottom")
    require_one_shape(bottoms)
    axis = axis_of(bottoms[0], options.axis)
    channels, outputs, groups = shape[axis], positive(options, "num_output"), positive(options, "group")
    if channels % groups or outputs % groups:
        problem = f"got group: {groups}, but needs a divisor of both num_output, {outputs},"
        raise ShapeError(f"{problem} and the {channels} channels of the bottom {shape}")
    window = _window(options, len(shape) - axis - 1)
    padding = window.before if transposed else _fitted_padding(window, shape[axis + 1 :])
    filters = (channels, outputs // groups) if transposed else (outputs, channels // groups)
    weight = layer.weight((*filters, *window.size), options.weight_filler)
    bias = layer.weight((outputs,), options.bias_filler) if options.bias_term else None

    def top(x: Tensor) -> Tensor:
        convolve = ops.conv_transpose if transposed else ops.conv
        y = convolve(
            _batched(x, axis),
            weight,
            bias,
            stride=window.stride,
            padding=padding,
            dilation=window.dilation,
            groups=groups,
        )
        return y.reshape(*shape[:axis], *y.shape[1:])

    return [top(x) for x in bottoms]


def _batched(x: Tensor, axis: int) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), *x.shape[axis:])


def _window(options: Any, axes: int) -> Window:
    size = _per_axis(options, "kernel_size", axes, default=None, least=1)
    stride = _per_axis(options, "stride", axes, default=1, least=1)
    padding = _per_axis(options, "pad", axes, default=0, least=0)
    dilation = _per_axis(options, "dilation", axes, default=1, least=1)
    return Window.of(axes, size, stride, padding, dilation)


def _per_axis(options: Any, field: str, axes: int, default: int | None, least: int) -> Shape:
    """A field that is given once, once for each spatial axis, or as a height and a width."""
    values, stem = tuple(getattr(options, field)), field.removesuffix("_size")
    pair = [] if field == "dilation" else [f"{stem}_h", f"{stem}_w"]
    if given := [name for name in pair if options.HasField(name)]:
        if values:
            raise DefinitionError(f"got both {field} and {given[0]}, but needs {field}, or {' and '.join(pair)}")
        if axes != 2:
            raise ShapeError(f"got {given[0]} for {axes} spatial axes, but it needs 2; repeat {field} instead")
        return tuple(positive(options, name) if least else getattr(options, name) for name in pair)
    if not values and default is not None:
        return (default,) * axes
    if len(values) not in (1, axes):
        found = f"{field} {len(values)} times" if values else f"no {field}"
        raise DefinitionError(f"got {found}, but needs it once, or once for each of the {axes} spatial axes")
    if axes and min(values) < least:
        raise DefinitionError(f"got {field}: {min(values)}, but needs at least {least}")
    return values * axes if len(values) == 1 else values


def _fitted_padding(window: Window, spatial: Shape) -> list[tuple[int, int]]:
    """Caffe's division rounds towards 0, so a kernel may exceed the padded input by less than a stride."""
    padding = []
    for length, extent, stride, pad in zip(spatial, window.extent, window.stride, window.before, strict=True):
        excess = max(extent - length - 2 * pad, 0)
        if excess >= stride:
            problem = f"got a bottom of size {spatial} with a pad of {window.before}"
            raise ShapeError(f"{problem}, but needs room for a kernel that spans {window.extent}")
        padding.append((pad, pad + excess))
    return padding
