"""From the symbol of each step to the text, for nets trained by connectionist temporal classification."""

import numpy as np

from demitasse.core.errors import ShapeError
from demitasse.core.spec import differ
from demitasse.core.tensor import Tensor
from demitasse.ops import elementwise as e
from demitasse.ops.index import Take, arange, argsort, take_along_axis
from demitasse.ops.ragged import Ragged, offsets_of
from demitasse.ops.rules import require_integers
from demitasse.ops.sequence_edits import symbols_of
from demitasse.ops.shape import concatenate, full, reshape


def collapse_paths(paths: Ragged, blank: int, *, merge: bool = True) -> Ragged:
    """Leave out the steps that repeat the one before, if `merge`, and the blanks."""
    symbols, offsets = symbols_of(paths).numpy(), paths.offsets[-1]
    kept = symbols != blank
    if merge:
        starts = np.isin(np.arange(1, len(symbols)), offsets)
        kept[1:] &= starts | (symbols[1:] != symbols[:-1])
    return Ragged(Take()(paths.rows, np.flatnonzero(kept)), (*paths.offsets[:-1], offsets_of(kept)[offsets]))


def collapse_padded_paths(
    paths: Tensor, lengths: Tensor, blank: int, *, merge: bool = True, filler: int = 0
) -> tuple[Tensor, Tensor]:
    """Likewise for (samples, steps), whose shape is kept. Return the texts, and a column of their lengths."""
    require_integers(paths.spec, "paths")
    require_integers(lengths.spec, "lengths")
    if paths.ndim != 2 or differ(lengths.size, paths.shape[0]):
        problem = f"got paths of shape {paths.shape} and lengths of shape {lengths.shape}"
        raise ShapeError(f"{problem}, but needs (samples, steps), and a length for each sample")
    samples, steps = paths.shape
    kept = e.logical_and(e.not_equal(paths, blank), arange(steps) < reshape(lengths, (samples, 1)))
    if merge:
        before = concatenate([full((samples, 1), blank, paths.dtype), paths], 1)[:, :-1]
        kept = e.logical_and(kept, e.not_equal(paths, before))
    counts = reshape(kept.astype(paths.dtype).sum(1), (samples, 1))
    order = argsort(e.where(kept, arange(steps), arange(steps) + steps), 1)
    return e.where(arange(steps) < counts, take_along_axis(paths, order, 1), filler), counts
