"""The Pipeline: which samples, in what order, changed how, and grouped how."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demitasse.core.errors import ArgumentError, DataError, ShapeError
from demitasse.core.seeds import resolve_seed
from demitasse.data import checks, stages
from demitasse.data.background import Send, prefetched
from demitasse.data.blocks import Item, Source
from demitasse.data.reader import Reader, pieces
from demitasse.data.sampling import Ids, held_out, shuffled

Size = int | Sequence[int]


def pipeline_of(source: Source, ragged: Sequence[int] = ()) -> "Pipeline":
    """Return the pipeline that gives a source's samples as they are."""
    return Pipeline(source, np.arange(len(source), dtype=np.int64), _ragged=tuple(ragged))


@dataclass(frozen=True, eq=False, repr=False)
class Pipeline:
    """A recipe for reading a data set. Get one from a source such as `cifar10`, `folder` or `arrays`.

    Items are tuples, usually (picture, label). A picture is float32 of shape (C, H, W), from 0 to 1.
    Each method returns a new pipeline, and nothing is decoded until it is iterated. Every random choice
    depends only on the stage's seed, the epoch and the sample; a seed of None is drawn when the stage is made.
    """

    # A stage's effect on a sample does not depend on its neighbours, so any chain of calls has this one form.
    _source: Source
    _ids: Ids
    _shuffle_seed: int | None = None
    _limit: int | None = None
    _stages: tuple[stages.Stage, ...] = ()
    _batch_size: int | None = None
    _drop_last: bool = False
    _ragged: tuple[int, ...] = ()  # the parts of an item that are sequences
    _batch_functions: tuple[Callable[..., Any], ...] = ()
    _prefetch_depth: int = 0
    _send: Send | None = None  # for a loop of ours, which takes tensors on its device as well as arrays
    _is_for_all_ranks: bool = False  # they divide each batch, instead of taking one each

    def __len__(self) -> int:
        """The number of items in an epoch: samples, or batches after `batch`."""
        return math.ceil(self._sample_count / (self._batch_size or 1))

    def __iter__(self) -> Iterator[Item]:
        return self.epoch(0)

    def __repr__(self) -> str:
        batches = f" in {len(self)} batches" if self._batch_size else ""
        return f"<Pipeline of {self._sample_count} samples{batches}>"

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The name of each label, if the source has names."""
        return self._source.classes

    @property
    def batch_size(self) -> int | None:
        """The number of samples in a full batch, or None before `batch`."""
        return self._batch_size

    @property
    def seeds(self) -> tuple[int, ...]:
        """The seeds of the random stages, the shuffle's first."""
        seeds = self._shuffle_seed, *(stage.seed for stage in self._stages)
        return tuple(seed for seed in seeds if seed is not None)

    def with_seeds(self, seeds: Iterable[int]) -> "Pipeline":
        """Return the same pipeline with other `seeds`, such as those that a checkpoint kept."""
        given = [resolve_seed(seed) for seed in seeds]
        if len(given) != len(self.seeds):
            raise ArgumentError(f"got {len(given)} seeds, but the pipeline has {len(self.seeds)} random stages")
        shuffle_seed = None if self._shuffle_seed is None else given.pop(0)
        seeded = tuple(stage if stage.seed is None else replace(stage, seed=given.pop(0)) for stage in self._stages)
        return replace(self, _shuffle_seed=shuffle_seed, _stages=seeded)

    # Choosing samples

    def shuffle(self, seed: int | None = None) -> "Pipeline":
        """Give all the samples in a new order each epoch."""
        self._refuse_batches("shuffle")
        return replace(self, _shuffle_seed=resolve_seed(seed))

    def take(self, count: int) -> "Pipeline":
        """Keep the first `count` items. After `shuffle`, those are other samples each epoch."""
        samples = min(checks.whole_number(count, "take's count", 0) * (self._batch_size or 1), self._sample_count)
        if self._shuffle_seed is None:
            return replace(self, _ids=self._ids[:samples])
        return replace(self, _limit=samples)

    def split(self, fraction: float, seed: int = 0) -> tuple["Pipeline", "Pipeline"]:
        """Return (the rest, a held-out part), where the part has `fraction` of each class.

        The same data, fraction and seed always give the same parts, so this seed is not among `seeds`.
        """
        self._refuse_batches("split")
        if self._limit is not None:
            raise ArgumentError("split needs the same samples every epoch; put it before shuffle().take()")
        if not isinstance(fraction, float | np.floating) or not 0 < fraction < 1:
            raise ArgumentError(f"split's fraction is {fraction!r}, but needs to lie between 0 and 1")
        labels = np.zeros_like(self._ids) if self._source.labels is None else self._source.labels[self._ids]
        held = held_out(self._ids, labels, fraction, resolve_seed(seed))
        if held.all() or not held.any():
            raise DataError(f"holding out {fraction} of {len(held)} samples leaves one part empty; it needs more data")
        return replace(self, _ids=self._ids[~held]), replace(self, _ids=self._ids[held])

    # Changing samples

    def map(self, function: Callable[..., Any]) -> "Pipeline":
        """Replace each item by `function(*item)`, which is a tuple or one value. After `batch`, items are batches.

        The function may run in several threads at once, and should depend on its arguments alone.
        """
        if not callable(function):
            raise ArgumentError(f"map got {function!r}, but needs a function")
        if self._batch_size:
            return replace(self, _batch_functions=(*self._batch_functions, function))
        return self._then(stages.Map(function))

    def resize(self, size: Size) -> "Pipeline":
        """Resize pictures to (height, width); or, given one number, their short side to it, keeping their shape."""
        pair = checks.height_and_width(size, "resize's size")
        return self._then(stages.Resize(pair if isinstance(size, Sequence) else pair[0]))

    def center_crop(self, size: Size) -> "Pipeline":
        """Keep the middle of each picture: a square, or (height, width)."""
        return self._then(stages.CenterCrop(checks.height_and_width(size, "center_crop's size")))

    def random_crop(self, size: Size, padding: int = 0, seed: int | None = None) -> "Pipeline":
        """Add `padding` zeros on each side of a picture, then keep a random square, or (height, width)."""
        size = checks.height_and_width(size, "random_crop's size")
        padding = checks.whole_number(padding, "random_crop's padding", 0)
        return self._then(stages.RandomCrop(size, padding, seed=resolve_seed(seed)))

    def random_resized_crop(
        self,
        size: Size,
        area: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        seed: int | None = None,
    ) -> "Pipeline":
        """Cut out a random part of each picture and resize it, as is usual for ImageNet.

        `area` bounds the part's share of the picture, and `ratio` its width over its height.
        """
        size = checks.height_and_width(size, "random_resized_crop's size")
        area = checks.positive_range(area, "random_resized_crop's area")
        ratio = checks.positive_range(ratio, "random_resized_crop's ratio")
        return self._then(stages.RandomResizedCrop(size, area, ratio, seed=resolve_seed(seed)))

    def random_flip(self, seed: int | None = None) -> "Pipeline":
        """Mirror each picture, left to right, half of the time."""
        return self._then(stages.RandomFlip(seed=resolve_seed(seed)))

    def to_channels(self, channels: int) -> "Pipeline":
        """Make pictures grey (1) or RGB (3)."""
        return self._then(stages.ToChannels(checks.channel_count(channels)))

    def normalize(self, mean: float | Sequence[float], std: float | Sequence[float]) -> "Pipeline":
        """Replace pixels by (pixel - mean) / std. Each is one number, or one per channel; see `mean_and_std`."""
        mean, std = checks.finite_numbers(mean, "normalize's mean"), checks.finite_numbers(std, "normalize's std")
        if min(std) <= 0:
            raise ArgumentError(f"normalize's std is {std}, but needs to be above 0")
        return self._then(stages.Normalize(mean, std))

    # Delivering them

    def batch(self, size: int, drop_last: bool = False, *, ragged: Sequence[int] | None = None) -> "Pipeline":
        """Stack every `size` samples. The last batch may be smaller, unless `drop_last` leaves it out.

        `ragged` lists the places in an item of sequences, which are joined into a Ragged instead. By default they are
        the places at which `arrays` got one.
        """
        if not (ragged is None or isinstance(ragged, list | tuple)):
            raise ArgumentError(f"batch got ragged={ragged!r}, but needs a list of places in an item, such as [0]")
        places = self._ragged if ragged is None else tuple(checks.whole_number(n, "a ragged place", 0) for n in ragged)
        if self._batch_size:
            raise ArgumentError(f"the pipeline already gives batches of {self._batch_size}, and needs only one batch()")
        size = checks.whole_number(size, "the batch size")
        return replace(self, _batch_size=size, _drop_last=drop_last, _ragged=places)

    def prefetch(self, depth: int = 2) -> "Pipeline":
        """Prepare up to `depth` items ahead in a thread; 0 turns that off."""
        return replace(self, _prefetch_depth=checks.whole_number(depth, "prefetch's depth", 0))

    def epoch(self, number: int, start: int = 0) -> Generator[Item, None, None]:
        """Yield the items of an epoch, from item `start` on. Earlier ones cost nothing.

        Closing the generator, or dropping it, ends its threads.
        """
        number, start = checks.whole_number(number, "the epoch", 0), checks.whole_number(start, "the start", 0)
        if start > len(self):
            raise ArgumentError(f"the start is {start}, but an epoch has only {len(self)} items")
        ids = self._order(number)[start * (self._batch_size or 1) :]
        if self._batch_size:
            return self._batches_of(number, list(pieces(ids, self._batch_size)))
        return self._ahead(Reader(self._source, self._stages, number).samples(ids))

    # Asking about them

    def labels(self, epoch: int = 0) -> NDArray[np.int64]:
        """Return the source's label for each sample of an epoch, in order, without decoding any picture."""
        if self._source.labels is None:
            raise DataError("this data has no labels; they would be one whole number for each sample")
        return self._source.labels[self._order(checks.whole_number(epoch, "the epoch", 0))]

    def mean_and_std(self, samples: int = 1000) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Measure each channel for `normalize`, on a fixed choice of at most `samples` pictures.

        A channel that never varies gets a deviation of 1.
        """
        ids = np.sort(shuffled(self._ids, 0, 0)[: checks.whole_number(samples, "mean_and_std's samples")])
        if not len(ids):
            raise DataError("mean_and_std got no samples, but needs at least one")
        moments = []
        with closing(Reader(self._source, self._stages, epoch=0).samples(ids)) as items:
            for sample, (picture, *_) in zip(ids, items, strict=True):
                if picture.ndim != 3:
                    name = self._source.describe(sample)
                    raise ShapeError(f"{name} has the shape {picture.shape}, but mean_and_std needs a picture")
                moments.append([picture.mean((1, 2), np.float64), picture.var((1, 2), np.float64)])
        means, variances = np.swapaxes(moments, 0, 1)
        std = np.sqrt(variances.mean(0) + means.var(0))
        return tuple(means.mean(0).tolist()), tuple(np.where(std > 1e-7, std, 1).tolist())

    @property
    def _sample_count(self) -> int:
        count = len(self._ids) if self._limit is None else self._limit
        return count - count % self._batch_size if self._batch_size and self._drop_last else count

    def _batches_of(self, epoch: int, batches: Sequence[Ids]) -> Generator[Item, None, None]:
        reader = Reader(self._source, self._stages, epoch)
        return self._ahead(reader.batches(batches, self._ragged, self._batch_functions))

    def _ahead(self, items: Generator[Item, None, None]) -> Generator[Item, None, None]:
        return prefetched(items, self._prefetch_depth, self._send) if self._prefetch_depth else items

    def _refuse_batches(self, what: str) -> None:
        if self._batch_size:
            raise ArgumentError(f"{what} works on samples, but got batches; put it before batch()")

    def _then(self, stage: stages.Stage) -> "Pipeline":
        if self._batch_functions:
            raise ArgumentError("a picture stage cannot follow a map over batches; put it before batch()")
        return replace(self, _stages=(*self._stages, stage))

    def _order(self, epoch: int) -> Ids:
        ids = self._ids if self._shuffle_seed is None else shuffled(self._ids, self._shuffle_seed, epoch)
        return ids[: self._sample_count]
