"""Looking up rows of a table, with a gradient that can be those rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demitasse.core.context import located
from demitasse.core.errors import ShapeError
from demitasse.core.graph import Value
from demitasse.core.op import Op
from demitasse.core.rows import RowGradient, RowUpdate
from demitasse.core.spec import Array, Spec, int64, shapes_differ
from demitasse.core.tensor import Call, Tensor, TensorLike, tensor
from demitasse.ops.checks import check_indices
from demitasse.ops.elementwise import where
from demitasse.ops.index import ScatterAdd, Take
from demitasse.ops.ragged import Ragged, require_ragged
from demitasse.ops.shape import broadcast_to, concatenate, expand_dims, zeros


@dataclass(frozen=True)
class TakeSparsely(Take):
    """Take, with a RowGradient."""

    def backward(self, call: Call, seeds: Sequence[Tensor | None], wanted: Sequence[bool]) -> Sequence[Any]:
        (table, ids), (g,) = call.inputs, seeds
        assert g is not None
        values = g.reshape((ids.size, *table.shape[1:]))
        return [RowGradient(ids.flatten().astype(int64), values, table.shape[0]) if wanted[0] else None, None]


@dataclass(frozen=True)
class FirstPlaces(Op):
    """For each index, the first place at which it stands."""

    def shape(self, indices: Spec) -> Spec:
        return Spec(indices.shape, int64)

    def reference(self, xp: Any, indices: Array) -> Array:
        _, firsts, groups = xp.unique(indices, return_index=True, return_inverse=True)
        return firsts[groups]


def embedding(table: TensorLike, indices: TensorLike, *, sparse: bool = False) -> Tensor:
    """Return the table's row for each index, from 0 to the number of rows - 1. The indices' axes come first.

    With `sparse`, a training step keeps the gradient of a Variable as the rows that were used. That changes no result.
    """
    table, indices = tensor(table), tensor(indices)
    if not table.ndim:
        raise located(ShapeError("got a table with no axes, but needs a row for each index"), "embedding")
    check_indices(indices, table.shape[0], "embedding")
    rows = (TakeSparsely if sparse else Take)()(table, indices)
    if rows._origin and table._variable is not None:
        # Going back needs only the table's shape. If the tape held its values, an update would have to copy them.
        rows._origin.inputs = Tensor(Value(table.spec), variable=table._variable), indices
    return rows


def sparse_matmul(columns: Ragged, entries: TensorLike | None, weight: TensorLike, *, sparse: bool = False) -> Tensor:
    """`x @ weight`, where each innermost sequence of `columns` lists the places that are not 0 in a row of x.

    `entries` has what those places hold, or is None for 1. A place listed twice counts twice. See `embedding` for
    `sparse`.
    """
    require_ragged(columns, "sparse_matmul")
    weight, places = tensor(weight), columns.rows
    if weight.ndim != 2 or places.ndim != 1:
        problem = f"got columns of shape {places.shape} and a weight of {weight.shape}, but needs one axis and two"
        raise located(ShapeError(problem), "sparse_matmul")
    terms = embedding(weight, places, sparse=sparse)
    if entries is not None:
        entries = tensor(entries, weight.dtype)
        if shapes_differ(entries.shape, places.shape):
            problem = f"got entries of shape {entries.shape}, but needs one for each of {places.size} columns"
            raise located(ShapeError(problem), "sparse_matmul")
        terms = terms * expand_dims(entries, 1)
    lengths = columns.lengths
    return ScatterAdd(len(lengths))(terms, np.repeat(np.arange(len(lengths)), lengths))


def merged(gradient: RowGradient) -> RowGradient:
    """Where an index repeats, its first row becomes the sum of its rows, and the others 0. So no shape changes."""
    indices, values, _ = gradient
    return gradient._replace(values=ScatterAdd(indices.size)(values, FirstPlaces()(indices)))


def updated(update: RowUpdate) -> Tensor:
    """The whole of the new table."""
    table, indices, rows = update
    scatter, column = ScatterAdd(table.shape[0]), (-1, *[1] * (table.ndim - 1))
    is_first = FirstPlaces()(indices) == np.arange(indices.size)
    used = scatter(is_first.astype(table.dtype), indices) > 0
    return where(used.reshape(column), scatter(where(is_first.reshape(column), rows, 0), indices), table)


def padded(gradient: RowGradient, count: int) -> RowGradient:
    """The same gradient in `count` rows, so that batches of different lengths can share a plan."""
    indices, values, height = gradient
    more = count - indices.size
    spare = broadcast_to(indices[:1], [more]) if indices.size else zeros([more], indices.dtype)  # names no new row
    return RowGradient(
        concatenate([indices, spare]), concatenate([values, zeros((more, *values.shape[1:]), values.dtype)]), height
    )


def steadied(gradient: Any, rooms: dict[Any, int], name: Any) -> Any:
    """A RowGradient padded to the power of 2 that `rooms` keeps for its name, which grows as needed."""
    if not isinstance(gradient, RowGradient) or not gradient.indices.size:
        return gradient
    rooms[name] = max(rooms.get(name, 1), 1 << (gradient.indices.size - 1).bit_length())
    return padded(gradient, rooms[name])
