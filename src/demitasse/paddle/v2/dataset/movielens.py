"""`paddle.dataset.movielens`, split by Python's random numbers instead of NumPy's."""

import random
from collections.abc import Iterator
from functools import partial

from demitasse.paddle.dataset import movielens
from demitasse.paddle.reader.protocol import Reader
from demitasse.paddle.v2.dataset._edition import make_edition_of

make_edition_of(movielens, __name__)


def train(*, rand_seed: int = 0, test_ratio: float = 0.1) -> Reader:
    """The ratings that `test` leaves."""
    return movielens._reader(partial(_uniform, rand_seed), test_ratio, is_test=False)


def test(*, rand_seed: int = 0, test_ratio: float = 0.1) -> Reader:
    """The ratings for which a uniform number, drawn line by line, is below `test_ratio`."""
    return movielens._reader(partial(_uniform, rand_seed), test_ratio, is_test=True)


def _uniform(seed: int, count: int) -> Iterator[float]:
    generator = random.Random(seed)
    return (generator.random() for _ in range(count))
