"""Functions of one tensor, element by element, and softmax. An `act` argument names any of these operators."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.core.errors import ArgumentError
from demitasse.core.tensor import Tensor
from demitasse.ops import elementwise
from demitasse.ops.probabilities import remembering_softmax
from demitasse.paddle.fluid.catalog.creation import assign
from demitasse.paddle.fluid.catalog.operands import single, slot_or_attribute
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.layer_helper import Var, apply

__all__ = [
    "abs",
    "acos",
    "asin",
    "atan",
    "brelu",
    "ceil",
    "clip",
    "clip_by_norm",
    "cos",
    "elu",
    "erf",
    "exp",
    "floor",
    "gelu",
    "hard_sigmoid",
    "hard_swish",
    "leaky_relu",
    "log",
    "logsigmoid",
    "pow",
    "reciprocal",
    "relu",
    "relu6",
    "round",
    "rsqrt",
    "sigmoid",
    "sign",
    "sin",
    "softmax",
    "softplus",
    "softsign",
    "sqrt",
    "square",
    "swish",
    "tanh",
    "tanh_shrink",
]


def _plain(kind: str, doc: str, formula: Callable[[Tensor], Tensor]) -> Callable[..., Var]:
    def layer(x: Var, name: str | None = None) -> Var:
        return apply(kind, {"X": x}, name)

    @lowers(kind)
    def lowering(X: Tensor) -> Tensor:
        return formula(X)

    layer.__name__ = layer.__qualname__ = kind
    layer.__doc__ = doc
    return layer


def _round(x: Tensor) -> Tensor:
    nearest = ops.round(x)
    return ops.where(ops.abs(x - nearest) == 0.5, ops.sign(x) * ops.ceil(ops.abs(x)), nearest)


abs = _plain("abs", "|x|", ops.abs)
acos = _plain("acos", "The inverse cosine.", elementwise.acos)
asin = _plain("asin", "The inverse sine.", elementwise.asin)
atan = _plain("atan", "The inverse tangent.", elementwise.atan)
ceil = _plain("ceil", "Round up.", ops.ceil)
cos = _plain("cos", "The cosine.", ops.cos)
erf = _plain("erf", "The error function.", elementwise.erf)
exp = _plain("exp", "e to the x.", ops.exp)
floor = _plain("floor", "Round down.", ops.floor)
log = _plain("log", "The natural logarithm.", ops.log)
logsigmoid = _plain("logsigmoid", "log(sigmoid(x)), without overflow.", lambda x: -ops.softplus(-x))
reciprocal = _plain("reciprocal", "1 / x", lambda x: 1 / x)
relu = _plain("relu", "max(x, 0)", ops.relu)
round = _plain("round", "Round to the nearest, and halves away from 0.", _round)
rsqrt = _plain("rsqrt", "1 / sqrt(x)", lambda x: 1 / ops.sqrt(x))
sigmoid = _plain("sigmoid", "1 / (1 + exp(-x))", ops.sigmoid)
sin = _plain("sin", "The sine.", ops.sin)
softplus = _plain("softplus", "log(1 + exp(x)), without overflow.", ops.softplus)
softsign = _plain("softsign", "x / (1 + |x|)", lambda x: x / (1 + ops.abs(x)))
sqrt = _plain("sqrt", "The square root.", ops.sqrt)
square = _plain("square", "x * x", lambda x: x * x)
tanh = _plain("tanh", "The hyperbolic tangent.", ops.tanh)
tanh_shrink = _plain("tanh_shrink", "x - tanh(x)", lambda x: x - ops.tanh(x))


def sign(x: Var) -> Var:
    """-1, 0 or 1, for a variable or a NumPy array."""
    return apply("sign", {"X": assign(x) if isinstance(x, np.ndarray) else x})


@lowers("sign")
def _sign(X: Tensor) -> Tensor:
    return ops.sign(X)


def _limited(x: Tensor, low: Any, high: Any) -> Tensor:
    """Unlike in `ops.clip`, no gradient passes on the range's ends."""
    return ops.where(x <= low, low, ops.where(x >= high, high, x))


def clip(x: Var, min: Any, max: Any, name: str | None = None) -> Var:
    """Limit each element to a range. The gradient passes strictly within it."""
    return apply("clip", {"X": x}, name, min=min, max=max)


@lowers("clip")
def _clip(
    X: Tensor, Min: Tensor | None = None, Max: Tensor | None = None, *, min: float = -math.inf, max: float = math.inf
) -> Tensor:
    if Min is None and Max is None and min > max:
        raise ArgumentError(f"got min={min} and max={max}, but needs the lesser first")
    low, high = min if Min is None else single(Min, "min"), max if Max is None else single(Max, "max")
    return ops.cast(_limited(X, low, high), X.dtype)


def clip_by_norm(x: Var, max_norm: float, name: str | None = None) -> Var:
    """Scale `x` down, if need be, so that the L2 norm of all its elements is at most `max_norm`."""
    return apply("clip_by_norm", {"X": x}, name, max_norm=max_norm)


@lowers("clip_by_norm")
def _clip_by_norm(X: Tensor, *, max_norm: float) -> Tensor:
    if not max_norm > 0:
        raise ArgumentError(f"got max_norm={max_norm}, but needs a number above 0")
    squares = ops.sum(X * X)
    within = squares <= max_norm**2
    return X * ops.where(within, 1, max_norm / ops.sqrt(ops.where(within, 1, squares)))


def relu6(x: Var, threshold: float = 6.0, name: str | None = None) -> Var:
    """min(max(x, 0), threshold)"""
    return apply("relu6", {"X": x}, name, threshold=threshold)


@lowers("relu6")
def _relu6(X: Tensor, *, threshold: float = 6.0) -> Tensor:
    return _limited(X, 0, threshold)


def brelu(x: Var, t_min: float = 0.0, t_max: float = 24.0, name: str | None = None) -> Var:
    """min(max(x, t_min), t_max)"""
    return apply("brelu", {"X": x}, name, t_min=t_min, t_max=t_max)


@lowers("brelu")
def _brelu(X: Tensor, *, t_min: float = 0.0, t_max: float = 24.0) -> Tensor:
    return _limited(X, t_min, t_max)


def leaky_relu(x: Var, alpha: float = 0.02, name: str | None = None) -> Var:
    """max(x, alpha * x)"""
    return apply("leaky_relu", {"X": x}, name, alpha=alpha)


@lowers("leaky_relu")
def _leaky_relu(X: Tensor, *, alpha: float = 0.02) -> Tensor:
    return ops.leaky_relu(X, alpha) if alpha <= 1 else ops.where(X > 0, X * alpha, X)


def elu(x: Var, alpha: float = 1.0, name: str | None = None) -> Var:
    """x where x > 0, else alpha * (exp(x) - 1)."""
    return apply("elu", {"X": x}, name, alpha=alpha)


@lowers("elu")
def _elu(X: Tensor, *, alpha: float = 1.0) -> Tensor:
    return ops.elu(X, alpha)


def gelu(x: Var, approximate: bool = False) -> Var:
    """x times the normal distribution function of x, or an approximation of that by tanh."""
    return apply("gelu", {"X": x}, approximate=approximate)


@lowers("gelu")
def _gelu(X: Tensor, *, approximate: bool = False) -> Tensor:
    if approximate:
        return 0.5 * X * (1 + ops.tanh(math.sqrt(2 / math.pi) * (X + 0.044715 * X * X * X)))
    return 0.5 * X * (1 + elementwise.erf(X * math.sqrt(0.5)))


def hard_sigmoid(x: Var, slope: float = 0.2, offset: float = 0.5, name: str | None = None) -> Var:
    """slope * x + offset, limited to 0 and 1."""
    return apply("hard_sigmoid", {"X": x}, name, slope=slope, offset=offset)


@lowers("hard_sigmoid")
def _hard_sigmoid(X: Tensor, *, slope: float = 0.2, offset: float = 0.5) -> Tensor:
    return _limited(X * slope + offset, 0, 1)


def hard_swish(x: Var, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0, name: str | None = None) -> Var:
    """x * min(max(x + offset, 0), threshold) / scale"""
    return apply("hard_swish", {"X": x}, name, threshold=threshold, scale=scale, offset=offset)


@lowers("hard_swish")
def _hard_swish(X: Tensor, *, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0) -> Tensor:
    return X * _limited(X + offset, 0, threshold) / scale


def swish(x: Var, beta: float = 1.0, name: str | None = None) -> Var:
    """x * sigmoid(beta * x)"""
    return apply("swish", {"X": x}, name, beta=beta)


@lowers("swish", ignores="slope")  # 1.8.5 writes `beta` under that name, and then computes with 1
def _swish(X: Tensor, *, beta: float = 1.0) -> Tensor:
    return ops.silu(X) if beta == 1 else X * ops.sigmoid(X * beta)


def pow(x: Var, factor: Any = 1.0, name: str | None = None) -> Var:
    """x to the power of `factor`. That may be a variable, which gets no gradient."""
    inputs, attrs = slot_or_attribute("FactorTensor", "factor", factor)
    return apply("pow", {"X": x, **inputs}, name, **attrs)


@lowers("pow")
def _pow(X: Tensor, FactorTensor: Tensor | None = None, *, factor: float = 1.0) -> Tensor:
    exponent = factor if FactorTensor is None else single(FactorTensor, "factor")
    if X.dtype.kind == "f":
        return X * X if FactorTensor is None and factor == 2 else ops.cast(X**exponent, X.dtype)
    return ops.cast(ops.cast(X, "float64") ** ops.cast(exponent, X.dtype), X.dtype)


def softmax(input: Var, use_cudnn: bool = False, name: str | None = None, axis: int = -1) -> Var:
    """exp(x) / sum(exp(x)) along an axis."""
    return apply("softmax", {"X": input}, name, axis=axis, use_cudnn=use_cudnn)


@lowers("softmax", ignores="data_format")
def _softmax(X: Tensor, *, axis: int = -1) -> Tensor:
    return remembering_softmax(X, axis)
