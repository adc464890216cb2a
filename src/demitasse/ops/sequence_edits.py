"""Sequences made of other sequences' rows: joined, cut, reversed, and to and from a padded batch."""

from collections.abc import Collection, Sequence

import numpy as np

from demitasse.core.errors import ArgumentError, RangeError, ShapeError
from demitasse.core.spec import Array
from demitasse.core.tensor import Tensor
from demitasse.ops.index import Take
from demitasse.ops.ragged import Ragged, offsets_of, take_items
from demitasse.ops.rules import require_integers
from demitasse.ops.shape import broadcast_to, concatenate, reshape
from demitasse.ops.stepping import pick


def _runs(starts: Array, lengths: Array) -> Array:
    """The indices from each start on, end to end."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def _resized(x: Ragged, rows: Tensor, lengths: Array) -> Ragged:
    return Ragged(rows, (*x.offsets[:-1], offsets_of(lengths)))


def _one_for_each(values: Tensor, count: int, what: str) -> Array:
    require_integers(values.spec, what)
    if values.size != count:
        raise ShapeError(f"got {what} of shape {values.shape}, but needs one for each of {count} sequences")
    return values.numpy().reshape(-1)


def join_sequences(parts: Sequence[Ragged]) -> Ragged:
    """Innermost sequence i of the result is that of each part, one after another."""
    if len(set(counts := [len(x.lengths) for x in parts])) > 1:
        raise ShapeError(f"got batches of {counts} sequences, but needs as many in each")
    lengths = np.stack([x.lengths for x in parts])
    order = np.arange(lengths.size).reshape(lengths.shape).T.reshape(-1)
    places, _ = take_items((offsets_of(lengths.reshape(-1)),), order)
    return _resized(parts[0], Take()(concatenate([x.rows for x in parts]), places), lengths.sum(0))


def reverse_sequences(x: Ragged) -> Ragged:
    offsets = x.offsets[-1]
    mirrors = np.repeat(offsets[:-1] + offsets[1:] - 1, x.lengths)
    return x.with_rows(Take()(x.rows, mirrors - np.arange(offsets[-1])))


def slice_sequences(x: Ragged, starts: Tensor, lengths: Tensor) -> Ragged:
    """Of innermost sequence i, the `lengths[i]` steps from step `starts[i]` on."""
    first, counts = _one_for_each(starts, len(x.lengths), "offsets"), _one_for_each(lengths, len(x.lengths), "lengths")
    for i in np.flatnonzero((first < 0) | (counts < 0) | (first + counts > x.lengths)):
        raise RangeError(f"got offset {first[i]} and length {counts[i]}, but sequence {i} has {x.lengths[i]} steps")
    return _resized(x, Take()(x.rows, _runs(x.offsets[-1][:-1] + first, counts)), counts)


def regroup_sequences(x: Ragged, width: int) -> Ragged:
    """Cut each innermost sequence's numbers into rows of another width."""
    if x.rows.ndim != 2:
        raise ShapeError(f"got rows of shape {x.rows.shape}, but needs (rows, features)")
    lengths, left = np.divmod(x.lengths * x.rows.shape[1], width)
    for i in np.flatnonzero(left):
        raise ShapeError(f"sequence {i} has {x.lengths[i] * x.rows.shape[1]} numbers, which fill no rows of {width}")
    return _resized(x, reshape(x.rows, (int(lengths.sum()), width)), lengths)


def erase_from_sequences(x: Ragged, symbols: Collection[int]) -> Ragged:
    """Leave out the steps that hold one of these symbols."""
    kept = ~np.isin(symbols_of(x).numpy(), list(symbols))
    return _resized(x, Take()(x.rows, np.flatnonzero(kept)), np.diff(offsets_of(kept)[x.offsets[-1]]))


def symbols_of(x: Ragged) -> Tensor:
    """The one integer of each step, as a vector."""
    require_integers(x.rows.spec, "sequences")
    if x.rows.size != len(x.rows):
        raise ShapeError(f"got rows of shape {x.rows.shape}, but needs one integer for each step")
    return reshape(x.rows, len(x.rows))


def pad_sequences(x: Ragged, filler: Tensor, steps: int | None = None) -> Tensor:
    """A batch of (innermost sequences, steps, ...). The filler is one number, or a whole step."""
    rows, lengths, longest = x.rows, x.lengths, int(x.lengths.max(initial=0))
    if steps is not None and steps < longest:
        raise ArgumentError(f"got {steps} as the length to pad to, but a sequence has {longest} steps")
    if filler.size != 1 and filler.shape != rows.shape[1:]:
        raise ShapeError(f"got a padding of shape {filler.shape}, but needs one number, or a step of {rows.shape[1:]}")
    extra = broadcast_to(reshape(filler, ()) if filler.size == 1 else filler, (1, *rows.shape[1:]))
    times = np.arange(longest if steps is None else steps)
    places = np.where(times < lengths[:, None], x.offsets[-1][:-1, None] + times, len(rows))
    return Take()(concatenate([rows, extra]), places)


def unpad_sequences(x: Tensor, lengths: Tensor) -> Ragged:
    """The first `lengths[i]` steps of each sample i of a batch of (samples, steps, ...)."""
    if x.ndim < 2:
        raise ShapeError(f"got the shape {x.shape}, but needs (sequences, steps, ...)")
    (count, steps), counts = x.shape[:2], _one_for_each(lengths, len(x), "lengths")
    for bad in counts[(counts < 0) | (counts > steps)]:
        raise RangeError(f"got the length {bad}, but needs one from 0 to {steps}, the padded length")
    rows = Take()(reshape(x, (count * steps, *x.shape[2:])), _runs(np.arange(count) * steps, counts))
    return Ragged(rows, [offsets_of(counts)])


def repeat_items(x: Tensor | Ragged, offsets: Array) -> Tensor | Ragged:
    """Repeat row or outermost item i as many times as the span i of `offsets` is long."""
    if len(x) != len(offsets) - 1:
        kind = "sequences" if isinstance(x, Ragged) else "rows"
        raise ShapeError(f"got {len(x)} {kind} to repeat, but needs one for each of {len(offsets) - 1} sequences")
    return pick(x, np.repeat(np.arange(len(x)), np.diff(offsets)))
