"""A batch taken apart and put together again: by time step, or by a condition on each item."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demitasse.core.errors import ShapeError
from demitasse.core.spec import Array
from demitasse.ops.ragged import Offsets, Ragged
from demitasse.ops.stepping import Items, cut, items_of, join, leading, parts_of, pick


@dataclass(frozen=True, eq=False)
class Ranking:
    """The sequences of one level, longest first, so that those that go on at any step are the first."""

    offsets: Offsets  # of that level, after those of the levels above it
    order: Array
    counts: list[int]  # of the sequences that have each step
    places: Array  # of the level's items, step after step

    @classmethod
    def of(cls, offsets: Offsets) -> "Ranking":
        lengths = np.diff(offsets[-1])
        order = np.argsort(-lengths, kind="stable")
        times, ranks = np.nonzero(lengths[order] > np.arange(lengths.max(initial=0))[:, None])
        return cls(offsets, order, np.bincount(times).tolist(), offsets[-1][order[ranks]] + times)

    def sort(self, x: Items) -> Items:
        """Put an item for each sequence in the ranking's order."""
        if len(x) != len(self.order):
            raise ShapeError(f"got {len(x)} rows or sequences, but needs one for each of {len(self.order)} sequences")
        return pick(x, self.order)

    def still_going(self, x: Items, time: int) -> Items:
        """Of sorted items, those whose sequences have this step."""
        count = self.counts[time] if time < len(self.counts) else 0
        if len(x) < count:
            raise ShapeError(f"got {len(x)} rows or sequences, but step {time} has {count} sequences")
        return leading(x, count)

    def to_steps(self, x: Ragged) -> list[Items]:
        """A batch for each step."""
        depth = len(self.offsets)
        if len(x.offsets) < depth or not np.array_equal(x.offsets[depth - 1], self.offsets[-1]):
            found, needed = [np.diff(level).tolist() for level in x.offsets], np.diff(self.offsets[-1]).tolist()
            raise ShapeError(f"got sequences of the lengths {found}, but the first input's are {needed}")
        return cut(pick(items_of(x.rows, x.offsets[depth:]), self.places), self.counts)

    def from_steps(self, steps: Sequence[Items]) -> Ragged:
        """The inverse of `to_steps`."""
        if (found := list(map(len, steps))) != self.counts:
            raise ShapeError(f"got steps of {found} rows or sequences, but the input's have {self.counts}")
        rows, inner = parts_of(pick(join(steps), np.argsort(self.places)))
        return Ragged(rows, (*self.offsets, *inner))


def split_by(x: Items, mask: Array) -> tuple[Items, Items]:
    """The items where the mask holds, and the others."""
    return pick(x, np.flatnonzero(mask)), pick(x, np.flatnonzero(mask == 0))


def merge_by(chosen: Items, others: Items, mask: Array) -> Items:
    """The inverse of `split_by`."""
    count = int(np.count_nonzero(mask))
    if (len(chosen), len(others)) != (count, len(mask) - count):
        needed = f"the condition holds for {count} and fails for {len(mask) - count}"
        raise ShapeError(f"got {len(chosen)} and {len(others)} rows or sequences, but {needed}")
    parts = [part for part in (chosen, others) if len(part)] or [chosen]
    return pick(join(parts), np.argsort(np.argsort(mask == 0, kind="stable")))
