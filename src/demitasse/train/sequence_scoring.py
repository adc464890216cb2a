"""Scores of tagged and of transcribed sequences."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from demitasse.core.errors import ArgumentError, RangeError, ShapeError
from demitasse.core.spec import Array, int64
from demitasse.ops.ragged import Ragged
from demitasse.ops.sequence_edits import symbols_of

_TAGS = {"plain": "I", "IOB": "BI", "IOE": "IE", "IOBES": "BIES"}  # Begin, Inside, End, Single


@dataclass(frozen=True)
class Chunking:
    """A label is `type * number of tags + tag`, and the one after all those stands for "in no chunk"."""

    scheme: str
    types: int
    excluded: Collection[int] = ()

    def __post_init__(self) -> None:
        if self.scheme not in _TAGS:
            raise ArgumentError(f"got the chunk scheme {self.scheme!r}, but needs one of {', '.join(_TAGS)}")

    def chunks(self, labels: Array, offsets: Array) -> set[tuple[int, int, int]]:
        """The first row, last row and type of each chunk in the sequences."""
        letters = np.array(list(_TAGS[self.scheme]))
        if labels.size and labels.max() > (outside := self.types * len(letters)):
            raise RangeError(f"got the label {labels.max()}, but {self.types} {self.scheme} types end at {outside}")
        types, tags = labels // len(letters), letters[labels % len(letters)]
        cuts = np.ones(len(labels) + 1, bool)  # before each row, and after the last
        cuts[1:-1] = (types[1:] != types[:-1]) | np.isin(tags[1:], ["B", "S"]) | np.isin(tags[:-1], ["E", "S"])
        cuts[offsets] = True
        counted = ~np.isin(types, [self.types, *self.excluded])
        firsts, lasts = np.flatnonzero(cuts[:-1] & counted), np.flatnonzero(cuts[1:] & counted)
        return set(zip(firsts.tolist(), lasts.tolist(), types[firsts].tolist(), strict=True))

    def counts(self, predicted: Array, labels: Array, offsets: Array) -> Array:
        """The numbers of chunks that are right, that are predicted, and that are labelled."""
        found, wanted = self.chunks(predicted, offsets), self.chunks(labels, offsets)
        return np.array([len(found & wanted), len(found), len(wanted)], np.float64)


def best_path(scores: Array, blank: int) -> Array:
    """The best class of each step, without repeats and then without blanks."""
    path = scores.argmax(1)
    return path[(np.diff(path, prepend=-1) != 0) & (path != blank)]


def edits(wanted: Array, found: Array) -> tuple[int, int, int]:
    """The substitutions, deletions and insertions that add up to the Levenshtein distance.

    Going back from the ends, a step along both sequences is taken whenever the distances allow it.
    """
    columns = np.arange(len(found) + 1)
    distances = [columns]
    for symbol in wanted:
        above = distances[-1]
        row = np.concatenate([above[:1] + 1, np.minimum(above[1:] + 1, above[:-1] + (found != symbol))])
        distances.append(np.minimum.accumulate(row - columns) + columns)  # insertions carry on along the row
    i, j, substitutions, deletions, insertions = len(wanted), len(found), 0, 0, 0
    while i and j:
        if (cost := int(distances[i][j] - distances[i - 1][j - 1])) in (0, 1):
            i, j, substitutions = i - 1, j - 1, substitutions + cost
        elif distances[i][j] > distances[i - 1][j]:
            i, deletions = i - 1, deletions + 1
        else:
            j, insertions = j - 1, insertions + 1
    return substitutions, deletions + i, insertions + j


def edit_distances(wanted: Ragged, found: Ragged) -> Array:
    """The Levenshtein distance of each pair of innermost sequences."""
    if len(wanted.lengths) != len(found.lengths):
        raise ShapeError(f"got {len(found.lengths)} sequences, but {len(wanted.lengths)} to compare them with")
    sides = (Ragged(symbols_of(x), x.offsets[-1:]).unpack() for x in (wanted, found))
    return np.array([sum(edits(a, b)) for a, b in zip(*sides, strict=True)], int64)


def transcription_errors(wanted: Sequence[Array], found: Sequence[Array]) -> Array:
    """Sums over the pairs: of all edits and of the three kinds, over the longer length; of wrong pairs; and of 1."""
    totals = np.zeros(6)
    for a, b in zip(wanted, found, strict=True):
        shares = np.divide(edits(a, b), max(len(a), len(b), 1))
        totals += np.array([shares.sum(), *shares, shares.any(), 1])
    return totals
