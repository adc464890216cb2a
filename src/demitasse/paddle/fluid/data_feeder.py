"""From a list of samples to a feed."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.paddle.fluid.graph.defaults import default_main_program
from demitasse.paddle.fluid.graph.dtypes import numpy_type
from demitasse.paddle.fluid.graph.operators import as_list
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.fluid.running.lod_tensor import LoDTensor
from demitasse.paddle.fluid.running.places import CUDAPlace, Place, cpu_places, cuda_places, require_place
from demitasse.paddle.reader import batch
from demitasse.paddle.reader.protocol import Reader, Samples, one_pass, require_reader
from demitasse.paddle.unsupported import refusing

__all__ = ["DataFeeder"]
__getattr__ = refusing(__name__, __all__)


def columns(samples: Iterable[Any], count: int | None = None) -> list[Sequence[Any]]:
    """Each field of all the samples. They have `count` fields, or else as many as the first."""
    samples = list(samples)
    for place, sample in enumerate(samples):
        try:
            count = len(sample) if count is None else count
            found = len(sample)
        except TypeError:
            raise DTypeError(
                f"got {sample!r} as sample {place}, but needs a tuple with a field for each input"
            ) from None
        if found != count:
            raise ShapeError(f"got {found} fields in sample {place}, but needs {count}, one for each input")
    return list(zip(*samples, strict=True)) if samples else [()] * (count or 0)


def _converted(variable: Variable, items: Sequence[Any]) -> LoDTensor:
    lengths, shape = [], variable.shape
    for _ in range(variable.lod_level):
        try:
            lengths.append(list(map(len, items)))
        except TypeError:
            raise DTypeError(f"got a number where its lod_level of {variable.lod_level} needs a sequence") from None
        items = list(itertools.chain.from_iterable(items))
    try:
        array = np.array(items, numpy_type(variable.dtype))
    except (TypeError, ValueError, OverflowError) as error:
        cure = "samples of different lengths need a lod_level, or padding"
        raise ShapeError(f"got fields that form no array of {numpy_type(variable.dtype)} ({error}); {cure}") from None
    if shape and shape.count(-1) < 2 and array.ndim != len(shape):
        try:
            array = array.reshape(shape)
        except ValueError:
            raise ShapeError(f"got a batch of the shape {array.shape}, which does not fit {shape}") from None
    made = LoDTensor(lengths)
    made._store(array)
    return made


class DataFeeder:
    """Converts each field of the samples to the type, shape and LoD of its variable, which may be given by name."""

    def __init__(
        self, feed_list: Sequence[Variable | str], place: Place | Sequence[Place], program: Program | None = None
    ) -> None:
        for each in as_list(place):
            require_place(each, "DataFeeder")
        block = (program or default_main_program()).global_block()
        self._variables = [block.var(x) if isinstance(x, str) else x for x in as_list(feed_list)]
        if strays := [x for x in self._variables if not isinstance(x, Variable)]:
            raise DTypeError(f"DataFeeder got {strays[0]!r} in its feed_list, but needs variables or their names")
        self.place, self.feed_names = place, [x.name for x in self._variables]

    def _tensors(self, samples: Iterable[Any]) -> list[LoDTensor]:
        with locating(f"the feed of {', '.join(self.feed_names)}"):
            fields = columns(samples, len(self._variables))
        tensors = []
        for variable, items in zip(self._variables, fields, strict=True):
            with locating(f"the feed of {variable.name}"):
                tensors.append(_converted(variable, items))
        return tensors

    def feed(self, iterable: Iterable[Any]) -> dict[str, LoDTensor]:
        """The feed for one batch, which is a list of samples."""
        return dict(zip(self.feed_names, self._tensors(iterable), strict=True))

    def _count(self, num_places: int | None) -> int:
        if num_places is not None:
            return int(num_places)
        if isinstance(self.place, Sequence):
            return len(self.place)
        return len(cuda_places() if isinstance(self.place, CUDAPlace) else cpu_places())

    def feed_parallel(self, iterable: Sequence[Any], num_places: int | None = None) -> Iterator[dict[str, LoDTensor]]:
        """The feeds for a batch for each place."""
        if len(iterable) != (count := self._count(num_places)):
            raise ArgumentError(f"feed_parallel got {len(iterable)} batches, but needs one for each of {count} places")
        return map(self.feed, iterable)

    def decorate_reader(
        self, reader: Reader, multi_devices: bool, num_places: int | None = None, drop_last: bool = True
    ) -> Reader:
        """A reader of feeds from one of batches. With `multi_devices` it gives lists, with a feed for each place."""
        require_reader(reader, "decorate_reader")

        def feeds() -> Samples:
            for samples in one_pass(reader, "decorate_reader"):
                yield self.feed(samples)

        return batch(feeds, self._count(num_places), drop_last) if multi_devices else feeds
