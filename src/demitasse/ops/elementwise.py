"""Elementwise ops: a row each, with the reference and then the gradient for each input.

A gradient gets the output's gradient g, the output y and the inputs. Operands broadcast as in NumPy. Of their types
the latest in bool, int32, int64, float32, float64 wins, and a Python number takes the other operand's if it can.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import Parameter, Signature
from typing import Any, Literal

from demitasse.core.context import located
from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.op import Gradients, Op
from demitasse.core.operand import method
from demitasse.core.spec import DTYPES, Array, DType, Spec, as_dtype, bool_, float32, int32, int64
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops.rules import broadcast_shapes
from demitasse.ops.shape import sum_to

# What a row takes and gives: numbers of any type; floats; anything, to give bool; bool; or a condition and any two.
Kind = Literal["number", "float", "compare", "logic", "select"]
Function = Callable[..., Tensor]
_RANKS = {dtype: rank for rank, dtype in enumerate(DTYPES)}


@dataclass(frozen=True, eq=False)
class Elementwise(Op):
    label: str
    kind: Kind
    formula: Callable[..., Array]
    slopes: tuple[Function | None, ...]
    elementwise = True

    @property
    def name(self) -> str:
        return self.label

    def shape(self, *inputs: Spec) -> Spec:
        shape = broadcast_shapes(*(x.shape for x in inputs))
        return Spec(shape, bool_ if self.kind == "compare" else inputs[-1].dtype)

    def reference(self, xp: Any, *inputs: Array) -> Array:
        return self.formula(xp, *inputs)

    def gradient(self, g: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        def through(slope: Function, x: Tensor) -> Tensor:
            return sum_to(slope(g, y, *inputs), x.shape)

        return [slope and partial(through, slope, x) for slope, x in zip(self.slopes, inputs, strict=False)]


@dataclass(frozen=True)
class Cast(Op):
    dtype: DType
    elementwise = True

    def shape(self, x: Spec) -> Spec:
        return Spec(x.shape, self.dtype)

    def reference(self, xp: Any, x: Array) -> Array:
        return x.astype(self.dtype)

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [lambda: cast(g, x.dtype)]


@method
def cast(x: TensorLike, dtype: Any) -> Tensor:
    """Convert to another type. Floats become integers by dropping their fractions."""
    x, dtype = tensor(x), as_dtype(dtype)
    return x if x.dtype == dtype else Cast(dtype)(x)


def promote(*operands: TensorLike, least: DType = bool_) -> list[Tensor]:
    """Return the operands as tensors of their common type."""
    items = [x if type(x) in (bool, int, float) else tensor(x) for x in operands]
    types = [x.dtype if isinstance(x, Tensor) else _least_type(x) for x in items]
    dtype = max([least, *types], key=_RANKS.__getitem__)
    return [
        x if isinstance(x, Tensor) and own == dtype else tensor(x, dtype) for x, own in zip(items, types, strict=True)
    ]


def _least_type(number: float) -> DType:
    if isinstance(number, bool):
        return bool_
    return float32 if isinstance(number, float) else int32 if -(2**31) <= number < 2**31 else int64


TABLE: dict[str, Elementwise] = {}


def _row(name: str, kind: Kind, doc: str, formula: Callable[..., Array], *slopes: Function | None) -> Function:
    op = TABLE[name] = Elementwise(name, kind, formula, slopes)
    arity = formula.__code__.co_argcount - 1

    def function(*operands: TensorLike) -> Tensor:
        if len(operands) != arity:
            raise ArgumentError(f"{name} got {len(operands)} operands, but needs {arity}")
        if kind == "select":
            return op(cast(operands[0], bool_), *promote(*operands[1:]))
        inputs = promote(*operands, least={"float": float32, "number": int32}.get(kind, bool_))
        if kind == "logic" and inputs[0].dtype != bool_:
            raise located(DTypeError(f"got {inputs[0].dtype}, but needs bool"), name)
        return op(*inputs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    operands = [
        Parameter(operand, Parameter.POSITIONAL_ONLY) for operand in formula.__code__.co_varnames[1 : arity + 1]
    ]
    vars(function)["__signature__"] = Signature(operands)
    return method(function)


def _special() -> Any:
    import scipy.special  # late, since it is slow to import

    return scipy.special


def _share(first: Tensor, second: Tensor, g: Tensor) -> Tensor:
    """All of g where `first` is greater, and half of it in a tie."""
    return where(first == second, 0.5 * g, where(first > second, g, 0))


def _base_slope(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return g * b * power(a, where(b == 0, 1, b - 1))  # a^0 is flat, at 0 too


def _exponent_slope(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return g * y * log(where(a == 0, 1, a))


# Rows that gradients name before they are made.
sign: Function
cos: Function
gate: Function
where: Function

# fmt: off
negative = _row("negative", "number", "-x", lambda xp, x: -x, lambda g, y, x: -g)
abs = _row("abs", "number", "|x|, with a slope of 0 at 0.", lambda xp, x: xp.abs(x), lambda g, y, x: g * sign(x))
sign = _row("sign", "number", "-1, 0 or 1.", lambda xp, x: xp.sign(x))
floor = _row("floor", "float", "Round down.", lambda xp, x: xp.floor(x))
ceil = _row("ceil", "float", "Round up.", lambda xp, x: xp.ceil(x))
round = _row("round", "float", "Round to the nearest, and halves to even.", lambda xp, x: xp.rint(x))
sqrt = _row("sqrt", "float", "The square root.", lambda xp, x: xp.sqrt(x), lambda g, y, x: 0.5 * g / y)
exp = _row("exp", "float", "e to the x.", lambda xp, x: xp.exp(x), lambda g, y, x: g * y)
log = _row("log", "float", "The natural logarithm.", lambda xp, x: xp.log(x), lambda g, y, x: g / x)
log1p = _row("log1p", "float", "log(1 + x), exact near 0.", lambda xp, x: xp.log1p(x), lambda g, y, x: g / (1 + x))
sin = _row("sin", "float", "The sine.", lambda xp, x: xp.sin(x), lambda g, y, x: g * cos(x))
cos = _row("cos", "float", "The cosine.", lambda xp, x: xp.cos(x), lambda g, y, x: -g * sin(x))
asin = _row("asin", "float", "The inverse sine.", lambda xp, x: xp.arcsin(x), lambda g, y, x: g / sqrt(1 - x * x))
acos = _row("acos", "float", "The inverse cosine.", lambda xp, x: xp.arccos(x), lambda g, y, x: -g / sqrt(1 - x * x))
atan = _row("atan", "float", "The inverse tangent.", lambda xp, x: xp.arctan(x), lambda g, y, x: g / (1 + x * x))
erf = _row("erf", "float", "The error function.", lambda xp, x: _special().erf(x),
           lambda g, y, x: g * exp(-x * x) * (2 / math.sqrt(math.pi)))
erfinv = _row("erfinv", "float", "The inverse error function.", lambda xp, x: _special().erfinv(x),
              lambda g, y, x: g * exp(y * y) * (math.sqrt(math.pi) / 2))
tanh = _row("tanh", "float", "The hyperbolic tangent.", lambda xp, x: xp.tanh(x), lambda g, y, x: g * (1 - y * y))
sigmoid = _row("sigmoid", "float", "1 / (1 + exp(-x))", lambda xp, x: 1 / (1 + xp.exp(-x)),
               lambda g, y, x: g * y * (1 - y))
softplus = _row("softplus", "float", "log(1 + exp(x)), without overflow.", lambda xp, x: xp.logaddexp(x, 0),
                lambda g, y, x: g * sigmoid(x))
relu = _row("relu", "number", "max(x, 0), with a slope of 0 at 0.", lambda xp, x: xp.maximum(x, 0),
            lambda g, y, x: gate(y, g))
gate = _row("gate", "number", "b where a > 0, else 0.", lambda xp, a, b: xp.where(a > 0, b, 0),
            None, lambda g, y, a, b: gate(a, g))

add = _row("add", "number", "a + b", lambda xp, a, b: a + b, lambda g, y, a, b: g, lambda g, y, a, b: g)
subtract = _row("subtract", "number", "a - b", lambda xp, a, b: a - b, lambda g, y, a, b: g, lambda g, y, a, b: -g)
multiply = _row("multiply", "number", "a * b", lambda xp, a, b: a * b,
                lambda g, y, a, b: g * b, lambda g, y, a, b: g * a)
divide = _row("divide", "float", "a / b", lambda xp, a, b: a / b,
              lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b)
floor_divide = _row("floor_divide", "number", "a // b", lambda xp, a, b: a // b)
remainder = _row("remainder", "number", "a % b, with the sign of b.", lambda xp, a, b: a % b,
                 lambda g, y, a, b: g, lambda g, y, a, b: -g * (a // b))
power = _row("power", "float", "a ** b, in floats.", lambda xp, a, b: xp.power(a, b), _base_slope, _exponent_slope)
maximum = _row("maximum", "number", "The greater; a tie shares the gradient.", lambda xp, a, b: xp.maximum(a, b),
               lambda g, y, a, b: _share(a, b, g), lambda g, y, a, b: _share(b, a, g))
minimum = _row("minimum", "number", "The lesser; a tie shares the gradient.", lambda xp, a, b: xp.minimum(a, b),
               lambda g, y, a, b: _share(b, a, g), lambda g, y, a, b: _share(a, b, g))
multiply_add = _row("multiply_add", "number", "a * b + c", lambda xp, a, b, c: a * b + c,
                    lambda g, y, a, b, c: g * b, lambda g, y, a, b, c: g * a, lambda g, y, a, b, c: g)

equal = _row("equal", "compare", "a == b", lambda xp, a, b: a == b)
not_equal = _row("not_equal", "compare", "a != b", lambda xp, a, b: a != b)
greater = _row("greater", "compare", "a > b", lambda xp, a, b: a > b)
greater_equal = _row("greater_equal", "compare", "a >= b", lambda xp, a, b: a >= b)
isfinite = _row("isfinite", "compare", "Neither infinite nor not-a-number.", lambda xp, x: xp.isfinite(x))
logical_not = _row("logical_not", "logic", "~x", lambda xp, x: ~x)
logical_and = _row("logical_and", "logic", "a & b", lambda xp, a, b: a & b)
logical_or = _row("logical_or", "logic", "a | b", lambda xp, a, b: a | b)
where = _row("where", "select", "a where the condition holds, else b.",
             lambda xp, condition, a, b: xp.where(condition, a, b),
             None, lambda g, y, c, a, b: where(c, g, 0), lambda g, y, c, a, b: where(c, 0, g))
# fmt: on


def less(a: TensorLike, b: TensorLike, /) -> Tensor:
    """a < b"""
    return greater(b, a)


def less_equal(a: TensorLike, b: TensorLike, /) -> Tensor:
    """a <= b"""
    return greater_equal(b, a)


def clip(x: TensorLike, low: TensorLike | None = None, high: TensorLike | None = None) -> Tensor:
    """Limit `x` to a range, which is open at an end that is None. The gradient passes on the range's ends too."""
    x = tensor(x)
    capped = x if high is None else where(x > high, high, x)
    return capped if low is None else where(x < low, low, capped)


def leaky_relu(x: TensorLike, slope: TensorLike = 0.01) -> Tensor:
    """x where x > 0, else slope * x."""
    x = tensor(x)
    return where(x > 0, x, x * slope)


def elu(x: TensorLike, alpha: float = 1.0) -> Tensor:
    """x where x > 0, else alpha * (exp(x) - 1)."""
    x = tensor(x)
    return where(x > 0, x, alpha * (exp(where(x > 0, 0, x)) - 1))


def silu(x: TensorLike) -> Tensor:
    """x * sigmoid(x), also called swish."""
    return multiply(x, sigmoid(x))
