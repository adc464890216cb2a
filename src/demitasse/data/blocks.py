"""Blocks, the form in which samples travel from a source through the stages.

NumPy's cost is mostly per call, so stages work on many samples at once wherever their shapes agree.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.data.sampling import Ids
from demitasse.ops.ragged import Ragged

Array = NDArray[Any]
Item = tuple[Any, ...]

MERGED_BYTES = 1 << 20


class Source(Protocol):
    """Samples that can be read in any order, from any thread."""

    labels: NDArray[np.int64] | None
    classes: tuple[str, ...] | None
    in_memory: bool

    def __len__(self) -> int: ...

    def read(self, ids: Ids, enough_pixels: int | None) -> Iterable["Block"]:
        """Give these samples in order. A picture may be shrunk, as long as its short side keeps `enough_pixels`."""

    def describe(self, sample: int) -> str:
        """Name a sample in an error message."""


@dataclass(frozen=True)
class Block:
    """Samples of equal shape. Each column has a row for each sample.

    Pictures are the first column, shaped N, C, H, W, and stay uint8 for as long as they can.
    """

    source: Source
    ids: Ids
    columns: tuple[Array, ...]

    @property
    def name(self) -> str:
        """What errors call the first sample."""
        return self.source.describe(int(self.ids[0]))

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shapes of the parts of one sample."""
        return [column.shape[1:] for column in self.columns]

    def finished(self) -> "Block":
        """Return the block in the types and layouts that a model takes."""
        first, *others = self.columns
        if first.dtype == np.uint8 and first.ndim == 4:
            first = unit_range(first)
        return Block(self.source, self.ids, tuple(dense(standard(column)) for column in (first, *others)))

    def items(self) -> Iterator[Item]:
        """Yield the samples one by one."""
        return zip(*self.columns, strict=True)


def unit_range(pixels: Array) -> NDArray[np.float32]:
    """Turn bytes into numbers from 0 to 1."""
    values: NDArray[np.float32] = np.divide(pixels, 255, dtype=np.float32)
    return values


def standard(column: Array) -> Array:
    """Make real numbers float32 and whole numbers int64."""
    dtype = {"f": np.float32, "i": np.int64, "u": np.int64}.get(column.dtype.kind, column.dtype)
    return column.astype(dtype, copy=False)


def dense(column: Array) -> Array:
    """Make a column contiguous. Pictures may have their channels innermost, which the kernels prefer."""
    if column.ndim == 4 and not column.flags.c_contiguous:
        return np.ascontiguousarray(column.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    return np.ascontiguousarray(column)


def joined(blocks: Iterable[Block]) -> Block:
    """Make one block of several. A misfit is refused as it arrives, before more are decoded."""
    parts: list[Block] = []
    for block in blocks:
        if parts and block.shapes != parts[0].shapes:
            raise ShapeError(
                f"a batch needs samples of one shape, but {_with_shapes(parts[0])} and {_with_shapes(block)}; "
                "put resize((height, width)), or resize(size) and a crop, before batch(); for sequences, use `ragged`"
            )
        parts.append(block)
    if len(parts) == 1:
        return parts[0]
    columns = zip(*(part.columns for part in parts), strict=True)
    return Block(parts[0].source, np.concatenate([part.ids for part in parts]), tuple(map(np.concatenate, columns)))


def joined_ragged(blocks: Iterable[Block], places: Sequence[int]) -> Item:
    """Make a batch whose columns at `places` are sequences of any lengths."""
    parts, batch = list(blocks), {}
    for place in places:
        for part in parts:
            if place >= len(part.columns):
                raise ArgumentError(f"batch got ragged={list(places)}, but {part.name} has {len(part.columns)} parts")
            shape, first = part.columns[place].shape[1:], parts[0].columns[place].shape[1:]
            if not shape or (shape[1:] != first[1:] and (0,) not in (shape, first)):
                problem = f"part {place} of {part.name} has the shape {shape}"
                raise ShapeError(f"{problem}, but needs to be a sequence whose steps are like the others'")
        batch[place] = Ragged.of(sequence for part in parts for sequence in part.columns[place])
    others = (
        Block(part.source, part.ids, tuple(x for place, x in enumerate(part.columns) if place not in batch))
        for part in parts
    )
    stacked = map(standard, joined(others).columns)
    return tuple(batch[place] if place in batch else next(stacked) for place in range(len(parts[0].columns)))


def merged(blocks: Iterable[Block]) -> Iterator[Block]:
    """Join runs of small, like samples. Large ones pass singly, so few are in memory at once."""
    run: list[Block] = []
    for block in blocks:
        if run and not _alike(run[0].columns, block.columns):
            yield joined(run)
            run = []
        run.append(block)
        if len(run) * block.columns[0].nbytes >= MERGED_BYTES:
            yield joined(run)
            run = []
    if run:
        yield joined(run)


def _alike(these: Sequence[Array], those: Sequence[Array]) -> bool:
    return [(column.shape, column.dtype) for column in these] == [(column.shape, column.dtype) for column in those]


def _with_shapes(block: Block) -> str:
    first, *others = block.shapes
    return f"{block.name} has the shape {', '.join(map(str, [first, *filter(None, others)]))}"
