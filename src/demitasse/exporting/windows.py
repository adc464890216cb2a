"""Rules for convolution and pooling.

Runtimes disagree about the last window under `ceil_mode`, so its overhang is written as padding.
"""

import functools
import math
from typing import Any

import numpy as np

from demitasse.core.graph import Value
from demitasse.core.spec import Array, Shape, float32, int32
from demitasse.exporting.movement import zeros
from demitasse.exporting.reductions import channel_values
from demitasse.exporting.refusals import NoForm
from demitasse.exporting.table import idiom, number, rule
from demitasse.exporting.writer import Operand, Wire, Writer, integers
from demitasse.ops.window import Window


def _beyond(window: Window, large: Shape, small: Shape) -> list[int]:
    """How far the last window reaches beyond the end of each axis. It is negative if it stops short."""
    axes = zip(large[2:], small[2:], window.stride, window.extent, window.before, strict=True)
    return [(count - 1) * stride + extent - before - size for size, count, stride, extent, before in axes]


def _geometry(window: Window, large: Shape, small: Shape) -> dict[str, Any]:
    after = map(max, window.after, _beyond(window, large, small))
    dilations = {"dilations": window.dilation} if set(window.dilation) != {1} else {}
    return {"kernel_shape": window.size, "strides": window.stride, "pads": (*window.before, *after), **dilations}


@rule("conv", "conv_input_gradient")
def conv(w: Writer, op: Any, y: Value, x: Value, weight: Value, *bias: Operand) -> Wire:
    is_forward = op.name == "conv"
    if not op.window.size:  # ONNX needs a spatial axis
        columns = (w.reshape(part, part.shape, (*part.shape, 1)) for part in (x, weight))
        result = w.add("Conv" if is_forward else "ConvTranspose", *columns, *bias, group=op.groups)
        return w.reshape(result, (*y.shape, 1), y.shape)
    if is_forward:
        return w.add("Conv", x, weight, *bias, group=op.groups, **_geometry(op.window, x.shape, y.shape))
    return _spread(w, op.window, op.groups, y, x, weight, *bias)


def _spread(w: Writer, window: Window, groups: int, y: Value, x: Value, *weights: Operand) -> Wire:
    beyond = _beyond(window, y.shape, x.shape)
    options = {**_geometry(window, y.shape, x.shape), "pads": (*window.before, *(max(n, 0) for n in beyond))}
    if min(beyond) < 0:
        options["output_padding"] = [max(-n, 0) for n in beyond]
    return w.add("ConvTranspose", x, *weights, group=groups, **options)


@idiom(("add", ("conv:raw", "x", "weight"), "bias"), ("add", ("conv_input_gradient:raw", "x", "weight"), "bias"))
def conv_with_bias(w: Writer, y: Value, raw: Value, x: Value, weight: Value, bias: Value) -> Wire | None:
    if not (biases := channel_values(bias, raw)) or w.uses[raw] > 1:
        return None
    w.node = w.producers[raw]
    return conv(w, w.node.op, y, x, weight, biases)


@rule("sum_unpool")
def sum_unpool(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    return _spread(w, op.window, x.shape[1], y, x, np.ones((x.shape[1], 1, *op.window.size), x.dtype))


def _covers(window: Window, x: Value) -> bool:
    return window.size == window.extent == x.shape[2:] and not any(window.before + window.after)


@rule("max_pool")
def max_pool(w: Writer, op: Any, y: Value, x: Value) -> list[Wire]:
    window, has_positions = op.window, w.uses[w.node.outputs[1]] > 0
    if _covers(window, x) and not has_positions:
        return [w.add("GlobalMaxPool", x), Wire()]
    options = _geometry(window, x.shape, y.shape)
    if any(pad >= size for pad, size in zip(options["pads"], window.size * 2, strict=True)):  # only with a dilation
        if not has_positions:
            return [w.add("MaxPool", _padded(w, x, options.pop("pads"), -math.inf), **options), Wire()]
        if any(pad >= size for pad, size in zip(window.before + window.after, window.size * 2, strict=True)):
            raise NoForm
        options.update(pads=window.before + window.after, ceil_mode=1)
    if not has_positions:
        return [w.add("MaxPool", x, **options), Wire()]
    maxima, positions = w.add_many("MaxPool", 2, x, **options)  # ONNX counts through the whole batch
    return [maxima, w.cast(w.add("Mod", positions, integers(math.prod(x.shape[2:]))), int32)]


def _padded(w: Writer, x: Value, pads: Shape, fill: float) -> Wire:
    half = len(pads) // 2
    return w.add("Pad", x, integers([0, 0, *pads[:half], 0, 0, *pads[half:]]), np.array(fill, x.dtype))


@rule("max_unpool")
def max_unpool(w: Writer, op: Any, y: Value, x: Value, positions: Value) -> Wire:
    rows, planes = (*x.shape[:2], math.prod(x.shape[2:])), (*y.shape[:2], math.prod(y.shape[2:]))
    found = w.add("Where", w.add("Less", positions, np.zeros((), positions.dtype)), np.zeros((), x.dtype), x)
    places, values = (w.reshape(part, x.shape, rows) for part in (positions, found))
    result = w.add("ScatterElements", zeros(w, planes, y.dtype), places, values, axis=2, reduction="add")
    return w.reshape(result, planes, y.shape)


@rule("sum_pool")
def sum_pool(w: Writer, op: Any, y: Value, x: Value, shares: Array = 1.0) -> Wire:
    """The sums times `shares`, which is most often an average with or without the padding."""
    window, taps = op.window, math.prod(op.window.size)
    if set(window.dilation) != {1}:
        raise NoForm
    options = _geometry(window, x.shape, y.shape)
    inside = []
    for axis, (length, count) in enumerate(zip(x.shape[2:], y.shape[2:], strict=True)):
        starts = np.arange(count) * window.stride[axis] - window.before[axis]
        inside.append(np.minimum(starts + window.size[axis], length) - np.maximum(starts, 0))
    if np.allclose(shares * functools.reduce(np.multiply.outer, inside), 1, rtol=1e-6):
        return w.add("GlobalAveragePool", x) if _covers(window, x) else w.add("AveragePool", x, **options)
    means = w.add("AveragePool", x, **options, count_include_pad=1)
    return means if np.allclose(shares * taps, 1, rtol=1e-6) else w.add("Mul", means, np.array(shares * taps, y.dtype))


@idiom(("multiply", ("sum_pool:sums", "x"), "shares"))
def average_pool(w: Writer, y: Value, sums: Value, x: Value, shares: Value) -> Wire | None:
    if shares.array is None or y.shape != sums.shape or w.uses[sums] > 1:
        return None
    return sum_pool(w, w.producers[sums].op, y, x, shares.array)


_BASE = "add:base", ("multiply", ("sum_pool:sums", ("multiply", "rows", "rows")), "scale"), "shift"


@idiom(
    ("multiply", "rows", ("divide", 1, ("multiply", ("sqrt:root", _BASE), ("sqrt", "root")))),
    ("multiply", "rows", ("power", _BASE, "exponent")),
)
def response_norm(
    w: Writer, y: Value, rows: Value, sums: Value, scale: Value, shift: Value, exponent: Value | None = None, **_: Value
) -> Wire | None:
    """Across channels, which the engine computes along the rows of a picture with its channels last."""
    pixels = node.inputs[0] if (node := w.made_by(rows, "reshape")) else rows
    window: Window = w.producers[sums].op.window  # type: ignore[attr-defined]
    size, alpha, bias = window.size[-1], number(scale) or 0, number(shift)
    beta = 0.75 if exponent is None else -(number(exponent) or 0)
    if len(pixels.shape) != 4 or pixels.shape[-1] != rows.shape[-1] or y.dtype != float32:
        return None
    if window != Window.of(2, (1, size), 1, "same") or size % 2 == 0 or min(alpha, beta) <= 0 or bias is None:
        return None
    result = w.add("LRN", w.transpose(pixels, (0, 3, 1, 2)), size=size, alpha=alpha * size, beta=beta, bias=bias)
    return w.reshape(w.transpose(result, (0, 2, 3, 1)), pixels.shape, y.shape)


@rule("region_max_pool")
def region_max_pool(w: Writer, op: Any, y: Value, x: Value, regions: Value) -> Wire:
    return w.add("MaxRoiPool", x, regions, pooled_shape=op.size, spatial_scale=float(op.scale))


@rule("patches")
def patches(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    window = op.window
    padded = _padded(w, x, _geometry(window, x.shape, (*y.shape[:2], *y.shape[3:]))["pads"], 0)
    padded, axes = w.add("Unsqueeze", padded, integers([2])), integers(range(3, len(y.shape)))
    parts = []
    for _, (_, *met) in window.taps(y.shape[3:]):
        starts, stops, steps = map(integers, zip(*((part.start, part.stop, part.step) for part in met), strict=True))
        parts.append(w.add("Slice", padded, starts, stops, axes, steps))
    return w.add("Concat", *parts, axis=2)
