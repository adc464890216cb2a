"""A batch of sequences of different lengths, laid end to end with no padding."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from demitasse.core.context import located, locating
from demitasse.core.errors import ArgumentError, DTypeError, RangeError, ShapeError
from demitasse.core.operand import Operand
from demitasse.core.spec import Array, differ, int64
from demitasse.core.tensor import Tensor, TensorLike, as_array, tensor
from demitasse.core.wording import a_type

Offsets = tuple[Array, ...]


class Ragged:
    """Sequences of rows. With one level of offsets, sequence i is `rows[offsets[0][i] : offsets[0][i + 1]]`.

    More levels make sequences of sequences: the outermost comes first, and each but the last indexes the next.
    """

    __slots__ = ("_offsets", "_rows")

    def __init__(self, rows: TensorLike, offsets: Sequence[Any]) -> None:
        self._rows = tensor(rows)
        with locating("Ragged"):
            self._offsets = _checked(offsets)
        self._require_fit()

    @classmethod
    def of(cls, sequences: Iterable[Any], dtype: Any = None) -> "Ragged":
        """Join arrays or lists whose first axes differ in length."""
        with locating("Ragged.of"):
            given = list(sequences)
            if any(isinstance(sequence, Operand) for sequence in given):
                cure = "give `Ragged` their concatenation and offsets"
                raise DTypeError(f"got tensors, and reading their values would cut off their gradients; {cure}")
            arrays = [as_array(sequence, dtype, copy=None) for sequence in given]
            if not arrays:
                raise ArgumentError("got no sequences, but needs at least one")
            # An empty list says nothing of the rows' shape and type.
            telling = [array for array in arrays if array.shape != (0,)] or arrays
            for array in telling:
                if not array.ndim:
                    raise ShapeError(f"got the number {array}, but needs a sequence")
                if array.shape[1:] != telling[0].shape[1:]:
                    shapes = f"{telling[0].shape} and {array.shape}"
                    raise ShapeError(f"got sequences of shape {shapes}, but only their lengths may differ")
        kinds = {array.dtype for array in telling}
        floats = [kind for kind in kinds if kind.kind == "f"]  # NumPy would join int64 and float32 into float64
        rows = np.concatenate(telling, dtype=np.result_type(*(floats or kinds)))
        return cls(rows, [offsets_of([len(array) for array in arrays])])

    @property
    def rows(self) -> Tensor:
        """The steps of all the sequences, along the first axis."""
        return self._rows

    @property
    def offsets(self) -> Offsets:
        """A read-only int64 array for each level, which starts at 0 and has one more entry than the level has items."""
        return self._offsets

    @property
    def lengths(self) -> Array:
        """The number of rows in each innermost sequence."""
        return self._offsets[-1][1:] - self._offsets[-1][:-1]

    def with_rows(self, rows: TensorLike) -> "Ragged":
        """The same sequences with other rows, such as a layer's output for `rows`."""
        other = object.__new__(Ragged)
        other._rows, other._offsets = tensor(rows), self._offsets
        other._require_fit()
        return other

    def unpack(self) -> list[Any]:
        """An array for each sequence, in nested lists if there are several levels."""
        items: Any = self._rows.numpy()
        for level in reversed(self._offsets):
            items = [items[start:end] for start, end in itertools.pairwise(level)]
        return list(items)

    def __len__(self) -> int:
        """The number of outermost items."""
        return len(self._offsets[0]) - 1

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise DTypeError("got a Ragged, but needs a tensor; work on its `rows`, and put them back with `with_rows`")

    def __repr__(self) -> str:
        return f"Ragged({len(self)} sequences, rows of shape {self._rows.shape}, dtype={self._rows.dtype})"

    def _require_fit(self) -> None:
        count = int(self._offsets[-1][-1])
        if not self._rows.ndim or differ(self._rows.shape[0], count):
            problem = f"got rows of shape {self._rows.shape}, but the sequences have {count} steps in all"
            raise located(ShapeError(problem), "Ragged")


def _checked(offsets: Sequence[Any]) -> Offsets:
    if not isinstance(offsets, Sequence) or not offsets:
        raise ArgumentError("needs a list with the offsets of each level, such as [[0, 2, 5]]")
    levels = []
    for given in offsets:
        level = as_array(given, copy=None)
        if level.ndim != 1 or not level.size or level.dtype.kind != "i":
            raise ArgumentError(f"got the offsets {given}, but needs a list of integers for each level: [[0, 2, 5]]")
        if level[0] != 0 or (level[1:] < level[:-1]).any():
            raise ArgumentError(f"got the offsets {level}, but needs ones that start at 0 and never fall")
        levels.append(level.astype(int64))
        levels[-1].flags.writeable = False
    for outer, inner in itertools.pairwise(levels):
        if outer[-1] != len(inner) - 1:
            raise ShapeError(f"got offsets that end at {outer[-1]}, but the next level has {len(inner) - 1} items")
    return tuple(levels)


def require_ragged(x: Any, what: str) -> None:
    if not isinstance(x, Ragged):
        raise located(DTypeError(f"got {a_type(x)}, but needs a Ragged; make one with `Ragged.of`"), what)


def same_rows(a: TensorLike, b: TensorLike, what: str) -> tuple[Tensor, Tensor]:
    """Two tensors, or the rows of two Raggeds, which must hold sequences of the same lengths."""
    if not isinstance(a, Ragged) and not isinstance(b, Ragged):
        return tensor(a), tensor(b)
    if not (isinstance(a, Ragged) and isinstance(b, Ragged)):
        problem = "got a Ragged and a tensor, but needs two of a kind; pool the sequences, or make both Ragged"
        raise located(DTypeError(problem), what)
    if len(a.offsets) != len(b.offsets) or not all(map(np.array_equal, a.offsets, b.offsets)):
        raise located(ShapeError(f"got sequences of the lengths {a.lengths} and {b.lengths}, but needs the same"), what)
    return a.rows, b.rows


def offsets_of(lengths: Sequence[int] | Array) -> Array:
    """One level of offsets, for sequences of these lengths."""
    offsets = np.zeros(len(lengths) + 1, int64)
    offsets[1:] = np.cumsum(lengths)
    return offsets


def take_items(offsets: Offsets, indices: Sequence[int] | Array) -> tuple[Array, Offsets]:
    """Select outermost items, in any order and any number of times. Return their rows' indices, and their offsets.

    With no levels, the items are the rows.
    """
    picked, levels = np.asarray(indices, int64), []
    if offsets and (bad := picked[(picked < 0) | (picked >= len(offsets[0]) - 1)]).size:
        raise RangeError(f"take_items: got the index {bad[0]}, but there are {len(offsets[0]) - 1} sequences")
    for level in offsets:
        starts = level[picked]
        lengths = level[picked + 1] - starts
        levels.append(offsets_of(lengths))
        picked = np.repeat(starts - levels[-1][:-1], lengths) + np.arange(levels[-1][-1])
    return picked, tuple(levels)


def time_steps(xp: Any, offsets: Array, reverse: bool = False) -> Iterator[tuple[Array, Array]]:
    """For each step in turn, the sequences that are long enough to have it, and their rows."""
    lengths = offsets[1:] - offsets[:-1]
    for time in range(int(lengths.max()) if len(lengths) else 0):
        live = xp.flatnonzero(lengths > time)
        yield live, offsets[live + 1] - 1 - time if reverse else offsets[live] + time
