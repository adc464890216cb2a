"""Readers made from other readers. None of them reads anything until its own generator is iterated."""

import functools
import itertools
import math
import numbers
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from demitasse.core.errors import ArgumentError, DataError
from demitasse.data.background import in_parallel, prefetched
from demitasse.paddle.reader import draws
from demitasse.paddle.reader.protocol import Reader, Samples, one_pass, require_reader
from demitasse.paddle.unsupported import refusing

__all__ = [
    "ComposeNotAligned",
    "batch",
    "buffered",
    "cache",
    "chain",
    "compose",
    "firstn",
    "map_readers",
    "shuffle",
    "xmap_readers",
]
__getattr__ = refusing(__name__, __all__)

_MOST_AHEAD = 1 << 16  # also for a size of 0, which in Paddle sets no limit


class ComposeNotAligned(DataError):
    """The readers given to `compose` differ in length."""


def batch(reader: Reader, batch_size: int, drop_last: bool = False) -> Reader:
    """Give lists of `batch_size` samples. The last may be shorter, unless `drop_last` leaves it out."""
    require_reader(reader, "batch")
    size = int(_number(batch_size, "batch's batch_size", least=1))

    def batches() -> Samples:
        for samples in _lists(one_pass(reader, "batch"), size):
            if len(samples) == size or not drop_last:
                yield samples

    return batches


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """Shuffle each run of `buf_size` samples. `random.seed` fixes the order.

    A sample never leaves its run, so data that are sorted by class need a `buf_size` of all the samples.
    """
    require_reader(reader, "shuffle")
    size = max(math.ceil(_number(buf_size, "shuffle's buf_size", least=0)), 1)

    def shuffled() -> Samples:
        for samples in _lists(one_pass(reader, "shuffle"), size):
            random.shuffle(samples)
            yield from samples
            samples.clear()  # or two buffers would be in memory while the next one fills

    return shuffled


def chain(*readers: Reader) -> Reader:
    """Give the samples of one reader after those of another."""
    _require_readers(readers, "chain")

    def chained() -> Samples:
        for reader in readers:
            yield from one_pass(reader, "chain")

    return chained


def firstn(reader: Reader, n: int) -> Reader:
    """Give the first `n` samples, or all of them if `n` is negative."""
    require_reader(reader, "firstn")
    count = _number(n, "firstn's n")
    if count % 1:
        raise ArgumentError(f"firstn's n is {n!r}, but needs to be a whole number")

    def first() -> Samples:
        yield from itertools.islice(one_pass(reader, "firstn"), None if count < 0 else int(count))

    return first


def map_readers(func: Callable[..., Any], *readers: Reader) -> Reader:
    """Give `func` of one sample from each reader, until the shortest ends."""
    _require_function(func, "map_readers")
    _require_readers(readers, "map_readers")
    if not readers:
        raise ArgumentError("map_readers needs a function and then at least one reader, but got no reader")

    def mapped() -> Samples:
        for samples in zip(*(one_pass(reader, "map_readers") for reader in readers), strict=False):
            yield func(*samples)

    return mapped


def compose(*readers: Reader, check_alignment: bool = True) -> Reader:
    """Join one sample from each reader into a flat tuple. Only samples that are tuples are taken apart.

    Readers of different lengths raise ComposeNotAligned; without `check_alignment`, the shortest ends the pass.
    """
    _require_readers(readers, "compose")
    missing = object()

    def composed() -> Samples:
        passes = (one_pass(reader, "compose") for reader in readers)
        for count, samples in enumerate(itertools.zip_longest(*passes, fillvalue=missing)):
            ended = [sample is missing for sample in samples]
            if any(ended):
                if not check_alignment:
                    return
                raise ComposeNotAligned(
                    f"compose's readers are not aligned: reader {ended.index(True)} ended after {count} samples, but "
                    f"reader {ended.index(False)} has more. To stop at the shortest, pass check_alignment=False"
                )
            yield tuple(part for sample in samples for part in (sample if isinstance(sample, tuple) else (sample,)))

    return composed


def cache(reader: Reader) -> Reader:
    """Read all the samples when the first is needed, and give them from memory ever after."""
    require_reader(reader, "cache")
    everything = functools.cache(lambda: tuple(one_pass(reader, "cache")))

    def cached() -> Samples:
        yield from everything()

    return cached


def buffered(reader: Reader, size: int) -> Reader:
    """Read up to `size` samples ahead, in a thread."""
    require_reader(reader, "buffered")
    depth = _depth(size, "buffered's size")

    def read_ahead() -> Samples:
        return prefetched(one_pass(reader, "buffered"), depth)

    return read_ahead


def xmap_readers(
    mapper: Callable[[Any], Any], reader: Reader, process_num: int, buffer_size: int, order: bool = False
) -> Reader:
    """Give `mapper` of each sample, computed in `process_num` threads, up to `buffer_size` samples ahead.

    The order is always kept, which serves either value of `order`. `np.random.seed` fixes the crops and flips of
    `paddle.image`, whatever the number of threads, but not what `mapper` itself draws from a shared generator.
    """
    _require_function(mapper, "xmap_readers")
    require_reader(reader, "xmap_readers")
    threads = int(_number(process_num, "xmap_readers' process_num", least=1))
    depth = max(_depth(buffer_size, "xmap_readers' buffer_size"), threads)

    def mapped() -> Samples:
        numbered = enumerate(one_pass(reader, "xmap_readers"))
        yield from draws.unmarked(in_parallel(draws.for_threads(mapper), numbered, threads, depth))

    return mapped


def _lists(samples: Iterator[Any], size: int) -> Iterator[list[Any]]:
    while group := list(itertools.islice(samples, size)):
        yield group


def _require_readers(readers: Iterable[Reader], who: str) -> None:
    for reader in readers:
        require_reader(reader, who)


def _require_function(function: object, who: str) -> None:
    if not callable(function):
        raise ArgumentError(f"{who} needs a function as its first argument, but got {function!r}")


def _number(value: Any, what: str, least: float = -math.inf) -> float:
    """Programs often compute sizes with `/`, or write them as 1e4."""
    if not isinstance(value, numbers.Real) or not least <= float(value) < math.inf:
        bound = f" of at least {least}" if least > -math.inf else ""
        raise ArgumentError(f"{what} is {value!r}, but needs to be a number{bound}")
    return min(float(value), 2**62)


def _depth(size: int, what: str) -> int:
    return min(math.ceil(_number(size, what, least=0)) or _MOST_AHEAD, _MOST_AHEAD)
