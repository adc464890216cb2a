"""Functions along the innermost sequences of a ragged batch. Most only pick or add up rows, by a table of indices."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from demitasse.core.context import located, locating
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.op import Op
from demitasse.core.spec import Array, Spec, differ, int32, int64, is_whole, shapes_differ
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops import elementwise as e
from demitasse.ops.index import ScatterAdd, Take
from demitasse.ops.ragged import Ragged, require_ragged
from demitasse.ops.rules import whole_number
from demitasse.ops.shape import concatenate, flatten, reshape, stop_gradient, zeros

POOLINGS = ("max", "mean", "sum", "sqrt", "first", "last")


@dataclass(frozen=True)
class SequenceArgmax(Op):
    """The flat index in a matrix of each sequence's earliest maximum in each column, or 0 for an empty sequence."""

    def shape(self, x: Spec, offsets: Spec) -> Spec:
        return Spec((offsets.shape[0] - 1, x.shape[1]), int64)

    def reference(self, xp: Any, x: Array, offsets: Array) -> Array:
        width = x.shape[1]
        indices = xp.zeros((len(offsets) - 1, width), offsets.dtype)
        for sequence, (start, end) in enumerate(itertools.pairwise(offsets.tolist())):
            if start < end:
                indices[sequence] = (start + xp.argmax(x[start:end], 0)) * width + xp.arange(width)
        return indices


def _owners(x: Ragged) -> Array:
    """The sequence of each row."""
    return np.repeat(np.arange(len(x.offsets[-1]) - 1), x.lengths)


def _down_rows(values: Array, rows: Tensor) -> Array:
    return values.reshape(len(values), *[1] * (rows.ndim - 1))


def check_pooling(kind: str) -> None:
    if kind not in POOLINGS:
        raise ArgumentError(f"got the pooling {kind!r}, but needs one of {', '.join(POOLINGS)}")


def sequence_pool(x: Ragged, kind: str) -> Tensor:
    """One row for each innermost sequence: its "max", "mean", "sum", "first" or "last" row, or 0 if it is empty.

    "sqrt" is the sum over the root of the length. Of tied maxima the earliest gets the gradient.
    """
    require_ragged(x, "sequence_pool")
    with locating("sequence_pool"):
        check_pooling(kind)
    rows, offsets, lengths = x.rows, x.offsets[-1], x.lengths
    if kind in ("sum", "mean", "sqrt") or not offsets[-1]:
        sums = ScatterAdd(len(lengths))(*e.promote(rows, least=int32), _owners(x))
        if kind not in ("mean", "sqrt"):
            return sums
        divisors = np.maximum(lengths, 1) ** (1 if kind == "mean" else 0.5)
        return sums / tensor(_down_rows(divisors, rows), rows.dtype if rows.dtype.kind == "f" else "float32")
    if kind == "max":
        indices = SequenceArgmax()(flatten(rows, 1), offsets)
        picked = reshape(Take()(flatten(rows), indices), (len(lengths), *rows.shape[1:]))
    else:
        picked = Take()(rows, np.where(lengths, offsets[:-1] if kind == "first" else offsets[1:] - 1, 0))
    return picked if lengths.all() else e.where(_down_rows(lengths > 0, rows), picked, False)


def sequence_expand(rows: TensorLike, like: Ragged) -> Ragged:
    """Repeat row i at every step of the innermost sequence i of `like`."""
    require_ragged(like, "sequence_expand")
    rows, count = tensor(rows), len(like.offsets[-1]) - 1
    if not rows.ndim or differ(rows.shape[0], count):
        problem = f"got rows of shape {rows.shape}, but needs one for each of {count} sequences"
        raise located(ShapeError(problem), "sequence_expand")
    return like.with_rows(Take()(rows, _owners(like)))


def sequence_softmax(x: Ragged) -> Ragged:
    """The softmax of each column over the steps of each innermost sequence."""
    require_ragged(x, "sequence_softmax")
    owners, count = tensor(_owners(x)), len(x.offsets[-1]) - 1
    tops = sequence_pool(x.with_rows(stop_gradient(x.rows)), "max")
    powers = e.exp(x.rows - Take()(tops, owners))
    return x.with_rows(powers / Take()(ScatterAdd(count)(powers, owners), owners))


def sequence_context(x: Ragged, start: int, length: int, padding: TensorLike | None = None) -> Ragged:
    """Give step t the rows t + start to t + start + length - 1 of its sequence, side by side.

    Outside the sequence they are zeros or rows of `padding`, which holds, in order, the max(0, -start) rows before
    every sequence and the max(0, start + length - 1) rows after it.
    """
    require_ragged(x, "sequence_context")
    rows, offsets = x.rows, x.offsets[-1]
    with locating("sequence_context"):
        length = whole_number(length, "length", least=1)
        if not is_whole(start):
            raise ArgumentError(f"got start={start!r}, but needs a whole number")
        before, after = max(0, -int(start)), max(0, int(start) + length - 1)
        shape = (before + after, *rows.shape[1:])
        padding = zeros(shape, rows.dtype) if padding is None else tensor(padding)
        if shapes_differ(padding.shape, shape):
            raise ShapeError(f"got a padding of shape {padding.shape}, but needs {shape}")
    owners, count = _owners(x), int(offsets[-1])
    first, end = offsets[owners, None], offsets[owners + 1, None]
    wanted = np.arange(count)[:, None] + np.arange(start, start + length)
    outside = count + before + wanted - np.where(wanted < first, first, end)
    windows = Take()(concatenate([rows, padding]), np.where((first <= wanted) & (wanted < end), wanted, outside))
    return x.with_rows(reshape(windows, (count, length * math.prod(rows.shape[1:]))))
