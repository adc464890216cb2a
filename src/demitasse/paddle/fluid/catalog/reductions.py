"""Layers that combine the elements along axes."""

from collections.abc import Callable, Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import DTypeError
from demitasse.core.tensor import Tensor
from demitasse.ops.aggregates import extreme, product
from demitasse.ops.rules import resolve_axes, resolve_axis
from demitasse.paddle.fluid.catalog.operands import with_an_axis
from demitasse.paddle.fluid.graph.dtypes import engine_type
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.layer_helper import Var, apply

__all__ = [
    "cumsum",
    "mean",
    "reduce_all",
    "reduce_any",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
]

Axes = tuple[int, ...]


def mean(x: Var, name: str | None = None) -> Var:
    """The mean of all elements, with the shape [1]."""
    return apply("mean", {"X": x}, name)


@lowers("mean", lod=None)
def _mean(X: Tensor) -> Tensor:
    return with_an_axis(ops.mean(X))


def _reduction(kind: str, what: str, formula: Callable[[Tensor, Axes, bool], Tensor]) -> Callable[..., Var]:
    def layer(input: Var, dim: Any = None, keep_dim: bool = False, name: str | None = None) -> Var:
        everything = dim is None or (isinstance(dim, list | tuple) and not dim)
        return apply(kind, {"X": input}, name, dim=[0] if everything else dim, keep_dim=keep_dim, reduce_all=everything)

    @lowers(kind)
    def lowering(
        X: Tensor,
        *,
        dim: Sequence[int] = (0,),
        keep_dim: bool = False,
        reduce_all: bool = False,
        in_dtype: int = -1,
        out_dtype: int = -1,
    ) -> Tensor:
        X = X if out_dtype < 0 else ops.cast(X, engine_type(out_dtype))
        axes = resolve_axes(None if reduce_all else dim, X.ndim, kind)
        return with_an_axis(ops.cast(formula(X, axes, keep_dim), X.dtype))

    layer.__name__ = layer.__qualname__ = kind
    layer.__doc__ = f"{what} along the axes `dim`; by default, all."
    return layer


def _average(x: Tensor, axes: Axes, keep: bool) -> Tensor:
    return ops.mean(x if x.dtype.kind == "f" else ops.cast(x, "float64"), axes, keep)


def _count(x: Tensor, axes: Axes, keep: bool, value: bool) -> Tensor:
    if x.dtype.kind != "b":
        raise DTypeError(f"got {x.dtype}, but needs bool")
    return ops.sum(x if value else ~x, axes, keep)


reduce_sum = _reduction("reduce_sum", "The sum", ops.sum)
reduce_mean = _reduction("reduce_mean", "The mean, which for integers drops its fraction,", _average)
reduce_max = _reduction("reduce_max", "The greatest", lambda x, axes, keep: extreme(x, "max", axes, keep))
reduce_min = _reduction("reduce_min", "The least", lambda x, axes, keep: extreme(x, "min", axes, keep))
reduce_prod = _reduction("reduce_prod", "The product", product)
reduce_all = _reduction("reduce_all", "Whether all are true", lambda x, axes, keep: _count(x, axes, keep, False) == 0)
reduce_any = _reduction("reduce_any", "Whether any is true", lambda x, axes, keep: _count(x, axes, keep, True) > 0)


def cumsum(x: Var, axis: int | None = None, exclusive: bool | None = None, reverse: bool | None = None) -> Var:
    """Running totals along an axis, by default the last. `exclusive` leaves each element out of its own."""
    return apply("cumsum", {"X": x}, axis=axis, exclusive=exclusive, reverse=reverse)


@lowers("cumsum")
def _cumsum(X: Tensor, *, axis: int = -1, exclusive: bool = False, reverse: bool = False) -> Tensor:
    before = (slice(None),) * resolve_axis(axis, X.ndim, "cumsum")
    backwards = (*before, slice(None, None, -1))
    y = ops.cast(ops.cumsum(X[backwards] if reverse else X, axis), X.dtype)
    if exclusive:  # shifted, since subtracting X would lose small totals
        y = ops.concatenate([ops.zeros(*y[(*before, slice(1))].spec), y[(*before, slice(-1))]], axis)
    return y[backwards] if reverse else y
