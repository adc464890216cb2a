"""A batch is a list with a LoDTensor for each input. This makes them, and hands them to a loop or to a program."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.wording import a_type
from demitasse.paddle.fluid.core import EOFException
from demitasse.paddle.fluid.dygraph.variables import VarBase
from demitasse.paddle.fluid.graph.operators import as_list
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.fluid.running.lod_tensor import LoDTensor
from demitasse.paddle.fluid.running.places import Place, require_place
from demitasse.paddle.reader import batch
from demitasse.paddle.reader.protocol import Reader, Samples, one_pass

Batch = list[LoDTensor]


def place_count(places: Place | Sequence[Place] | None, who: str) -> int:
    for place in as_list(places):
        require_place(place, who)
    return len(as_list(places)) or 1


def names_of(feed_list: Any, who: str) -> list[str]:
    if not (variables := as_list(feed_list)) or not all(isinstance(x, Variable) for x in variables):
        raise DTypeError(f"{who} got feed_list={feed_list!r}, but needs a list of the program's inputs")
    return [x.name for x in variables]


def _tensor(field: Any, place: int) -> LoDTensor:
    """A copy, since the reader may fill its arrays again while this waits."""
    made = LoDTensor(field.recursive_sequence_lengths() if isinstance(field, LoDTensor) else ())
    try:
        made._store(array := np.array(field, ndmin=1))
    except ValueError:
        cure = "pad them, or use fluid.create_lod_tensor"
        raise ShapeError(f"the loader got lists of different lengths in field {place} of a batch; {cure}") from None
    if array.dtype.kind not in "biuf":
        raise DTypeError(f"the loader got {array.dtype} in field {place} of a batch, but needs numbers")
    return made


def tensors_of(fields: Any, count: int | None) -> Batch:
    if isinstance(fields, dict | LoDTensor) or not hasattr(fields, "__iter__"):
        raise DTypeError(f"the loader got {a_type(fields)} as a batch, but needs a list with each input's array")
    fields = list(fields)
    if count is not None and len(fields) != count:
        raise ShapeError(f"the loader got {len(fields)} arrays in a batch, but needs one for each of {count} inputs")
    return [_tensor(field, place) for place, field in enumerate(fields)]


class Pass:
    """An iterator, also under Python 2's name for its method. Dropping it ends the threads and processes behind it."""

    def __init__(self, items: Samples) -> None:
        self._items = items

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._items)

    next = __next__


def for_dygraph(batches: Reader) -> Samples:
    with closing(one_pass(batches, "the loader")) as found:
        for tensors in found:
            yield [VarBase(x._value()) for x in tensors]


def for_places(batches: Reader, names: list[str] | None, places: int, drop_last: bool) -> Samples:
    """Lists with a batch for each place: a feed, or without `names` a list."""
    with closing(one_pass(batch(batches, places, drop_last), "the loader")) as groups:
        for group in groups:
            yield group if names is None else [dict(zip(names, tensors, strict=True)) for tensors in group]


class Started:
    """The batches that runs take, from `start` until they raise EOFException."""

    def __init__(self, drop_last: bool = True) -> None:
        self._batches: Samples | None = None
        self._drop_last = drop_last

    def start(self, batches: Reader) -> None:
        self.reset()
        self._batches = one_pass(batches, "the loader")

    def reset(self) -> None:
        batches, self._batches = self._batches, None
        if batches is not None:
            batches.close()

    def take(self, places: int) -> list[Batch]:
        if self._batches is None:
            raise ArgumentError("the program's reader is not running: call its start() first, and again after reset()")
        group = [found for _, found in zip(range(places), self._batches, strict=False)]
        if len(group) < (places if self._drop_last else 1):
            raise EOFException("the reader has no more batches: call its reset(), and start() for another pass")
        return group


class Read:
    """One of `Program._readers`: it feeds these variables."""

    def __init__(self, source: Started, names: list[str]) -> None:
        self._source, self.names = source, names

    def _next_feed(self, places: int) -> list[dict[str, LoDTensor]]:
        return [dict(zip(self.names, tensors, strict=True)) for tensors in self._source.take(places)]
