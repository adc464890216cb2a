"""An elementwise op in ONNX: its own reference, run on wires in place of arrays.

So a new row in the table of ops exports at once, unless it calls a function that is not known here.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from demitasse.core.graph import Value
from demitasse.core.op import Op
from demitasse.core.spec import DType, bool_, float32, int32
from demitasse.exporting.refusals import NoForm
from demitasse.exporting.writer import Wire, Writer

# From NumPy's and SciPy's names.
# fmt: off
OPERATORS = {
    "negative": "Neg", "absolute": "Abs", "sign": "Sign", "floor": "Floor", "ceil": "Ceil", "rint": "Round",
    "sqrt": "Sqrt", "exp": "Exp", "log": "Log", "erf": "Erf", "isnan": "IsNaN",
    "sin": "Sin", "cos": "Cos", "tan": "Tan", "arcsin": "Asin", "arccos": "Acos", "arctan": "Atan",
    "sinh": "Sinh", "cosh": "Cosh", "tanh": "Tanh", "arcsinh": "Asinh", "arccosh": "Acosh", "arctanh": "Atanh",
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow",
    "maximum": "Max", "minimum": "Min", "equal": "Equal",
    "greater": "Greater", "greater_equal": "GreaterOrEqual", "less": "Less", "less_equal": "LessOrEqual",
    "invert": "Not", "bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor",
}
# fmt: on


def spelt_out(w: Writer, op: Op, inputs: Sequence[Value]) -> Wire:
    result: _Term = op.reference(np, *(_Term(w, w.wire(x), x.dtype) for x in inputs))
    return result.wire


class _Term(NDArrayOperatorsMixin):
    """Stands in for an array. NumPy hands it its operators and functions, and says which types they give."""

    def __init__(self, w: Writer, wire: Wire, dtype: DType) -> None:
        self.w, self.wire, self.dtype = w, wire, dtype

    def astype(self, dtype: Any) -> "_Term":
        dtype = np.dtype(dtype)
        return self if dtype == self.dtype else _Term(self.w, self.w.cast(self.wire, dtype), dtype)

    def through(self, operator: str, *others: "_Term", dtype: DType | None = None) -> "_Term":
        return _Term(self.w, self.w.add(operator, self.wire, *(x.wire for x in others)), dtype or self.dtype)

    def _terms(self, operands: Sequence[Any], dtype: DType) -> list["_Term"]:
        return [
            x.astype(dtype) if isinstance(x, _Term) else _Term(self.w, Wire(np.array(x, dtype)), dtype)
            for x in operands
        ]

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any, **options: Any) -> "_Term":
        name, samples = function.__name__, _samples(operands)
        gives = function(*samples).dtype
        terms = self._terms(operands, np.result_type(*samples) if gives == bool_ else gives)
        if name in COMPOSED:
            return COMPOSED[name](*terms)
        if name not in OPERATORS:
            raise NoForm
        return terms[0].through(OPERATORS[name], *terms[1:], dtype=gives)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> "_Term":
        if function is not np.where:
            raise NoForm
        gives = np.result_type(*_samples(operands[1:]))
        carried = int32 if gives == bool_ else gives  # ONNX Runtime has no kernel for bool
        chosen: _Term = operands[0].through("Where", *self._terms(operands[1:], carried), dtype=carried)
        return chosen.astype(gives)


def _samples(operands: Sequence[Any]) -> list[Any]:
    return [np.empty(0, x.dtype) if isinstance(x, _Term) else x for x in operands]


def _floor_divide(a: Any, b: Any) -> Any:
    return np.floor(a / b) if a.dtype.kind == "f" else (a - a % b).through("Div", b)  # Div alone rounds towards 0


def _remainder(a: Any, b: Any) -> Any:
    return a - a // b * b if a.dtype.kind == "f" else a.through("Mod", b)  # for floats, Mod has the sign of a


# The functions that ONNX has no operator for.
COMPOSED: dict[str, Callable[..., _Term]] = {
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "not_equal": lambda a, b: ~(a == b),
    "isfinite": lambda x: abs(x if x.dtype.kind == "f" else x.astype(float32)) < math.inf,
    "square": lambda x: x * x,
    "log1p": lambda x: np.log(x + 1),
    "expm1": lambda x: np.exp(x) - 1,
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "logaddexp": lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
}
