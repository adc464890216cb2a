"""The parts of a beam search whose loop is the caller's."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from demitasse.core.errors import ShapeError
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops.index import arange, take_along_axis
from demitasse.ops.ragged import Ragged, offsets_of
from demitasse.ops.shape import broadcast_to, stack


class Survivors(NamedTuple):
    """Columns with two levels: the samples' old paths, and each one's extensions, best first."""

    words: Ragged
    scores: Ragged
    parents: Tensor  # the old path of each


def best_extensions(
    scores: Ragged, last_words: Tensor, last_scores: Tensor, words: Tensor, *, width: int, end: int
) -> Survivors:
    """The `width` best ways to go on for each sample, an outermost item of `scores`.

    `words` and `scores` have a row of candidates for each path. A path that has ended only repeats `end`, at the score
    that it has. A sample whose survivors have all ended has none. Of tied candidates, those of the later path win.
    """
    rows, offsets = scores.rows, functools.reduce(lambda outer, inner: inner[outer], scores.offsets)
    if not last_words.size == last_scores.size == len(rows) or words.shape != rows.shape:
        shapes = ", ".join(str(x.shape) for x in (last_words, last_scores, words, rows))
        raise ShapeError(f"got the shapes {shapes}, but needs a word, a score, and two like rows for each path")
    ended = last_words.numpy().reshape(-1, 1) == end
    candidates = np.where(ended, end, words.numpy())
    totals = np.where(ended, last_scores.numpy().reshape(-1, 1), rows.numpy())
    allowed = ~ended | (np.arange(rows.shape[1]) == 0)
    chosen = [np.zeros((2, 0), offsets.dtype)]
    for first, stop in itertools.pairwise(offsets):
        places = np.array(np.nonzero(allowed[first:stop]))
        places[0] += first
        best = places[:, np.lexsort((-places[0], -totals[tuple(places)]))[:width]]
        if not ended[best[0]].all():
            chosen.append(best[:, np.argsort(best[0], kind="stable")])
    parents, columns = np.concatenate(chosen, 1)
    levels = offsets, offsets_of(np.bincount(parents, minlength=len(rows)))
    kept_words, kept_scores = (Ragged(x[parents, columns, None], levels) for x in (candidates, totals))
    return Survivors(kept_words, kept_scores, tensor(parents))


def whole_paths(words: Sequence[Ragged], scores: Sequence[Ragged], *, end: int) -> tuple[Ragged, Ragged]:
    """From each step's `Survivors`, the words and scores of each sample's last paths, best first.

    A path holds `end` only as its last word.
    """
    if not words or len(words) != len(scores):
        raise ShapeError(f"got {len(words)} steps of words and {len(scores)} of scores, but needs as many, at least 1")
    for time, (step, scored) in enumerate(zip(words, scores, strict=True)):
        if (
            len(step.offsets) != 2
            or len(step) != len(words[0])
            or not step.rows.size == scored.rows.size == len(step.rows)
        ):
            raise ShapeError(
                f"step {time} needs a word and a score for each row, in two levels of {len(words[0])} samples"
            )
        if time and len(step.lengths) != len(words[time - 1].rows):
            raise ShapeError(
                f"step {time} extends {len(step.lengths)} paths, but there were {len(words[time - 1].rows)}"
            )
    all_words, all_scores = (np.concatenate([x.rows.numpy().ravel() for x in steps]) for steps in (words, scores))
    starts = offsets_of([len(step.rows) for step in words])
    parents = np.concatenate(
        [starts[time - 1] + np.repeat(np.arange(len(step.lengths)), step.lengths) for time, step in enumerate(words)]
    )
    bounds = [start + step.offsets[1][step.offsets[0]] for start, step in zip(starts, words, strict=False)]
    paths, counts = [], []
    for sample in range(len(words[0])):
        spans = (range(rows[sample], rows[sample + 1]) for rows in reversed(bounds))
        last = sorted(next(filter(None, spans), ()), key=lambda row: -all_scores[row])
        counts.append(len(last))
        for row in last:
            path = [row]
            while path[-1] >= starts[1]:
                path.append(parents[path[-1]])
            paths.append([earlier for earlier in path[:0:-1] if all_words[earlier] != end] + [row])
    places = np.fromiter(itertools.chain.from_iterable(paths), int)
    levels = offsets_of(counts), offsets_of(list(map(len, paths)))
    return Ragged(all_words[places], levels), Ragged(all_scores[places], levels)


def trace_back(words: Tensor, parents: Tensor) -> Tensor:
    """The whole path of each last beam, given each step's words and the beams that they extended.

    All three are (steps, samples, beams).
    """
    if words.ndim != 3 or words.shape != parents.shape:
        raise ShapeError(f"got the shapes {words.shape} and {parents.shape}, but needs (steps, batch, beams) for both")
    beams = [broadcast_to(arange(words.shape[2]), words.shape[1:])]
    for time in range(len(words) - 1, 0, -1):
        beams.append(take_along_axis(parents[time], beams[-1], 1).astype(beams[0].dtype))
    return take_along_axis(words, stack(beams[::-1]), 2) if len(words) else words
