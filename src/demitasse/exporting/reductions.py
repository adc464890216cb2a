"""Rules for sums, products of matrices, normalisation and softmax."""

from typing import Any

import numpy as np

from demitasse.core.graph import Value
from demitasse.core.spec import Array, float32, int64
from demitasse.exporting.movement import ordered
from demitasse.exporting.table import idiom, matches, number, rule
from demitasse.exporting.writer import Operand, Wire, Writer, integers
from demitasse.ops.loss import CLAMPED_LOSS


def _summed(w: Writer, x: Operand, axes: Any, keep: bool = False) -> Wire:
    return w.add("ReduceSum", x, integers(axes), keepdims=int(keep))


@rule("sum", "mean", "max", "min")
def reduce(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    if not op.axes:
        return w.wire(x)
    if op.kind in ("mean", "max") and x.dtype == float32 and op.axes == tuple(range(2, len(x.shape))):
        kept = w.add("GlobalAveragePool" if op.kind == "mean" else "GlobalMaxPool", x)
    elif op.kind == "sum":
        kept = _summed(w, x, op.axes, keep=True)
    else:
        kept = w.add(f"Reduce{op.kind.title()}", ordered(w, x), axes=op.axes)
        kept = w.cast(kept, y.dtype) if y.dtype.kind == "b" else kept
    return w.reshape(kept, op.kept(x.shape), y.shape)  # which cancels with the reshape of `keepdims`


@rule("product")
def product(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    return w.add("ReduceProd", x, axes=op.axes) if op.axes else w.wire(x)


@rule("channel_sum")
def channel_sum(w: Writer, op: Any, y: Value, *factors: Value) -> Wire:
    terms, shape = w.add("Mul", *factors) if factors[1:] else factors[0], factors[0].shape
    return w.reshape(_summed(w, terms, [0, *range(2, len(shape))]), shape[1:2], y.shape)


@rule("argmax")
def argmax(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    return w.add("ArgMax", ordered(w, x), axis=op.axis, keepdims=0)


@rule("cumsum")
def cumsum(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    return w.add("CumSum", x, integers(op.axis))


@rule("matmul")
def matmul(w: Writer, op: Any, y: Value, a: Value, b: Value, bias: Value | None = None) -> Wire:
    if len(y.shape) > 2 or y.dtype.kind != "f":
        return w.add("MatMul", a, b)
    turned = w.made_by(b, "transpose")
    is_turned = turned is not None and getattr(turned.op, "axes", ()) == (1, 0)
    weight = turned.inputs[0] if turned and is_turned else b
    return w.add("Gemm", a, weight, *[bias] * (bias is not None), transB=int(is_turned))


@idiom(("add", ("matmul:product", "a", "b"), "bias"))
def linear(w: Writer, y: Value, product: Value, a: Value, b: Value, bias: Value) -> Wire | None:
    if len(y.shape) != 2 or y.shape != product.shape or y.dtype.kind != "f" or w.uses[product] > 1:
        return None
    w.node = w.producers[product]
    return matmul(w, None, y, a, b, bias)


def channel_values(values: Value, x: Value) -> Wire | None:
    """As a vector, if it is a constant with one value for each channel of `x`."""
    shape = (1,) * (len(x.shape) - len(values.shape)) + values.shape
    if values.array is None or len(x.shape) < 2 or shape != (1, x.shape[1], *[1] * (len(x.shape) - 2)):
        return None
    return Wire(values.array.reshape(-1), values)


def _like(vector: Wire, fill: float) -> Array:
    return np.full_like(vector.array, fill)


_FACTOR = "divide", "scale", ("sqrt", ("add", "variance", "epsilon"))


@rule("normalize")
def normalize(w: Writer, op: Any, y: Value, x: Value, mean: Value, factor: Value, shift: Value) -> Wire:
    means, factors, shifts = (channel_values(values, x) for values in (mean, factor, shift))
    if not (means and factors and shifts):
        return w.add("Add", w.add("Mul", w.add("Sub", x, mean), factor), shift)
    for pattern in (
        ("reshape", _FACTOR),
        _FACTOR,
    ):  # give the layer's own statistics, for those who read or quantise them
        for found in matches(w, pattern, factor, {}):
            scale, variance, epsilon = found["scale"], found["variance"], number(found["epsilon"])
            if epsilon is not None and variance.shape == x.shape[1:2] and scale.shape in ((), variance.shape):
                scales = scale if scale.shape else _like(means, number(scale) or 0)
                return w.add("BatchNormalization", x, scales, shifts, means, variance, epsilon=epsilon)
    return _affine(w, x, factors, shifts, means)


@idiom(("add", ("multiply:scaled", "x", "scale"), "shift"))
def scale_and_shift(w: Writer, y: Value, scaled: Value, x: Value, scale: Value, shift: Value) -> Wire | None:
    """Runtimes keep their blocked layouts through BatchNormalization, but not through Mul and Add."""
    scales, shifts = channel_values(scale, x), channel_values(shift, x)
    if not (scales and shifts) or y.dtype != float32 or len(y.shape) < 4 or w.uses[scaled] > 1:
        return None
    return _affine(w, x, scales, shifts, _like(scales, 0))


def _affine(w: Writer, x: Value, scales: Wire, shifts: Wire, means: Operand) -> Wire:
    epsilon = 2.0**-17  # some runtimes refuse 0
    return w.add("BatchNormalization", x, scales, shifts, means, _like(scales, 1 - epsilon), epsilon=epsilon)


@rule("moments")
def moments(w: Writer, op: Any, y: Value, x: Value) -> list[Wire]:
    axes = (0, *range(2, len(x.shape)))
    mean = w.add("ReduceMean", x, axes=axes)
    centred = w.add("Sub", x, mean)
    variance = w.add("ReduceMean", w.add("Mul", centred, centred), axes=axes, keepdims=0)
    return [w.reshape(mean, (1, *y.shape, *[1] * (len(x.shape) - 2)), y.shape), variance]


@rule("softmax")
def softmax(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    source, axes = w.untransposed(x, len(x.shape))
    return w.transpose(w.add("Softmax", source, axis=axes[1]), axes)


_SHIFTED = "subtract:shifted", "x", "top"


@idiom(("subtract", _SHIFTED, ("log", ("reshape:kept", ("sum:total", ("exp", "shifted"))))))
def log_softmax(w: Writer, y: Value, x: Value, top: Value, kept: Value, total: Value, shifted: Value) -> Wire | None:
    op: Any = w.producers[total].op
    if len(op.axes) != 1 or x.shape != y.shape or not top.shape == kept.shape == op.kept(x.shape):
        return None
    return w.add("LogSoftmax", x, axis=op.axes[0])


@rule("softmax_loss")
def softmax_loss(w: Writer, op: Any, y: Value, logits: Value, labels: Value) -> Wire:
    classes = np.arange(logits.shape[1], dtype=int64).reshape(-1, *[1] * (len(logits.shape) - 2))
    is_class = w.add("Equal", w.add("Unsqueeze", w.cast(labels, int64), integers([1])), classes)
    logs = w.add("Where", is_class, w.add("LogSoftmax", logits, axis=1), np.zeros((), y.dtype))
    losses = w.add("Neg", _summed(w, logs, [1]))
    return w.add("Min", losses, np.array(CLAMPED_LOSS, y.dtype)) if op.clamp else losses
