"""From a list of samples to the Output of each data layer."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from demitasse.core.errors import ArgumentError, DataError, DemitasseError, RangeError, ShapeError
from demitasse.core.graph import Value
from demitasse.core.spec import Array, float32, int64, is_whole
from demitasse.core.tensor import Tensor
from demitasse.core.wording import a_type
from demitasse.ops.ragged import Ragged, offsets_of
from demitasse.paddle.v2.data_type import DataType
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output

Feeding = Mapping[str, int | str] | Sequence[str] | None
_NO_LISTS = str, Mapping, np.ndarray  # an array with axes has passed as a list already


class Feeder:
    def __init__(self, layers: Mapping[str, Node], feeding: Feeding) -> None:
        feeding = list(layers) if feeding is None else feeding
        if isinstance(feeding, list | tuple):
            feeding = {name: column for column, name in enumerate(feeding)}
        if not isinstance(feeding, Mapping):
            raise ArgumentError(f"got feeding={feeding!r}, but needs a dict of columns or a list of names")
        for name in layers:
            if name not in feeding:
                raise ArgumentError(f"feeding gives no column to the data layer {name!r}; it has {list(feeding)}")
            if not (is_whole(feeding[name]) or isinstance(feeding[name], str)):
                raise ArgumentError(f"feeding gives {feeding[name]!r} to {name!r}, but needs a column's number or key")
        self._columns = {node: feeding[name] for name, node in layers.items()}

    def __call__(self, batch: Any) -> list[Output]:
        try:
            return self._outputs(batch)
        except DemitasseError as error:
            advice = ""
            if self._fits([batch]):
                advice += ". The batch looks like one sample, not a list of them: use paddle.batch(reader, size)"
            if is_list(batch) and self._fits([(sample,) for sample in batch]):
                advice += ". A sample is a tuple, even of one column: write (x,)"
            raise type(error)(f"{error}{advice}") from None

    def _fits(self, batch: Any) -> bool:
        try:
            self._outputs(batch)
        except DemitasseError:
            return False
        return True

    def _outputs(self, batch: Any) -> list[Output]:
        if not is_list(batch) or not len(batch):
            raise DataError(f"got {_sketch(batch)} as a batch, but needs a list with at least one sample")
        return [self._output(node, column, batch) for node, column in self._columns.items()]

    def _output(self, node: Node, column: int | str, batch: Sequence[Any]) -> Output:
        try:
            return _read(node, [_item(sample, column) for sample in batch])
        except DemitasseError as whole_error:
            place, error = "the batch", whole_error
            for number, sample in enumerate(batch):  # to name the first that is at fault
                try:
                    _read(node, [_item(sample, column)])
                except DemitasseError as own_error:
                    place, error = f"sample {number}", own_error
                    break
            raise type(error)(f"data layer {node.name!r}, column {column!r} of {place}: {error}") from None


def is_list(items: Any) -> bool:
    return (
        items.ndim > 0 if isinstance(items, np.ndarray) else isinstance(items, Sequence) and not isinstance(items, str)
    )


def _sketch(item: Any) -> str:
    return f"{a_type(item)} of length {len(item)}" if is_list(item) else repr(item)[:60]


def _item(sample: Any, column: int | str) -> Any:
    if isinstance(column, str):
        if not (isinstance(sample, Mapping) and column in sample):
            raise DataError(f"got {_sketch(sample)}, but needs a dict that has this key")
    elif not is_list(sample) or not -len(sample) <= column < len(sample):
        raise DataError(f"got {_sketch(sample)}, but needs a tuple that has this column")
    return sample[column]


def _unpacked(lists: list[Any], needed: str) -> tuple[list[Any], Array]:
    """A set or a dict's items serve as a list. An iterator does not: it would be empty in the next pass."""
    for items in lists:
        if not (is_list(items) or (isinstance(items, Collection) and not isinstance(items, _NO_LISTS))):
            raise DataError(f"got {_sketch(items)}, but needs {needed}")
    return list(itertools.chain.from_iterable(lists)), offsets_of([len(items) for items in lists])


def _read(node: Node, items: list[Any]) -> Output:
    levels = []
    for _ in range(node.level):
        items, level = _unpacked(items, "a list of steps")
        levels.append(level)
    offsets, kind = tuple(levels), node.options["type"]
    if kind == DataType.Dense:
        return Output(_tensor(_vectors(items, node.size)), offsets=offsets)
    if kind == DataType.Index:
        return Output(ids=_tensor(_integers(items, node.size)), offsets=offsets)
    items, rows = _unpacked(items, "a list of indices" if kind == DataType.SparseNonValue else "a list of pairs")
    entries = None
    if kind == DataType.SparseValue:
        pairs = _numbers(items, np.float64) if items else np.zeros((0, 2))
        if pairs.shape != (len(items), 2):
            raise ShapeError(f"got {_sketch(items[0])} in the list, but needs pairs (index, value)")
        items, entries = list(pairs[:, 0]), _tensor(pairs[:, 1].astype(float32))
    return Output(offsets=offsets, columns=Ragged(_tensor(_integers(items, node.size)), [rows]), entries=entries)


def _tensor(array: Array) -> Tensor:
    """Without a copy, since nobody else has the array."""
    return Tensor(Value.of(array))


def _numbers(items: list[Any], dtype: Any) -> Array:
    try:
        with np.errstate(over="ignore"):
            array = np.array(items, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise DataError(f"got what is not a regular array of numbers: {str(error).rstrip('.')}") from None
    if not np.isfinite(array).all():
        raise DataError(f"got {array[~np.isfinite(array)][0]} or None, but needs finite numbers")
    return array


def _each(items: list[Any], dtype: Any) -> list[Array]:
    return [_numbers([item], dtype)[0] for item in items]


def _vectors(items: list[Any], size: int) -> Array:
    try:
        array = _numbers(items, float32) if items else np.zeros((0, size), float32)
    except DataError:  # they may hold as many numbers in different shapes
        array = _numbers([x.reshape(-1) if x.ndim else x for x in _each(items, float32)], float32)
    if array.ndim == 1:
        raise ShapeError(f"got the bare number {array[0]}, but needs a list or array of {size}")
    if array.size != len(array) * size or array.ndim > 4:
        shape = f", in the shape {array.shape[1:]}" * (array.ndim > 2)
        raise ShapeError(f"got {array[0].size} numbers{shape}, but needs {size}{' in up to 3 axes' * (array.ndim > 4)}")
    return array[:, None] if array.ndim == 3 else array


def _integers(items: list[Any], limit: int) -> Array:
    try:
        array = _numbers(items, np.float64)
    except DataError:  # some may be bare, and some in a list of one
        array = _numbers([x.reshape(-1) for x in _each(items, np.float64)], np.float64)
    if array.size != len(items):
        raise ShapeError(f"got {_sketch(items[0])}, but needs one integer")
    if (fractions := array[array != np.floor(array)]).size:
        raise DataError(f"got {fractions[0]}, but needs an integer")
    if (outside := array[(array < 0) | (array >= limit)]).size:
        raise RangeError(f"got the id {outside[0]:.0f}, but needs one from 0 to {limit - 1}")
    return array.astype(int64).reshape(-1)
