"""Arithmetic, comparisons and logic, element by element, with Fluid's broadcasting."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import DTypeError, ShapeError
from demitasse.core.spec import shapes_differ
from demitasse.core.tensor import Tensor
from demitasse.ops.division import truncate_divide
from demitasse.paddle.fluid.catalog.operands import alike, single, slot_or_attribute, written
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var

__all__ = [
    "elementwise_add",
    "elementwise_div",
    "elementwise_floordiv",
    "elementwise_max",
    "elementwise_min",
    "elementwise_mod",
    "elementwise_mul",
    "elementwise_pow",
    "elementwise_sub",
    "equal",
    "greater_equal",
    "greater_than",
    "increment",
    "less_equal",
    "less_than",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "not_equal",
    "scale",
    "sum",
    "sums",
]

Formula = Callable[[Tensor, Tensor], Tensor]


def _aligned(x: Tensor, y: Tensor, axis: int) -> Sequence[Tensor]:
    """The axes of the operand that has fewer start at `axis` of the other; with -1 they end together."""
    x, y = alike((x, y))
    if axis == -1 or axis == abs(x.ndim - y.ndim) or not shapes_differ(x.shape, y.shape):
        return x, y
    small, rank = (x, y.ndim) if x.ndim < y.ndim else (y, x.ndim)
    shape = (*small.shape, *[1] * rank)
    if not 0 <= axis < rank or any(size != 1 for size in shape[rank - axis :]):
        raise ShapeError(f"got the shapes {x.shape} and {y.shape}, but the shorter does not fit from axis={axis} on")
    placed = ops.reshape(small, shape[: rank - axis])
    return (placed, y) if small is x else (x, placed)


def _of_numbers(x: Tensor) -> Tensor:
    if x.dtype.kind == "b":
        raise DTypeError("got bool, but needs numbers; see layers.cast")
    return x


def _lower(kind: str, formula: Formula) -> None:
    @lowers(kind, ignores="x_data_format y_data_format")
    def lowering(X: Tensor, Y: Tensor, *, axis: int = -1) -> Tensor:
        return formula(*_aligned(X, Y, axis))


def _named(layer: Callable[..., Var], kind: str, doc: str) -> Callable[..., Var]:
    layer.__name__ = layer.__qualname__ = kind
    layer.__doc__ = doc
    return layer


def _arithmetic(kind: str, doc: str, formula: Formula) -> Callable[..., Var]:
    def layer(x: Var, y: Var, axis: int = -1, act: str | None = None, name: str | None = None) -> Var:
        helper = LayerHelper(kind, name=name, act=act)
        return helper.append_activation(helper._apply(kind, {"X": x, "Y": y}, axis=axis))

    _lower(kind, lambda x, y: formula(_of_numbers(x), y))
    return _named(layer, kind, f"{doc} The shorter shape starts at `axis` of the longer, or with -1 ends with it.")


def _divide(x: Tensor, y: Tensor) -> Tensor:
    return x / y if x.dtype.kind == "f" else truncate_divide(x, y)


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    return x % y if x.dtype.kind == "f" else x - truncate_divide(x, y) * y


def _power(x: Tensor, y: Tensor) -> Tensor:
    return x**y if x.dtype.kind == "f" else ops.cast(ops.round(ops.cast(x, "float64") ** y), x.dtype)


elementwise_add = _arithmetic("elementwise_add", "x + y.", ops.add)
elementwise_sub = _arithmetic("elementwise_sub", "x - y.", ops.subtract)
elementwise_mul = _arithmetic("elementwise_mul", "x * y.", ops.multiply)
elementwise_div = _arithmetic("elementwise_div", "x / y, which for integers drops the fraction.", _divide)
elementwise_floordiv = _arithmetic(
    "elementwise_floordiv", "x / y without its fraction: -7 by 2 is -3.", truncate_divide
)
elementwise_mod = _arithmetic("elementwise_mod", "x % y, with the sign of x for integers, else of y.", _remainder)
elementwise_pow = _arithmetic("elementwise_pow", "x to the power of y.", _power)
elementwise_max = _arithmetic(
    "elementwise_max", "The greater; in a tie y gets the gradient.", lambda x, y: ops.where(x > y, x, y)
)
elementwise_min = _arithmetic(
    "elementwise_min", "The lesser; in a tie y gets the gradient.", lambda x, y: ops.where(x < y, x, y)
)


def _compared(kind: str, x: Var, y: Var, cond: Var, **attrs: Any) -> Var:
    result = LayerHelper(kind)._apply(kind, {"X": x, "Y": y}, written(cond), **attrs)
    result.stop_gradient = True
    return result


def _comparison(kind: str, sign: str, formula: Formula) -> Callable[..., Var]:
    def layer(x: Var, y: Var, cond: Var = None) -> Var:
        return _compared(kind, x, y, cond)

    _lower(kind, formula)
    return _named(layer, kind, f"x {sign} y, written to `cond` if that is given.")


def less_than(x: Var, y: Var, force_cpu: bool | None = None, cond: Var = None) -> Var:
    """x < y, written to `cond` if that is given."""
    return _compared("less_than", x, y, cond, force_cpu=force_cpu)


def _equal(x: Tensor, y: Tensor) -> Tensor:
    """Fluid takes floats that are less than 1e-8 apart as equal."""
    return ops.equal(x, y) | (ops.abs(x - y) < 1e-8) if x.dtype.kind == "f" else ops.equal(x, y)


_lower("less_than", lambda x, y: x < y)
less_equal = _comparison("less_equal", "<=", lambda x, y: x <= y)
greater_than = _comparison("greater_than", ">", ops.greater)
greater_equal = _comparison("greater_equal", ">=", ops.greater_equal)
equal = _comparison("equal", "==", _equal)
not_equal = _comparison("not_equal", "!=", lambda x, y: ~_equal(x, y))


def _logic(kind: str, doc: str, formula: Formula) -> Callable[..., Var]:
    def layer(x: Var, y: Var, out: Var = None, name: str | None = None) -> Var:
        return LayerHelper(kind, name=name)._apply(kind, {"X": x, "Y": y}, written(out))

    @lowers(kind)
    def lowering(X: Tensor, Y: Tensor) -> Tensor:
        return formula(X, Y)

    return _named(layer, kind, f"Where {doc} true, written to `out` if that is given.")


logical_and = _logic("logical_and", "both are", ops.logical_and)
logical_or = _logic("logical_or", "either is", ops.logical_or)
logical_xor = _logic("logical_xor", "just one is", lambda x, y: (x | y) & ~(x & y))


def logical_not(x: Var, out: Var = None, name: str | None = None) -> Var:
    """Where `x` is false, written to `out` if that is given."""
    return LayerHelper("logical_not", name=name)._apply("logical_not", {"X": x}, written(out))


@lowers("logical_not")
def _logical_not(X: Tensor) -> Tensor:
    return ops.logical_not(X)


def scale(
    x: Var,
    scale: Any = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Var:
    """scale * x + bias, or else scale * (x + bias). `scale` may be a variable, which gets no gradient."""
    helper = LayerHelper("scale", name=name, act=act)
    inputs, attrs = slot_or_attribute("ScaleTensor", "scale", scale)
    y = helper._apply("scale", {"X": x, **inputs}, bias=bias, bias_after_scale=bias_after_scale, **attrs)
    return helper.append_activation(y)


@lowers("scale")
def _scale(
    X: Tensor,
    ScaleTensor: Tensor | None = None,
    *,
    scale: float = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
) -> Tensor:
    if _of_numbers(X).dtype.kind != "f":
        scale, bias = int(scale), int(bias)
    if bias and not bias_after_scale:
        X = X + bias
    if ScaleTensor is not None:
        X = X * ops.cast(single(ScaleTensor, "scale"), X.dtype)
    elif scale != 1:
        X = X * scale
    return X + bias if bias and bias_after_scale else X


def increment(x: Var, value: float = 1.0, in_place: bool = True) -> Var:
    """Add `value` to a variable of one number."""
    return LayerHelper("increment")._apply("increment", {"X": x}, written(x if in_place else None), step=value)


@lowers("increment")
def _increment(X: Tensor, *, step: float = 1.0) -> Tensor:
    if X.size > 1:
        raise ShapeError(f"got the shape {X.shape}, but needs one number")
    return X + (step if X.dtype.kind == "f" else int(step))


def sums(input: Any, out: Var = None) -> Var:
    """The sum of a list of variables of one shape, written to `out` if that is given."""
    return LayerHelper("sum")._apply("sum", {"X": input}, written(out))


def sum(x: Any) -> Var:
    """The sum of a list of variables of one shape."""
    return sums(x)


@lowers("sum")
def _sum(X: list[Tensor]) -> Tensor:
    if any(shapes_differ(x.shape, X[0].shape) for x in X):
        raise ShapeError(f"got the shapes {', '.join(str(x.shape) for x in X)}, but needs them all the same")
    return functools.reduce(ops.add, alike(X))
