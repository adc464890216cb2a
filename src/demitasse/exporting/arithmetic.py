"""Rules for elementwise ops, and the activations that are made of them."""

from typing import Any

import numpy as np

from demitasse.core.graph import Value
from demitasse.core.spec import float32
from demitasse.exporting.formulas import spelt_out
from demitasse.exporting.table import idiom, number, rule
from demitasse.exporting.writer import Wire, Writer
from demitasse.ops.elementwise import TABLE

# The rows that are one operator in ONNX, and several steps in NumPy.
_ACTIVATIONS = {"relu": "Relu", "sigmoid": "Sigmoid", "softplus": "Softplus"}


@rule(*TABLE)
def row(w: Writer, op: Any, y: Value, *inputs: Value) -> Wire:
    if op.name in _ACTIVATIONS and y.dtype.kind == "f":
        return w.add(_ACTIVATIONS[op.name], *inputs)
    return spelt_out(w, op, inputs)


@rule("cast")
def cast(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    return w.cast(x, y.dtype)


@idiom(("where", ("greater", "x", 0), "x", ("multiply", "x", "slope")))
def leaky_relu(w: Writer, y: Value, x: Value, slope: Value) -> Wire | None:
    if y.dtype != float32 or y.shape != x.shape:
        return None
    return w.add("PRelu", x, slope) if number(slope) is None else w.add("LeakyRelu", x, alpha=number(slope))


_POSITIVE = "greater", "x", 0


@idiom(("where", _POSITIVE, "x", ("multiply", "alpha", ("subtract", ("exp", ("where", _POSITIVE, 0, "x")), 1))))
def elu(w: Writer, y: Value, x: Value, alpha: Value) -> Wire | None:
    return None if y.dtype != float32 or number(alpha) is None else w.add("Elu", x, alpha=number(alpha))


@idiom(
    ("where", ("greater", "low", "x"), "low_again", ("where", ("greater", "x", "high"), "high_again", "x")),
    ("where", ("greater_equal", "low", "x"), "low_again", ("where", ("greater_equal", "x", "high"), "high_again", "x")),
    ("minimum", ("maximum", "x", "low"), "high"),
    ("maximum", ("minimum", "x", "high"), "low"),
    ("minimum", ("relu", "x"), "high"),
)
def clip(w: Writer, y: Value, x: Value, high: Value, low: Value | None = None, **again: Value) -> Wire | None:
    least, most = 0 if low is None else number(low), number(high)
    if least is None or most is None or least > most or y.dtype != float32:
        return None
    if again and (number(again["low_again"]), number(again["high_again"])) != (least, most):
        return None
    return w.add("Clip", x, np.array(least, float32), np.array(most, float32))


@idiom(("where", ("greater", "a", "b"), "a", "b"))
def greater_of(w: Writer, y: Value, a: Value, b: Value) -> Wire | None:
    return w.add("Max", a, b) if y.dtype.kind == "f" else None
