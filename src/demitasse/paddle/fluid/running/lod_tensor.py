"""An array with the offsets of its sequences, as programs feed, fetch and keep it."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from demitasse.core.errors import ArgumentError, DTypeError, RangeError, ShapeError
from demitasse.core.spec import Array
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops.ragged import Ragged
from demitasse.paddle.fluid.graph.dtypes import VarType, var_type
from demitasse.paddle.fluid.graph.lowering import dense
from demitasse.paddle.fluid.graph.members import Refusing
from demitasse.paddle.fluid.running.places import Place, require_place

Levels = Sequence[Sequence[int]]


class NoText(Ragged):
    """A CTC decoder's sequences when all are empty. Operators see no rows, but a fetch gives [[-1]], as in 1.8."""

    __slots__ = ()

    def with_rows(self, rows: TensorLike) -> Ragged:
        other = super().with_rows(rows)
        return NoText(other.rows, other.offsets) if other.rows.shape == self.rows.shape else other


def fetched_array(value: Any) -> Array:
    rows = dense(value, "fetch")
    return np.full((1, 1), -1, rows.dtype) if isinstance(value, NoText) else rows.numpy()


class LoDTensor(Refusing):
    """`np.array(tensor)` gives its values. Its LoD is a list of offsets for each level, the outermost first."""

    def __init__(self, recursive_sequence_lengths: Levels = ()) -> None:
        self._data: Array = None
        self._lod: list[list[int]] = []
        self.set_recursive_sequence_lengths(recursive_sequence_lengths)

    @classmethod
    def _of(cls, value: Any) -> "LoDTensor":
        made = cls()
        made._data = fetched_array(value)
        made.set_lod(value.offsets if isinstance(value, Ragged) else ())
        return made

    def _array(self) -> Array:
        if self._data is None:
            raise ArgumentError("this LoDTensor has no values yet")
        return self._data

    def _value(self) -> Tensor | Ragged:
        return Ragged(self._array(), self._lod) if self._lod else tensor(self._array())

    def _is_initialized(self) -> bool:
        return self._data is not None

    def set(self, array: Any, place: Place | None) -> None:
        """Take a copy of an array."""
        require_place(place, "LoDTensor.set")
        if (values := np.array(array)).dtype.kind not in "biuf":
            raise DTypeError(f"LoDTensor.set got an array of {values.dtype}, but needs numbers")
        self._store(values)

    def _store(self, values: Array) -> None:
        self._data = values

    def shape(self) -> list[int]:
        """The size of each axis, in a list."""
        return [0] if self._data is None else list(self._data.shape)

    def _get_dims(self) -> list[int]:
        return self.shape()

    def _get_float_element(self, offset: int) -> float:
        """Despite the underscores, published programs read their fetches with these."""
        values = self._array()
        if not 0 <= offset < values.size:
            raise RangeError(f"got the offset {offset}, but the LoDTensor has {values.size} elements")
        return float(values.flat[offset])

    _get_double_element = _get_float_element

    def _dtype(self) -> VarType:
        return var_type(self._array().dtype)

    def lod(self) -> list[list[int]]:
        """For each level, the offsets at which its sequences start, and then their end."""
        return [list(level) for level in self._lod]

    def set_lod(self, lod: Levels) -> None:
        """Replace the offsets. Those of each level rise from 0."""
        levels = _levels(lod)
        if any(level[:1] != [0] or level != sorted(level) for level in levels):
            raise ArgumentError(f"got the LoD {levels}, but needs offsets that start at 0 and never fall")
        self._lod = levels

    def recursive_sequence_lengths(self) -> list[list[int]]:
        """For each level, the lengths of its sequences."""
        return [[end - start for start, end in itertools.pairwise(level)] for level in self._lod]

    def set_recursive_sequence_lengths(self, recursive_sequence_lengths: Levels) -> None:
        """Replace the LoD, given as lengths."""
        self.set_lod([list(itertools.accumulate(level, initial=0)) for level in _levels(recursive_sequence_lengths)])

    def has_valid_recursive_sequence_lengths(self) -> bool:
        """Whether each level adds up to the number of items in the next, and the last to the rows."""
        counts = [*(len(level) - 1 for level in self._lod[1:]), *self.shape()[:1]]
        return all(level[-1] == count for level, count in zip(self._lod, counts, strict=False))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array(), dtype)

    def __repr__(self) -> str:
        return f"LoDTensor(lod={self._lod}, data={None if self._data is None else np.array(self)})"


def _levels(given: Levels) -> list[list[int]]:
    try:
        return [[int(number) for number in level] for level in given]
    except (TypeError, ValueError):
        raise DTypeError(f"got {given!r}, but needs a list of whole numbers for each level, such as [[2, 3]]") from None


def create_lod_tensor(data: Any, recursive_seq_lens: Levels, place: Place) -> LoDTensor:
    """From the rows of all the sequences, or from a list of sequences, whose numbers become a column."""
    made = LoDTensor(recursive_seq_lens)
    if isinstance(data, list):
        for lengths in made.recursive_sequence_lengths():
            if (found := [len(item) if hasattr(item, "__len__") else None for item in data]) != lengths:
                raise ShapeError(f"create_lod_tensor got sequences of the lengths {found}, but was told {lengths}")
            data = list(itertools.chain.from_iterable(data))
        data = np.array(data)[..., None]
    made.set(data, place)
    if not made.has_valid_recursive_sequence_lengths():
        raise ShapeError(
            f"create_lod_tensor got {made.shape()[0]} rows, which the lengths {recursive_seq_lens} do not fit"
        )
    return made


def create_random_int_lodtensor(
    recursive_seq_lens: Levels, base_shape: Sequence[int], place: Place, low: int, high: int
) -> LoDTensor:
    """Integers from `low` to `high`, both included, from NumPy's global generator."""
    shape = [sum(recursive_seq_lens[-1]), *base_shape]
    return create_lod_tensor(np.random.randint(low, high + 1, shape, np.int64), recursive_seq_lens, place)
