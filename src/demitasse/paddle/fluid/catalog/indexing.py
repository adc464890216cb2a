"""Layers that read or write at the places that a tensor of integers names."""

from collections.abc import Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.spec import differ, is_whole
from demitasse.core.tensor import Tensor
from demitasse.ops.placing import put_rows, take_at
from demitasse.ops.rules import require_integers
from demitasse.paddle.fluid.catalog.amounts import amount, is_variable
from demitasse.paddle.fluid.graph.dtypes import VarType, engine_type, numpy_type
from demitasse.paddle.fluid.graph.lowering import Long, lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = ["embedding", "gather", "gather_nd", "one_hot", "scatter"]

_NO_PADDING = -1
_OF_SERVERS = "grad_inplace trainer_id"


def gather(input: Var, index: Var, overwrite: bool = True) -> Var:
    """The rows that `index` names. A row that is named twice gets both gradients, whatever `overwrite` is."""
    return apply("gather", {"X": input, "Index": index}, overwrite=overwrite)


@lowers("gather", lod=None)
def _gather(X: Tensor, Index: Tensor, *, overwrite: bool = True) -> Tensor:
    return ops.take(X, _vector(Index))


def _vector(index: Tensor) -> Tensor:
    if index.ndim > 2 or (index.ndim == 2 and differ(index.shape[1], 1)):
        raise ShapeError(f"got an index of shape {index.shape}, but needs [N] or [N, 1]")
    return ops.reshape(index, index.shape[0])


def gather_nd(input: Var, index: Var, name: str | None = None) -> Var:
    """Each line along the last axis of `index` holds coordinates on the first axes of `input`."""
    return apply("gather_nd", {"X": input, "Index": index}, name)


@lowers("gather_nd", lod=None)
def _gather_nd(X: Tensor, Index: Tensor) -> Tensor:
    y = take_at(X, Index)
    return ops.reshape(y, y.shape or 1)


def scatter(input: Var, index: Var, updates: Var, name: str | None = None, overwrite: bool = True) -> Var:
    """`input`, with `updates` for the rows that `index` names. Of two for one row the last wins, or else they add."""
    return apply("scatter", {"X": input, "Ids": index, "Updates": updates}, name, overwrite=overwrite)


@lowers("scatter", lod=None)
def _scatter(X: Tensor, Ids: Tensor, Updates: Tensor, *, overwrite: bool = True) -> Tensor:
    return put_rows(X, _vector(Ids), Updates, summed=not overwrite)


def one_hot(input: Var, depth: Any, allow_out_of_range: bool = False) -> Var:
    """Replace the last axis, of size 1, by `depth` floats. An index outside them raises, or if allowed gives zeros."""
    return _one_hot_layer("one_hot", input, depth, allow_out_of_range)


def appended_one_hot(input: Var, depth: Any, allow_out_of_range: bool = False) -> Var:
    """Add a last axis of `depth` floats. An index outside them raises, or if allowed gives zeros."""
    return _one_hot_layer("one_hot_v2", input, depth, allow_out_of_range)


def _one_hot_layer(kind: str, x: Var, depth: Any, allow_out_of_range: bool) -> Var:
    inputs, depth = ({"depth_tensor": depth}, None) if is_variable(depth) else ({}, depth)
    y = apply(kind, {"X": x, **inputs}, depth=depth, allow_out_of_range=allow_out_of_range)
    y.stop_gradient = True
    return y


@lowers("one_hot")
def _one_hot(
    X: Tensor,
    depth_tensor: Tensor | None = None,
    *,
    depth: int = -1,
    dtype: int = VarType.FP32,
    allow_out_of_range: bool = False,
) -> Tensor:
    ids = _without_last_axis(X, "fluid.one_hot")
    return _one_hot_v2(ids, depth_tensor, depth=depth, dtype=dtype, allow_out_of_range=allow_out_of_range)


@lowers("one_hot_v2")
def _one_hot_v2(
    X: Tensor,
    depth_tensor: Tensor | None = None,
    *,
    depth: int = -1,
    dtype: int = VarType.FP32,
    allow_out_of_range: bool = False,
) -> Tensor:
    if (depth := amount(depth, depth_tensor)) < 1:
        raise ArgumentError(f"got depth={depth}, but needs at least 1")
    if not allow_out_of_range:
        return ops.one_hot(X, depth, engine_type(dtype))
    require_integers(X.spec, "the index")
    return ops.cast(ops.expand_dims(X, -1) == ops.arange(depth), engine_type(dtype))


def _without_last_axis(ids: Tensor, other: str) -> Tensor:
    if differ(ids.shape[-1], 1):
        raise ShapeError(f"got ids of shape {ids.shape}, but needs a last axis of size 1; {other} takes any shape")
    return ops.reshape(ids, ids.shape[:-1])


def embedding(
    input: Var,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Any = None,
    dtype: Any = "float32",
) -> Var:
    """Replace the last axis, of size 1, by each id's row of a learnt table. `padding_idx` gives zeros.

    `size` is the table's shape. With `is_sparse`, SGD, Adagrad and lazy Adam visit only the rows in use.
    """
    return _embedding_layer("lookup_table", input, size, is_sparse, is_distributed, padding_idx, param_attr, dtype)


def appended_embedding(
    input: Var,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Any = None,
    dtype: Any = "float32",
) -> Var:
    """Add a last axis with each id's row of a learnt table. `padding_idx` gives zeros."""
    return _embedding_layer("lookup_table_v2", input, size, is_sparse, is_distributed, padding_idx, param_attr, dtype)


def _embedding_layer(
    kind: str, ids: Var, size: Any, sparse: bool, distributed: bool, padding: Any, attr: Any, dtype: Any
) -> Var:
    helper = LayerHelper("embedding")
    with helper._blamed():
        attrs = embedding_attributes(size, sparse, distributed, padding, dtype)
    return helper._apply(kind, {"Ids": ids, "W": helper.create_parameter(attr, size, dtype)}, **attrs)


def embedding_attributes(size: Any, sparse: bool, distributed: bool, padding: Any, dtype: Any) -> dict[str, Any]:
    """The attributes of either look-up operator, from a layer's arguments."""
    if not hasattr(size, "__len__") or len(size) != 2:
        raise ShapeError(f"got size={size!r}, but needs [number of ids, width]")
    if numpy_type(dtype).kind != "f":
        raise DTypeError(f"got dtype={dtype!r}, but needs a type of floats")
    if padding is not None and not (is_whole(padding) and padding >= -size[0]):
        raise ArgumentError(f"got padding_idx={padding!r}, but needs None or a whole number from {-size[0]} on")
    return {
        "is_sparse": sparse,
        "is_distributed": distributed,
        "remote_prefetch": sparse and not distributed,
        "padding_idx": _NO_PADDING if padding is None else padding + size[0] * (padding < 0),
    }


# `is_distributed` and `remote_prefetch` acted only once a program had been split between servers.
@lowers("lookup_table", lod="Ids", ignores=_OF_SERVERS)
def _lookup_table(
    W: Tensor,
    Ids: Tensor,
    *,
    is_sparse: bool = False,
    is_distributed: bool = False,
    remote_prefetch: bool = False,
    padding_idx: Long = _NO_PADDING,
) -> Tensor:
    return _lookup_table_v2(W, _without_last_axis(Ids, "fluid.embedding"), is_sparse=is_sparse, padding_idx=padding_idx)


@lowers("lookup_table_v2", lod="Ids", ignores=_OF_SERVERS)
def _lookup_table_v2(
    W: Tensor,
    Ids: Tensor,
    *,
    is_sparse: bool = False,
    is_distributed: bool = False,
    remote_prefetch: bool = False,
    padding_idx: Long = _NO_PADDING,
) -> Tensor:
    if padding_idx == _NO_PADDING:
        return ops.embedding(W, Ids, sparse=is_sparse)
    is_padding = Ids == padding_idx
    ids = Ids if 0 <= padding_idx < W.shape[0] else ops.where(is_padding, 0, Ids)  # it needs no row of its own
    return ops.where(ops.expand_dims(is_padding, -1), 0, ops.embedding(W, ids, sparse=is_sparse))
