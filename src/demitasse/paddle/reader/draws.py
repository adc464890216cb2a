"""Random choices that `random.seed` and `np.random.seed` fix, even in threads and forked processes.

Threads that shared a generator would take its numbers in the order in which they happened to run, and a process has
only a copy. So they get generators of their own. Their seeds are the caller's next numbers, which are taken away only
if the pass has drawn: one that does not leaves the caller's sequence as it was.
"""

import copy
import random
from collections.abc import Callable, Generator
from contextlib import closing
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from demitasse.paddle.reader.protocol import Reader, Samples

Marked = Generator[tuple[Any, bool], None, None]  # each sample, and whether anything was drawn for it

# It holds a seed until the first draw, since most mappers make none, and a generator takes time to make.
_of_sample: ContextVar[tuple[int, int] | np.random.Generator | None] = ContextVar("draws", default=None)


def below(bound: int) -> int:
    """A whole number from 0 to `bound` - 1."""
    if (source := _of_sample.get()) is None:
        return int(np.random.randint(bound))
    generator = np.random.default_rng(source)
    _of_sample.set(generator)
    return int(generator.integers(bound))


def fingerprint() -> tuple[Any, ...]:
    """It changes with every draw from `random` or `np.random`."""
    _, keys, *rest = np.random.get_state()
    return random.getstate(), np.asarray(keys).tobytes(), *rest


def upcoming() -> tuple[int, int]:
    """The next numbers of `random` and of `np.random`, which stay the next."""
    twin = random.Random(0)
    twin.setstate(random.getstate())
    return twin.getrandbits(32), int(copy.deepcopy(get_bit_generator()).random_raw())


def unmarked(marked: Marked) -> Samples:
    """Yield the samples. At the first that has drawn, use up `upcoming`, so that the next pass gets other seeds."""
    is_used_up = False
    with closing(marked):
        for sample, has_drawn in marked:
            if has_drawn and not is_used_up:
                is_used_up = True
                random.getrandbits(32)
                get_bit_generator().random_raw()
            yield sample


def for_threads(mapper: Callable[[Any], Any]) -> Callable[[tuple[int, Any]], tuple[Any, bool]]:
    """Make `mapper` a function of (place, sample) for one pass, which marks its results."""
    _, seed = upcoming()

    def mapped(numbered: tuple[int, Any]) -> tuple[Any, bool]:
        place, sample = numbered
        token = _of_sample.set((seed, place))
        try:
            return mapper(sample), isinstance(_of_sample.get(), np.random.Generator)
        finally:
            _of_sample.reset(token)

    return mapped


def in_child(reader: Reader, python_seed: str, numpy_seed: list[int]) -> Marked:
    """Seed a forked process, and mark what the reader gives there."""
    random.seed(python_seed)
    set_bit_generator(np.random.MT19937(numpy_seed))  # the old one's lock may have been held at the fork
    before, has_drawn = fingerprint(), False
    for sample in reader():
        has_drawn = has_drawn or fingerprint() != before
        yield sample, has_drawn
