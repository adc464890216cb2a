"""Convolution and pooling."""

import math
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.tensor import Tensor
from demitasse.ops.covering_pool import pool_every_window, window_count
from demitasse.ops.rules import whole_number
from demitasse.paddle.v2 import pooling
from demitasse.paddle.v2.attr import Extra, Param
from demitasse.paddle.v2.catalog.draft import Act, Bias, Draft, activation_name
from demitasse.paddle.v2.catalog.frames import Pair, frame_of, picture, y_and_x
from demitasse.paddle.v2.evaluation import Run, computes
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output


def _output_frame(channels: int, sides: list[int], frame: list[int], window: list[int]) -> dict[str, Any]:
    if min(sides) < 1:
        raise ShapeError(
            f"got pictures of {frame[1]} x {frame[2]}, too small for a window of {window[0]} x {window[1]}"
        )
    return {"num_filters": channels, "height": sides[0], "width": sides[1]}


def img_conv(
    input: Node,
    filter_size: Pair,
    num_filters: int,
    name: str | None = None,
    num_channels: int | None = None,
    act: Act = None,
    groups: int = 1,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    bias_attr: Bias = None,
    param_attr: Param | None = None,
    shared_biases: bool = True,
    layer_attr: Extra | None = None,
    filter_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    dilation_y: int | None = None,
    trans: bool = False,
    layer_type: str | None = None,
) -> Node:
    """A convolution, or with `trans` its transpose. The default activation is ReLU. `layer_type` has no effect.

        a side s becomes (s + 2 * padding - dilation * (filter_size - 1) - 1) // stride + 1
        with trans:      (s - 1) * stride + dilation * (filter_size - 1) + 1 - 2 * padding

    A data layer without a height and a width needs `num_channels`, and is then taken to be square. The `*_y` arguments
    are for the height, and by default those for the width. The weights start normal, with a deviation of sqrt(2 /
    (filter_size^2 * channels)). Without `shared_biases`, each pixel has biases of its own.
    """
    with Draft(name, "conv") as layer:
        channels, *sides = frame = frame_of(input, num_channels)
        filters, groups = whole_number(num_filters, "num_filters", 1), whole_number(groups, "groups", 1)
        if channels % groups or filters % groups:
            raise ShapeError(f"got groups={groups}, but needs a divisor of {channels} channels and {filters} filters")
        window = y_and_x(filter_size, filter_size_y, "filter_size")
        steps, gaps = y_and_x(stride, stride_y, "stride"), y_and_x(dilation, dilation_y, "dilation")
        borders = y_and_x(padding, padding_y, "padding", 0)
        extents = [gap * (taps - 1) + 1 for taps, gap in zip(window, gaps, strict=True)]
        axes = zip(sides, extents, steps, borders, strict=True)
        sides = [(n - 1) * s + k - 2 * p if trans else (n + 2 * p - k) // s + 1 for n, k, s, p in axes]
        fields = _output_frame(filters, sides, frame, extents)
        size = filters * math.prod(sides)

        shape = (channels, filters // groups, *window) if trans else (filters, channels // groups, *window)
        weight = layer.weight("w0", param_attr, (), shape, std=math.sqrt(2 / (window[1] ** 2 * channels)))
        biases = filters if shared_biases else size
        fields["parameters"] = {"weight": weight, **layer.bias(bias_attr, biases, default=True, dims=(biases, 1))}
        fields["options"] = {"frame": frame, "stride": steps, "padding": borders, "dilation": gaps, "groups": groups}
        kind = "convt" if trans else "conv"
        return layer.finish(kind, size, [input], layer_attr, activation=activation_name(act, "relu"), **fields)


@computes("conv", "convt", row_wise=True)
def _conv(
    run: Run, node: Node, x: Output, frame: list[int], weight: Tensor, bias: Tensor | None = None, **window: Any
) -> Output:
    convolve = ops.conv if node.kind == "conv" else ops.conv_transpose
    if bias is None or bias.size == node.num_filters:
        return x.holding(convolve(picture(x, frame), weight, bias, **window))
    y = convolve(picture(x, frame), weight, **window)
    return x.holding(y + bias.reshape(y.shape[1:]))


def img_pool(
    input: Node,
    pool_size: int,
    name: str | None = None,
    num_channels: int | None = None,
    pool_type: pooling.BasePool | None = None,
    stride: int = 1,
    padding: int = 0,
    layer_attr: Extra | None = None,
    pool_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    ceil_mode: bool = True,
    exclude_mode: bool | None = None,
) -> Node:
    """The maximum or the mean of each window. Sizes round up, and the default stride is 1.

    A mean leaves out what lies beyond the picture, unless `exclude_mode` is False.

        a side s becomes ceil((s + 2 * padding - pool_size) / stride) + 1, rounded down without ceil_mode
    """
    with Draft(name, "pool") as layer:
        if not (pool_type is None or isinstance(pool_type, pooling.Max | pooling.Avg)):
            raise DTypeError(f"got pool_type={pool_type!r}, but needs paddle.pooling.Max() or paddle.pooling.Avg()")
        frame = frame_of(input, num_channels)
        window = {
            "size": y_and_x(pool_size, pool_size_y, "pool_size"),
            "stride": y_and_x(stride, stride_y, "stride"),
            "padding": y_and_x(padding, padding_y, "padding", 0),
        }
        axes = list(zip(frame[1:], *window.values(), strict=True))
        if any(p >= k for _, k, _, p in axes):
            raise ArgumentError(f"got the padding {window['padding']}, but needs less than the size {window['size']}")
        sides = [window_count(n, k, s, 2 * p, ceil_mode) for n, k, s, p in axes]
        fields = _output_frame(frame[0], sides, frame, window["size"])
        options = {
            "frame": frame,
            **window,
            "ceil_mode": bool(ceil_mode),
            "average": isinstance(pool_type, pooling.Avg),
        }
        options["count_padding"] = not (exclude_mode is None or exclude_mode)
        return layer.finish("pool", frame[0] * math.prod(sides), [input], layer_attr, options=options, **fields)


@computes("pool", row_wise=True)
def _pool(
    run: Run,
    node: Node,
    x: Output,
    frame: list[int],
    size: list[int],
    stride: list[int],
    padding: list[int],
    ceil_mode: bool,
    average: bool,
    count_padding: bool,
) -> Output:
    rule = {"round_up": ceil_mode, "average": average, "count_padding": count_padding}
    return x.holding(pool_every_window(picture(x, frame), size, stride, [(p, p) for p in padding], **rule))
