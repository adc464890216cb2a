"""Loaders, which read batches ahead while a step runs."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.spec import Array
from demitasse.core.wording import a_type
from demitasse.data.background import prefetched
from demitasse.ops.rules import real_number, whole_number
from demitasse.paddle.fluid.data_feeder import columns
from demitasse.paddle.fluid.dataloader import BatchSampler, Dataset
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.fluid.loading.batches import Pass, for_dygraph, for_places, names_of, place_count, tensors_of
from demitasse.paddle.fluid.loading.generators import GeneratorLoader, Places, PyReader
from demitasse.paddle.reader.processes import in_processes
from demitasse.paddle.reader.protocol import Samples
from demitasse.paddle.unsupported import NotSupportedError, refusing

__all__ = ["DataLoader", "GeneratorLoader", "PyReader", "default_collate_fn"]
__getattr__ = refusing(__name__, __all__)

_AHEAD = 2  # batches, for each place or worker
_MOST_DEALT = 1 << 16  # batches that one set of workers is given, since a sampler may be endless


def default_collate_fn(batch: Sequence[Any]) -> list[Array]:
    """Stack each field of the samples. A sample that is an array is one field."""
    fields = [batch] if isinstance(batch[0], np.ndarray) else columns(batch)
    for place, field in enumerate(fields):
        if len(shapes := set(map(np.shape, field))) > 1:
            raise ShapeError(f"field {place} has the shapes {sorted(shapes)} in one batch; pad them in a collate_fn")
    return list(map(np.stack, fields))


class DataLoader:
    """Batches of a Dataset, read in a thread, or in `num_workers` processes, which keep their order.

    In dygraph mode it gives lists of variables. Otherwise it gives lists with a feed for each place, or with
    `return_list` a list of LoDTensors for each. `timeout` is how many seconds a worker may keep it waiting.
    """

    def __init__(
        self,
        dataset: Dataset,
        feed_list: Sequence[Variable] | None = None,
        places: Places = None,
        return_list: bool = False,
        batch_sampler: BatchSampler | None = None,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
    ) -> None:
        self._places = place_count(places, "DataLoader")
        self._names = None if return_list or in_dygraph_mode() else names_of(feed_list, "DataLoader")
        with locating("DataLoader"):
            if not hasattr(dataset, "__getitem__"):
                raise DTypeError(f"got {a_type(dataset)}, but needs a Dataset; from_generator takes a reader")
            if batch_sampler is not None and (batch_size != 1 or shuffle or drop_last):
                raise ArgumentError("got a batch_sampler, which decides batch_size, shuffle and drop_last by itself")
            if self._places > 1 and in_dygraph_mode():
                raise ArgumentError(f"got {self._places} places, but in dygraph mode needs one")
            self.num_workers, self.timeout = (
                whole_number(num_workers, "num_workers"),
                real_number(timeout, "timeout", 0),
            )
        self.dataset, self.collate_fn, self.worker_init_fn = dataset, collate_fn, worker_init_fn
        self.batch_sampler = (
            BatchSampler(dataset, None, shuffle, batch_size, drop_last) if batch_sampler is None else batch_sampler
        )

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def __iter__(self) -> Pass:
        if in_dygraph_mode():
            return Pass(for_dygraph(self._batches))
        return Pass(for_places(self._batches, self._names, self._places, drop_last=True))

    __call__ = __iter__

    def _batches(self) -> Samples:
        chosen, workers = iter(self.batch_sampler), self.num_workers
        if not workers:
            yield from prefetched(self._loaded(chosen), _AHEAD * self._places)
        while workers and (dealt := list(itertools.islice(chosen, _MOST_DEALT))):
            shares = [functools.partial(self._loaded, dealt[number::workers], number) for number in range(workers)]
            yield from in_processes(shares, _AHEAD * workers, "DataLoader", self.timeout or None, apart=True)()

    def _loaded(self, chosen: Iterable[Sequence[int]], worker: int | None = None) -> Samples:
        if worker is not None and self.worker_init_fn:
            self.worker_init_fn(worker)
        collate, count = self.collate_fn or default_collate_fn, None if self._names is None else len(self._names)
        for indices in chosen:
            yield tensors_of(collate([self.dataset[index] for index in indices]), count)

    @staticmethod
    def from_generator(
        feed_list: Sequence[Variable] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
        use_multiprocess: bool = False,
        drop_last: bool = True,
    ) -> GeneratorLoader:
        """A loader to give a reader to. Unless it is `iterable`, it feeds the default program's runs by itself.

        `drop_last` leaves out last batches that are fewer than the places. In dygraph mode, `use_multiprocess` reads
        in a forked process.
        """
        loader = GeneratorLoader(feed_list, capacity, use_double_buffer, iterable, return_list, drop_last)
        loader._forks = use_multiprocess and in_dygraph_mode()
        return loader

    @staticmethod
    def from_dataset(dataset: Any, places: Places, drop_last: bool = True) -> None:
        """Not supported, as `fluid.DatasetFactory` is not."""
        raise NotSupportedError("DataLoader.from_dataset is not supported; the nearest that is: from_generator")
