"""Loaders whose batches come from a reader."""

import warnings
from collections.abc import Sequence
from typing import Any

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError, DemitasseWarning
from demitasse.core.warning import user_line
from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid.data_feeder import DataFeeder, columns
from demitasse.paddle.fluid.graph.defaults import default_main_program, in_dygraph_mode
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.fluid.loading.batches import (
    Pass,
    Read,
    Started,
    for_dygraph,
    for_places,
    names_of,
    place_count,
    tensors_of,
)
from demitasse.paddle.fluid.running.places import CPUPlace, Place
from demitasse.paddle.reader import batch, buffered, map_readers
from demitasse.paddle.reader.processes import in_processes
from demitasse.paddle.reader.protocol import Reader, require_reader

Places = Place | Sequence[Place] | None
_WHO = "DataLoader"


def _without_spare_fields(reader: Reader, names: Sequence[str]) -> Reader:
    """Fluid drops them here alone, and programs count on it to predict from a reader that has labels."""
    origin, has_warned = user_line(), False

    def trimmed(sample: Any) -> Any:
        nonlocal has_warned
        if not isinstance(sample, tuple | list) or len(sample) <= len(names):
            return sample
        if not has_warned:
            has_warned = True
            message = f"a sample has {len(sample)} fields, but the loader feeds only {', '.join(names)}"
            warnings.warn_explicit(f"{message}; the rest are left out", DemitasseWarning, *origin)
        return sample[: len(names)]

    return map_readers(trimmed, reader)


class GeneratorLoader:
    """Reads up to `capacity` batches ahead, in a thread. See `DataLoader.from_generator`."""

    def __init__(
        self,
        feed_list: Sequence[Variable] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
        drop_last: bool = True,
    ) -> None:
        with locating(_WHO):
            self._capacity = whole_number(capacity, "capacity", 1)
        self._is_dygraph, self._feed_list = in_dygraph_mode(), feed_list
        self._names = None if self._is_dygraph else names_of(feed_list, _WHO)
        self.iterable, self._return_list, self._drop_last = iterable or self._is_dygraph, return_list, drop_last
        self._forks, self._places = False, 1
        self._batches: Reader | None = None
        self._pass: Pass | None = None
        self._started = Started(drop_last)
        if not self.iterable:
            self._join_program()

    def _join_program(self) -> None:
        default_main_program()._readers.append(Read(self._started, self._names or []))

    def set_sample_generator(
        self, reader: Reader, batch_size: int, drop_last: bool = True, places: Places = None
    ) -> "GeneratorLoader":
        """Take a reader of samples, each a tuple with a field for each input. Further fields get a warning."""
        require_reader(reader, _WHO)
        if self._names and not any(x.lod_level for x in self._feed_list or ()):
            reader = _without_spare_fields(reader, self._names)
        return self.set_sample_list_generator(batch(reader, batch_size, drop_last), places)

    def set_sample_list_generator(self, reader: Reader, places: Places = None) -> "GeneratorLoader":
        """Take a reader of lists of samples. For a program they are converted as by a DataFeeder."""
        if self._is_dygraph:
            return self._set(lambda samples: tensors_of(columns(samples), None), reader, places)
        return self._set(DataFeeder(self._feed_list or (), CPUPlace())._tensors, reader, places)

    def set_batch_generator(self, reader: Reader, places: Places = None) -> "GeneratorLoader":
        """Take a reader of batches, each with an array or a LoDTensor for each input."""
        count = None if self._names is None else len(self._names)
        return self._set(lambda fields: tensors_of(fields, count), reader, places)

    def _set(self, convert: Any, reader: Reader, places: Places) -> "GeneratorLoader":
        require_reader(reader, _WHO)
        if (count := place_count(places, _WHO)) > 1 and self._is_dygraph:
            raise ArgumentError(f"{_WHO} got {count} places, but in dygraph mode needs one")
        batches, self._places = map_readers(convert, reader), count
        self._batches = (
            in_processes([batches], self._capacity, _WHO) if self._forks else buffered(batches, self._capacity)
        )
        return self

    def _source(self, iterating: bool) -> Reader:
        if self._batches is None:
            raise ArgumentError("the loader has no data yet: give it a reader first, as with set_batch_generator")
        if iterating != bool(self.iterable):
            use = "loop over it, and feed what it gives" if self.iterable else "start() it, and run without a feed"
            raise ArgumentError(f"the loader was made with iterable={self.iterable}, so {use}")
        return self._batches

    def __call__(self) -> "GeneratorLoader":
        return self

    def __iter__(self) -> Pass:
        batches, names = self._source(iterating=True), None if self._return_list else self._names
        items = for_dygraph(batches) if self._is_dygraph else for_places(batches, names, self._places, self._drop_last)
        self._pass = Pass(items)
        return self._pass

    def __next__(self) -> Any:
        """The next batch of the pass that is being iterated."""
        return next(self._pass or iter(self))

    next = __next__

    def start(self) -> None:
        """Begin a pass, from which each run of the program takes a batch."""
        self._started.start(self._source(iterating=False))

    def reset(self) -> None:
        """End the pass, after a run has raised `core.EOFException` or before."""
        self._source(iterating=False)
        self._started.reset()


class PyReader(GeneratorLoader):
    """`DataLoader.from_generator` under its older names."""

    def __init__(
        self,
        feed_list: Sequence[Variable] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
    ) -> None:
        super().__init__(feed_list, capacity, use_double_buffer, iterable, return_list)

    def decorate_sample_generator(
        self, sample_generator: Reader, batch_size: int, drop_last: bool = True, places: Places = None
    ) -> None:
        """See `set_sample_generator`."""
        self.set_sample_generator(sample_generator, batch_size, drop_last, places)

    def decorate_sample_list_generator(self, reader: Reader, places: Places = None) -> None:
        """See `set_sample_list_generator`."""
        self.set_sample_list_generator(reader, places)

    def decorate_batch_generator(self, reader: Reader, places: Places = None) -> None:
        """See `set_batch_generator`."""
        self.set_batch_generator(reader, places)
