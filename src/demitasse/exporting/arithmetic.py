"""Rules for elementwise ops, and the activations that are made of them."""

import math
from typing import Any

import numpy as np

from demitasse.core.graph import Value
from demitasse.core.spec import bool_, float32, int32
from demitasse.exporting.table import idiom, number, rule
from demitasse.exporting.writer import Wire, Writer

# fmt: off
_SAME = {
    "negative": "Neg", "abs": "Abs", "sign": "Sign", "floor": "Floor", "ceil": "Ceil", "round": "Round", "sqrt": "Sqrt",
    "exp": "Exp", "log": "Log", "sin": "Sin", "cos": "Cos", "asin": "Asin", "acos": "Acos", "atan": "Atan",
    "erf": "Erf", "tanh": "Tanh", "sigmoid": "Sigmoid", "softplus": "Softplus", "add": "Add", "subtract": "Sub",
    "multiply": "Mul", "divide": "Div", "power": "Pow", "maximum": "Max", "minimum": "Min", "equal": "Equal",
    "greater": "Greater", "greater_equal": "GreaterOrEqual", "logical_not": "Not", "logical_and": "And",
    "logical_or": "Or",
}
# fmt: on


@rule(*_SAME)
def same(w: Writer, op: Any, y: Value, *inputs: Value) -> Wire:
    return w.add(_SAME[op.name], *inputs)


@rule("cast")
def cast(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    return w.cast(x, y.dtype)


@rule("relu")
def relu(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    return w.add("Relu", x) if x.dtype.kind == "f" else w.add("Max", x, np.zeros((), x.dtype))


@rule("log1p")
def log1p(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    return w.add("Log", w.add("Add", x, np.ones((), x.dtype)))


@rule("gate")
def gate(w: Writer, op: Any, y: Value, a: Value, b: Value) -> Wire:
    zero = np.zeros((), y.dtype)
    return w.add("Where", w.add("Greater", a, zero), b, zero)


@rule("floor_divide")
def floor_divide(w: Writer, op: Any, y: Value, a: Value, b: Value) -> Wire:
    if y.dtype.kind == "f":
        return w.add("Floor", w.add("Div", a, b))
    return w.add("Div", w.add("Sub", a, w.add("Mod", a, b)), b)  # Div alone would round towards 0


@rule("remainder")
def remainder(w: Writer, op: Any, y: Value, a: Value, b: Value) -> Wire:
    if y.dtype.kind == "f":  # for floats, Mod has the sign of a
        return w.add("Sub", a, w.add("Mul", floor_divide(w, op, y, a, b), b))
    return w.add("Mod", a, b)


@rule("multiply_add")
def multiply_add(w: Writer, op: Any, y: Value, a: Value, b: Value, c: Value) -> Wire:
    return w.add("Add", w.add("Mul", a, b), c)


@rule("not_equal")
def not_equal(w: Writer, op: Any, y: Value, a: Value, b: Value) -> Wire:
    return w.add("Not", w.add("Equal", a, b))


@rule("isfinite")
def isfinite(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    floats = x if x.dtype.kind == "f" else w.cast(x, float32)
    return w.add("Less", w.add("Abs", floats), np.array(math.inf, x.dtype if x.dtype.kind == "f" else float32))


@rule("where")
def where(w: Writer, op: Any, y: Value, condition: Value, a: Value, b: Value) -> Wire:
    if y.dtype == bool_:  # ONNX Runtime has no kernel for that
        return w.cast(w.add("Where", condition, w.cast(a, int32), w.cast(b, int32)), bool_)
    return w.add("Where", condition, a, b)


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
