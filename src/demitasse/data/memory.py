"""Data that is already in arrays."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from demitasse.core.errors import ArgumentError, DTypeError, RangeError, ShapeError
from demitasse.data import checks
from demitasse.data.blocks import Array, Block
from demitasse.data.pipeline import Pipeline, pipeline_of
from demitasse.data.sampling import Ids
from demitasse.ops.ragged import Ragged


def arrays(*columns: ArrayLike | Ragged, classes: Iterable[str] | None = None) -> Pipeline:
    """Give an item for each row of the arrays: `arrays(x, y)` gives (x[0], y[0]), and so on.

    Real numbers come out as float32 and whole numbers as int64. A first array of uint8 with three or four axes
    holds pictures, as (N, H, W), (N, C, H, W) or (N, H, W, C), and they come out as (C, H, W), from 0 to 1.
    A second array of one whole number a row holds labels, which `classes` names.
    The arrays are not copied, so a memory map stays on disk. A Ragged gives each item one of its sequences.
    """
    if not columns:
        raise ArgumentError("arrays got nothing, but needs at least one array")
    first, *others = map(_numbers, columns)
    if any(len(other) != len(first) for other in others):
        lengths = [len(column) for column in (first, *others)]
        raise ShapeError(f"arrays got the lengths {lengths}, but needs them all equal")
    ragged = [place for place, column in enumerate(columns) if isinstance(column, Ragged)]
    return pipeline_of(Arrays([_channels_first(first), *others], checks.class_names(classes)), ragged)


class Arrays:
    """The source whose samples are the rows of some arrays."""

    in_memory = True

    def __init__(self, columns: Sequence[Array], classes: tuple[str, ...] | None) -> None:
        self.columns = columns
        self.classes = classes
        labelled = len(columns) > 1 and columns[1].ndim == 1 and columns[1].dtype.kind in "iu"
        self.labels = columns[1].astype(np.int64) if labelled else None
        if self.labels is not None and classes is not None:
            wrong = np.flatnonzero((self.labels < 0) | (self.labels >= len(classes)))
            if len(wrong):
                raise RangeError(
                    f"{self.describe(wrong[0])} has the label {self.labels[wrong[0]]}, "
                    f"but {len(classes)} classes need labels from 0 to {len(classes) - 1}"
                )

    def __len__(self) -> int:
        return len(self.columns[0])

    def read(self, ids: Ids, enough_pixels: int | None) -> Iterable[Block]:
        if all(column.dtype != object for column in self.columns):
            return [Block(self, ids, tuple(column[ids] for column in self.columns))]
        return [Block(self, one, tuple(column[one[0]][None].copy() for column in self.columns)) for one in ids[:, None]]

    def describe(self, sample: int) -> str:
        return f"sample {sample}"


def _numbers(column: ArrayLike | Ragged) -> Array:
    if isinstance(column, Ragged):
        if len(column.offsets) > 1:
            raise ShapeError("arrays got sequences of sequences, but needs a Ragged with one level")
        return np.fromiter(column.unpack(), object, len(column))
    try:
        array = np.asarray(column)
    except ValueError as error:
        raise ShapeError(f"arrays needs the rows of an array to have one shape, or a Ragged: {error}") from None
    if array.dtype.kind not in "biuf":
        raise DTypeError(f"arrays got values of the type {array.dtype}, but needs numbers")
    if array.ndim == 0:
        raise ShapeError(f"arrays got the lone number {array}, but needs a row for each sample")
    return array


def _channels_first(array: Array) -> Array:
    if array.dtype != np.uint8:
        return array
    if array.ndim == 3:
        return array[:, None]
    if array.ndim == 4 and array.shape[3] in (1, 3) and array.shape[1] not in (1, 3):
        return array.transpose(0, 3, 1, 2)
    return array
