"""What the layers that read files have in common."""

import itertools
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from demitasse.caffe import log
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import Blobs, Layer, Resumable
from demitasse.caffe.settings import next_seed
from demitasse.core.device import Device, sent_ahead
from demitasse.core.spec import Array, Shape, float32
from demitasse.data.background import ReadAhead

# Each batch is an array for each top. None in between marks a point at which the thread may be stopped.
Batches = Generator[Sequence[Array] | None, None, None]
Item = TypeVar("Item")


class Place(NamedTuple):
    """Where a layer is in its endless data. Whatever is random there follows from the first two numbers alone."""

    seed: int
    samples: int  # given so far, on all ranks
    rank: int = 0
    ranks: int = 1

    def random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])

    def own(self, items: Iterable[Item]) -> Iterator[Item]:
        """Of the items from here on, those of this rank."""
        return itertools.islice(items, self.rank, None, self.ranks)


# The first number of a purpose.
FOR_SKIPPING, FOR_ORDER, FOR_BATCH = range(3)


class PrefetchingLayer(Layer, Resumable):
    """A layer whose batches are made in a thread, which ends when the layer is dropped."""

    def _open(self, place: Place) -> tuple[Batches, Sequence[Shape]]:
        """Return the batches from a place on, and the shapes of the first.

        They must not refer to the layer, which their thread would then keep alive.
        """
        raise NotImplementedError

    def _start(self, top: Blobs) -> None:
        shapes = self._go_to(Place(next_seed(), 0))
        for blob, shape in zip(top, shapes, strict=False):
            blob.reshape(*shape)
        log.info(f"output data size: {','.join(map(str, shapes[0]))}")

    def _go_to(self, place: Place) -> Sequence[Shape]:
        batches, shapes = self._open(place)
        self._batches = ReadAhead(batches, max(self.layer_param.data_param.prefetch, 1), _sent)
        self._place, self._process = place, os.getpid()
        return shapes

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if self._process != os.getpid():  # a forked child has no reading thread, and must not share open files
            self._go_to(self._place)
        batch = self._batches.take()
        self._place = self._place._replace(samples=self._place.samples + len(batch[0]) * self._place.ranks)
        for blob, values in zip(top, batch, strict=False):  # the labels may have no top
            blob._assign(values)

    def _progress(self) -> dict[str, Array]:
        return {"place": np.array(self._place[:2], np.uint64)}

    def _resume(self, progress: Mapping[str, Array]) -> None:
        seed, samples = progress["place"].tolist()
        self._go_to(Place(seed, samples, *self._part))


def _sent(device: Device, batch: Sequence[Array]) -> Any:
    return sent_ahead(device, [values.astype(float32, copy=False) for values in batch])


def first_sample(options: Any, place: Place) -> int:
    """The number of the place's sample, counted through all passes, after the layer's `rand_skip`."""
    return place.samples + (int(place.random(FOR_SKIPPING).integers(options.rand_skip)) if options.rand_skip else 0)


def source_options(layer_param: Any, block: str) -> Any:
    """Return a layer's block of options, having checked that it names a source and a batch size."""
    options = getattr(layer_param, block)
    if not options.source:
        raise DefinitionError(f"it needs a source in its {block}")
    if not options.batch_size:
        raise DefinitionError(f"it needs a batch_size above 0 in its {block}")
    return options


def warn_of_unused(layer_param: Any, block: str, fields: Sequence[str], better_block: str) -> None:
    """Caffe accepts some settings in two blocks, but reads them from only one."""
    options, used = getattr(layer_param, block), getattr(layer_param, better_block)
    for name in fields:
        if options.HasField(name) and getattr(options, name) != getattr(used, name):
            log.warning(f"Layer {layer_param.name}: {name} has no effect in {block}; it belongs in {better_block}")
