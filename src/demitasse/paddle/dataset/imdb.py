"""Film reviews. A sample is (the ids of a review's words, 0 if it is positive and 1 if negative)."""

import re
import string
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from demitasse.core.errors import DataError
from demitasse.data import downloads
from demitasse.data.formats import reporting_damage, tar_members
from demitasse.io.text import decode_text
from demitasse.paddle.dataset._files import data_file, remembered
from demitasse.paddle.dataset._words import UNKNOWN, by_frequency, given_dictionary, words_of
from demitasse.paddle.reader.protocol import Reader, Samples
from demitasse.paddle.unsupported import refusing

__all__ = ["build_dict", "fetch", "test", "train", "word_dict"]
__getattr__ = refusing(__name__, __all__)

URL = "https://dataset.bj.bcebos.com/imdb%2FaclImdb_v1.tar.gz"
MD5 = "7c2ac02c03563afcf9b574c7e56c153a"

_LABELLED = re.compile(r"aclImdb/(train|test)/(pos|neg)/.*\.txt$")
_CUTOFF = 150
_PLAIN = str.maketrans(string.ascii_uppercase, string.ascii_lowercase, string.punctuation)

_Review = tuple[str, int]
_Order = Callable[[list[_Review], list[_Review]], Iterable[_Review]]


def build_dict(pattern: re.Pattern[str] | str, cutoff: int) -> dict[str, int]:
    """Number the words that occur more than `cutoff` times in the members whose names match. <unk> is last."""
    (path,) = downloads.fetch(_data_files())
    return _dictionary((text for _, text in _texts(path, re.compile(pattern))), cutoff)


def word_dict() -> dict[str, int]:
    """`build_dict` of all the labelled reviews, with a cutoff of 150."""
    return _dictionary(_labelled(*downloads.fetch(_data_files())).values(), _CUTOFF)


def train(word_idx: Mapping[str, int]) -> Reader:
    """The 25,000 training reviews: all the positive ones, and then the negative."""
    return _reader("train", word_idx, chain)


def test(word_idx: Mapping[str, int]) -> Reader:
    """As `train`, for the 25,000 test reviews."""
    return _reader("test", word_idx, chain)


def fetch() -> None:
    """Download the archive if it is not there."""
    downloads.fetch(_data_files())


def _data_files() -> list[downloads.DataFile]:
    return [data_file(URL, "imdb", MD5)]


def _reader(split: str, word_idx: Mapping[str, int], order: _Order) -> Reader:
    return _Reviews(downloads.fetch(_data_files())[0], split, given_dictionary(word_idx, UNKNOWN), order)


@dataclass(frozen=True, eq=False, repr=False)
class _Reviews:
    """A reader that can also be iterated, since until October 2017 `train` and `test` returned the samples."""

    path: Path
    split: str
    ids: dict[str, int]
    order: _Order

    def __call__(self) -> Samples:
        texts, unknown = _labelled(self.path), self.ids[UNKNOWN]
        positive, negative = (
            [(text, label) for name, text in texts.items() if name.startswith(f"aclImdb/{self.split}/{kind}/")]
            for label, kind in enumerate(("pos", "neg"))
        )
        with reporting_damage(self.path):
            if not positive and not negative:
                raise ValueError(f"it has no reviews in aclImdb/{self.split}")
        for text, label in self.order(positive, negative):
            yield [self.ids.get(word, unknown) for word in words_of(text)], label

    __iter__ = __call__


def _dictionary(texts: Iterable[str], cutoff: int) -> dict[str, int]:
    return by_frequency(Counter(chain.from_iterable(map(words_of, texts))), cutoff)


@remembered
def _labelled(path: Path) -> dict[str, str]:
    return dict(_texts(path, _LABELLED))


def _texts(path: Path, pattern: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """Yield the name of each matching member, and its text in lower case and without punctuation."""
    name = None
    for name, content in tar_members(path, pattern.match):
        with reporting_damage(path):
            text = decode_text(content).translate(_PLAIN)
        yield name, text
    if name is None:
        raise DataError(f"{path} has no member whose name matches {pattern.pattern}")
