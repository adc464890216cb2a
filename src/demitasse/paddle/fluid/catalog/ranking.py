"""Layers that find elements: the greatest, their order, and those that are true."""

from typing import Any

from demitasse import ops
from demitasse.core.spec import UNKNOWN
from demitasse.core.tensor import Tensor
from demitasse.ops.rules import resolve_axis, whole_number
from demitasse.paddle.fluid.catalog.amounts import amount
from demitasse.paddle.fluid.catalog.operands import slot_or_attribute, with_an_axis
from demitasse.paddle.fluid.graph.dtypes import engine_type
from demitasse.paddle.fluid.graph.lowering import Described, Long, lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = ["argmax", "argmin", "argsort", "topk", "where"]


def _places(kind: str, x: Var, axis: int) -> Var:
    indices = apply(kind, {"X": x}, axis=axis)
    indices.stop_gradient = True
    return indices


def argmax(x: Var, axis: int = 0) -> Var:
    """The index of the first greatest element along an axis."""
    return _places("arg_max", x, axis)


def argmin(x: Var, axis: int = 0) -> Var:
    """The index of the first least element along an axis."""
    return _places("arg_min", x, axis)


@lowers("arg_max", lod=None)
def _arg_max(X: Tensor, *, axis: Long, keepdims: bool = False, dtype: int = -1) -> Tensor:
    indices = ops.argmax(X, axis)
    indices = ops.expand_dims(indices, resolve_axis(axis, X.ndim, "arg_max")) if keepdims else with_an_axis(indices)
    return indices if dtype < 0 else ops.cast(indices, engine_type(dtype))


@lowers("arg_min", lod=None)
def _arg_min(X: Tensor, *, axis: Long, keepdims: bool = False, dtype: int = -1) -> Tensor:
    return _arg_max(-X if X.dtype.kind == "f" else -1 - X, axis=axis, keepdims=keepdims, dtype=dtype)  # no overflow


def _values_and_indices(kind: str, inputs: dict[str, Var], name: str | None, **attrs: Any) -> tuple[Var, Var]:
    made = LayerHelper(kind, name=name)._apply_all(kind, inputs, **attrs)
    made["Indices"][0].stop_gradient = True
    return made["Out"][0], made["Indices"][0]


def argsort(input: Var, axis: int = -1, descending: bool = False, name: str | None = None) -> tuple[Var, Var]:
    """The elements in order along an axis, and their indices. Equal ones keep their order."""
    return _values_and_indices("argsort", {"X": input}, name, axis=axis, descending=descending)


@lowers("argsort", outputs="Out Indices")
def _argsort(X: Tensor, *, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    indices = ops.argsort(X, axis, descending)
    return ops.take_along_axis(X, indices, axis), indices


def topk(input: Var, k: Any, name: str | None = None) -> tuple[Var, Var]:
    """The k greatest along the last axis, best first, and their indices. `k` may be a variable."""
    inputs, attrs = slot_or_attribute("K", "k", k)
    return _values_and_indices("top_k", {"X": input, **inputs}, name, **attrs)


@lowers("top_k", outputs="Out Indices")
def _top_k(X: Tensor, K: Tensor | None = None, *, k: int = 1) -> tuple[Tensor, Tensor]:
    k = whole_number(amount(k, K), "k", 1)
    if k is UNKNOWN:
        return ops.zeros((*X.shape[:-1], k), X.dtype), ops.zeros((*X.shape[:-1], k), "int64")
    if k == 1:  # as for an accuracy, which need not sort
        indices = ops.expand_dims(ops.argmax(X, -1), -1)
        return ops.take_along_axis(X, indices, -1), indices
    return ops.top_k(X, k)


def where(condition: Var) -> Var:
    """The coordinates of the true elements, a row for each."""
    return apply("where_index", {"Condition": condition})


@lowers("where_index", lod=None, describe=lambda Condition: Described([-1, len(Condition.shape) or -1], "int64"))
def _where_index(Condition: Tensor) -> Tensor:
    places, coordinates = ops.nonzero(Condition), []
    for size in reversed(Condition.shape):
        coordinates.append(places % size)
        places = places // size
    return ops.stack(coordinates[::-1], 1)
