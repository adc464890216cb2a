"""Convolution and its transpose."""

import math
from collections.abc import Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import UNKNOWN
from demitasse.core.tensor import Tensor
from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid.catalog.cautions import Caution, renew_caution
from demitasse.paddle.fluid.catalog.windows import (
    borders,
    channels_first,
    channels_of,
    in_format,
    is_channels_last,
    padding_attributes,
    sizes,
    with_overhang,
)
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.initializer import Initializer, Normal
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, blaming

__all__ = ["conv2d", "conv2d_transpose"]

_UNUSED = "fuse_brelu_threshold"  # unless fuse_brelu is on, which is refused


def window_attributes(
    axes: int, stride: Any, padding: Any, dilation: Any, groups: int | None, data_format: str = "NCHW"
) -> dict[str, Any]:
    """The attributes of any convolution over so many spatial axes, from a layer's arguments."""
    return {
        "strides": sizes(stride, axes, "stride"),
        "dilations": sizes(dilation, axes, "dilation"),
        "groups": 1 if groups is None else whole_number(groups, "groups", 1),
        "data_format": data_format,
        **padding_attributes(padding, axes, data_format),
    }


def filter_shape(first: int, second: int, groups: int, taps: Sequence[int]) -> list[int]:
    """For the numbers of filters and of channels; for a transposed convolution, in the other order."""
    first, second = (whole_number(count, "the number of filters or channels", 1) for count in (first, second))
    if first % groups or second % groups:
        raise ShapeError(f"got groups={groups}, but needs a divisor of the filters and channels, {first} and {second}")
    return [first, second // groups, *taps]


def filter_initializer(channels: int, taps: Sequence[int]) -> Initializer:
    """He's normal distribution. The fan-in counts all channels, even those of other groups."""
    return Normal(0.0, math.sqrt(2 / (channels * math.prod(taps))))


def _convolved(
    helper: LayerHelper, x: Var, shape: list[int], initializer: Initializer | None, attrs: dict[str, Any]
) -> Var:
    renew_caution()
    weight = helper.create_parameter(helper.param_attr, shape, x.dtype, default_initializer=initializer)
    y = helper._apply(helper.layer_type, {"Input": x, "Filter": weight}, **attrs)
    axis = 3 if is_channels_last(attrs["data_format"]) else 1
    return helper.append_activation(helper.append_bias_op(y, axis, axis + 1))


def conv2d(
    input: Var,
    num_filters: int,
    filter_size: Any,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Var:
    """A convolution, with a weight of (filters, channels / groups, height, width) in either format.

        a side s becomes (s + 2 * padding - dilation * (filter_size - 1) - 1) // stride + 1

    `padding` may also be "SAME", "VALID", or (top, bottom, left, right). The weights start normal, with a deviation of
    sqrt(2 / (channels * height * width)). There is no activation unless `act` names one.
    """
    with blaming("conv2d"):
        channels, taps = channels_of(input, data_format, 4), sizes(filter_size, 2, "filter_size")
        attrs = window_attributes(2, stride, padding, dilation, groups, data_format) | {"use_cudnn": use_cudnn}
        shape = filter_shape(num_filters, channels, attrs["groups"], taps)
    kind = "depthwise_conv2d" if channels == groups and not use_cudnn else "conv2d"  # it shows in parameters' names
    helper = LayerHelper(kind, name=name, param_attr=param_attr, bias_attr=bias_attr, act=act)
    return _convolved(helper, input, shape, filter_initializer(channels, taps), attrs)


def conv2d_transpose(
    input: Var,
    num_filters: int,
    output_size: Any = None,
    filter_size: Any = None,
    padding: Any = 0,
    stride: Any = 1,
    dilation: Any = 1,
    groups: int | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Var:
    """The transpose of `conv2d`, with a weight of (channels, filters / groups, height, width).

    `output_size` may add less than one stride to each side. Without a `filter_size`, that follows from it.

        a side s becomes (s - 1) * stride + dilation * (filter_size - 1) + 1 - 2 * padding
    """
    with blaming("conv2d_transpose"):
        channels = channels_of(input, data_format, 4)
        attrs = window_attributes(2, stride, padding, dilation, groups, data_format) | {"use_cudnn": use_cudnn}
        attrs["output_size"] = [] if output_size is None else sizes(output_size, 2, "output_size")
        taps = taps_for_output(input, attrs) if filter_size is None else sizes(filter_size, 2, "filter_size")
        shape = filter_shape(channels, num_filters, attrs["groups"], taps)
    kind = "depthwise_conv2d_transpose" if channels == groups == num_filters and not use_cudnn else "conv2d_transpose"
    helper = LayerHelper(kind, name=name, param_attr=param_attr, bias_attr=bias_attr, act=act)
    return _convolved(helper, input, shape, None, attrs)


def taps_for_output(x: Var, attrs: dict[str, Any]) -> list[int]:
    """The filter's size with which a transposed convolution comes nearest to its `output_size`."""
    sides = x.shape[1:-1] if is_channels_last(attrs["data_format"]) else x.shape[2:]
    if not attrs["output_size"] or min(sides) < 0:
        raise ArgumentError("needs a filter_size, or an output_size and an input of known height and width")
    ends = borders(sides, (), (), attrs["paddings"], "EXPLICIT")
    axes = zip(attrs["output_size"], sides, attrs["strides"], attrs["dilations"], ends, strict=True)
    taps = [(out - (n - 1) * stride + sum(pair) - 1) // gap + 1 for out, n, stride, gap, pair in axes]
    if min(taps) < 1:
        raise ShapeError(f"got output_size={attrs['output_size']}, too small for the input {tuple(x.shape)}")
    return taps


def _window(
    x: Tensor, weight: Tensor, strides: Sequence[int], paddings: Sequence[int], dilations: Sequence[int], algorithm: str
) -> dict[str, Any]:
    if algorithm == "SAME" and max(dilations) > 1:
        Caution().give(f'padding="SAME" turns off the dilation {list(dilations)}, as in 1.8; pad by numbers to keep it')
        dilations = [1] * len(dilations)
    padding = borders(x.shape[2:], weight.shape[2:], strides, paddings, algorithm)
    return {"stride": strides, "padding": padding, "dilation": dilations}


def _slid(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, window: dict[str, Any]) -> Tensor:
    strides, gaps = (sizes(window[name], x.ndim - 2, name) for name in ("stride", "dilation"))
    extent = [gap * (taps - 1) + 1 for gap, taps in zip(gaps, weight.shape[2:], strict=True)]
    padding = with_overhang(window["padding"], x.shape[2:], extent, strides)
    return ops.conv(x, weight, bias, stride=strides, padding=padding, dilation=gaps, groups=groups)


@lowers("conv2d", "depthwise_conv2d", outputs="Output", ignores=_UNUSED)
def _conv2d(
    Input: Tensor,
    Filter: Tensor,
    Bias: Tensor | None = None,
    *,
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    dilations: Sequence[int] = (1, 1),
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Tensor:
    x = channels_first(Input, data_format, Filter.ndim)
    window = _window(x, Filter, strides, paddings, dilations, padding_algorithm)
    return in_format(_slid(x, Filter, Bias, groups, window), data_format)


@lowers("conv3d", outputs="Output")
def _conv3d(
    Input: Tensor,
    Filter: Tensor,
    *,
    strides: Sequence[int] = (1, 1, 1),
    paddings: Sequence[int] = (0, 0, 0),
    dilations: Sequence[int] = (1, 1, 1),
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCDHW",
) -> Tensor:
    x = channels_first(Input, data_format, 5)
    window = _window(x, Filter, strides, paddings, dilations, padding_algorithm)
    return in_format(_slid(x, Filter, None, groups, window), data_format)


@lowers("conv2d_transpose", "depthwise_conv2d_transpose", outputs="Output")
def _conv2d_transpose(
    Input: Tensor,
    Filter: Tensor,
    Bias: Tensor | None = None,
    *,
    output_size: Sequence[int] = (),
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    dilations: Sequence[int] = (1, 1),
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Tensor:
    x = channels_first(Input, data_format, 4)
    window = _window(x, Filter, strides, paddings, dilations, padding_algorithm)
    if output_size and UNKNOWN in x.shape[2:]:
        return in_format(ops.zeros((x.shape[0], Filter.shape[1] * groups, *output_size), x.dtype), data_format)
    extra = [0, 0]
    if output_size:
        axes = zip(x.shape[2:], Filter.shape[2:], strides, window["dilation"], window["padding"], strict=True)
        least = [(n - 1) * stride + gap * (taps - 1) + 1 - sum(pair) for n, taps, stride, gap, pair in axes]
        extra = [size - low for size, low in zip(sizes(output_size, 2, "output_size"), least, strict=True)]
        if not all(0 <= more < stride for more, stride in zip(extra, strides, strict=True)):
            raise ShapeError(f"got output_size={list(output_size)}, but needs {least}, or less than a stride more")
    return in_format(ops.conv_transpose(x, Filter, Bias, groups=groups, output_padding=extra, **window), data_format)
