"""`paddle.dataset.imdb`, with positive and negative reviews in turn."""

from collections.abc import Iterator, Mapping
from itertools import chain, zip_longest

from demitasse.paddle.dataset import imdb
from demitasse.paddle.reader.protocol import Reader
from demitasse.paddle.v2.dataset._edition import make_edition_of

make_edition_of(imdb, __name__)


def train(word_idx: Mapping[str, int]) -> Reader:
    """The 25,000 training reviews, positive and negative in turn."""
    return imdb._reader("train", word_idx, _in_turn)


def test(word_idx: Mapping[str, int]) -> Reader:
    """As `train`, for the 25,000 test reviews."""
    return imdb._reader("test", word_idx, _in_turn)


def _in_turn(positive: list[imdb._Review], negative: list[imdb._Review]) -> Iterator[imdb._Review]:
    return filter(None, chain.from_iterable(zip_longest(positive, negative)))
