"""Reading a tensor at coordinates, and writing at indices."""

import math
from dataclasses import dataclass
from typing import Any

from demitasse.core.errors import DTypeError, ShapeError
from demitasse.core.op import Gradients, Op
from demitasse.core.spec import UNKNOWN, Array, Spec, int64, shapes_differ
from demitasse.core.tensor import Tensor
from demitasse.ops.checks import check_range
from demitasse.ops.elementwise import where
from demitasse.ops.embedding import FirstPlaces
from demitasse.ops.index import Take, arange, scatter_add, take_along_axis
from demitasse.ops.shape import broadcast_to, ones, reshape, zeros


@dataclass(frozen=True)
class Spread(Op):
    """Writes each line along the last axis into `length` zeros, at checked indices. Of repeats, the last one wins."""

    length: int

    def shape(self, x: Spec, indices: Spec) -> Spec:
        if not x.ndim or shapes_differ(x.shape, indices.shape):
            raise ShapeError(f"got values of shape {x.shape}, but needs one for each index of {indices.shape}")
        return Spec((*x.shape[:-1], self.length), x.dtype)

    def reference(self, xp: Any, x: Array, indices: Array) -> Array:
        lines, width = math.prod(x.shape[:-1]), x.shape[-1]
        y = xp.zeros((lines, self.length), x.dtype)
        y[xp.arange(lines)[:, None], indices.reshape(lines, width)] = x.reshape(lines, width)
        return y.reshape(*x.shape[:-1], self.length)

    def gradient(self, g: Tensor, y: Tensor, x: Tensor, indices: Tensor) -> Gradients:
        def of_the_winners() -> Tensor:
            places = broadcast_to(arange(x.shape[-1]), x.shape)
            wins = take_along_axis(self(places, indices), indices, -1) == places
            return where(wins, take_along_axis(g, indices, -1), 0)

        return [of_the_winners]


def take_at(x: Tensor, coordinates: Tensor) -> Tensor:
    """Each line along the last axis of `coordinates` indexes the first axes of `x`."""
    count = coordinates.shape[-1]
    if count is UNKNOWN or count > x.ndim:
        raise ShapeError(f"got {count} coordinates for each element, but the shape {x.shape} takes at most {x.ndim}")
    flat = zeros(coordinates.shape[:-1], int64)
    for axis, size in enumerate(x.shape[:count]):
        check_range(coordinates[..., axis], size)
        flat = flat * int(size) + coordinates[..., axis]
    return Take()(reshape(x, (math.prod(x.shape[:count]), *x.shape[count:])), flat)


def put_rows(x: Tensor, indices: Tensor, rows: Tensor, summed: bool) -> Tensor:
    """`x` with `rows` at the indices. Where an index repeats, its rows are summed, or else the last one wins."""
    if shapes_differ(rows.shape, needed := indices.shape + x.shape[1:]):
        raise ShapeError(f"got rows of shape {rows.shape} to put into {x.shape}, but the indices need {needed}")
    if rows.dtype != x.dtype:
        raise DTypeError(f"got rows of {rows.dtype} to put into a tensor of {x.dtype}, but needs one type")
    column = (-1, *[1] * (x.ndim - 1))
    if not summed:
        is_last = (FirstPlaces()(indices[::-1]) == arange(indices.size))[::-1]
        rows = where(reshape(is_last, column), rows, 0)
    counts = scatter_add(ones(indices.shape), indices, x.shape[0])
    return where(reshape(counts > 0, column), scatter_add(rows, indices, x.shape[0]), x).astype(x.dtype)
