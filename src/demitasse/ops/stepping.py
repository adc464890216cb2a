"""A loop over the steps of ragged sequences, around any function of tensors."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demitasse.core.op import Gradients, Op
from demitasse.core.spec import Array, Shape, Spec
from demitasse.core.tensor import Tensor
from demitasse.ops.index import Take
from demitasse.ops.ragged import Offsets, Ragged, offsets_of, take_items
from demitasse.ops.shape import concatenate, zeros

Items = Tensor | Ragged  # a row, or a sequence, for each of a batch
Step = Callable[[list[Items], list[Items], list[Items]], tuple[Sequence[Items], Sequence[Items]]]


@dataclass(frozen=True)
class Cut(Op):
    """Runs of rows. As slices, each would get a gradient of the size of the whole."""

    counts: Shape

    def shape(self, x: Spec) -> list[Spec]:
        return [Spec((count, *x.shape[1:]), x.dtype) for count in self.counts]

    def reference(self, xp: Any, x: Array) -> list[Array]:
        return [x[start:end] for start, end in itertools.pairwise(itertools.accumulate(self.counts, initial=0))]

    def gradient(self, g: Any, y: Any, x: Tensor) -> Gradients:
        pairs = zip(g, y, strict=True) if len(self.counts) > 1 else [(g, y)]
        return [lambda: concatenate([zeros(*part.spec) if seed is None else seed for seed, part in pairs])]


def items_of(rows: Tensor, offsets: Offsets) -> Items:
    return Ragged(rows, offsets) if offsets else rows


def parts_of(items: Items) -> tuple[Tensor, Offsets]:
    return (items.rows, items.offsets) if isinstance(items, Ragged) else (items, ())


def pick(items: Items, indices: Array) -> Items:
    """Select items, in any order and any number of times."""
    rows, offsets = parts_of(items)
    places, offsets = take_items(offsets, indices)
    return items_of(Take()(rows, places), offsets)


def cut(items: Items, counts: Sequence[int]) -> list[Items]:
    rows, offsets = parts_of(items)
    runs = [take_items(offsets, np.arange(start, end)) for start, end in itertools.pairwise(offsets_of(counts))]
    pieces = Cut(tuple(len(places) for places, _ in runs)).apply(rows)
    return [items_of(piece, levels) for piece, (_, levels) in zip(pieces, runs, strict=True)]


def join(pieces: Sequence[Items]) -> Items:
    rows, offsets = zip(*map(parts_of, pieces), strict=True)
    levels = (offsets_of(np.concatenate(list(map(np.diff, level)))) for level in zip(*offsets, strict=True))
    return items_of(concatenate(rows), tuple(levels))


def leading(items: Items, count: int) -> Items:
    return items if len(items) == count else cut(items, [count, len(items) - count])[0]


def step_through(
    step: Step,
    offsets: Array,
    sequences: Sequence[Ragged],
    fixed: Sequence[Items],
    state: Sequence[Items],
    *,
    reverse: bool = False,
) -> list[Ragged]:
    """Run `outputs, state = step(current, fixed, state)` along sequences whose outermost level is `offsets`.

    A step of a sequence of sequences is a sequence. Each call gets the samples that have not ended, and the outputs
    come back as sequences with every step in its place.
    """
    lengths = np.diff(offsets)
    order = np.argsort(-lengths, kind="stable")  # so those that go on are always the first
    alive = [order[lengths[order] > time] for time in range(max(lengths.max(initial=0), 1))]
    places = np.concatenate([offsets[now + 1] - 1 - t if reverse else offsets[now] + t for t, now in enumerate(alive)])
    counts = [len(now) for now in alive]
    steps = [cut(pick(items_of(x.rows, x.offsets[1:]), places), counts) for x in sequences]
    fixed, state = [pick(x, order) for x in fixed], [pick(x, order) for x in state]
    history = []
    for time, count in enumerate(counts):
        fixed = [leading(x, count) for x in fixed]
        outputs, state = step([x[time] for x in steps], fixed, [leading(x, count) for x in state])
        history.append(outputs)
    gathered = (parts_of(pick(join(pieces), np.argsort(places))) for pieces in zip(*history, strict=True))
    return [Ragged(rows, (offsets, *inner)) for rows, inner in gathered]
