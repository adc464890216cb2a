"""The sentences of the Penn Treebank, for language models."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from demitasse.core.errors import ArgumentError
from demitasse.data import checks, downloads
from demitasse.paddle.dataset._files import data_file, member_lines, remembered
from demitasse.paddle.dataset._words import END, START, UNKNOWN, by_frequency, given_dictionary, words_of
from demitasse.paddle.reader.protocol import Reader, Samples
from demitasse.paddle.unsupported import refusing

__all__ = ["DataType", "build_dict", "fetch", "test", "train"]
__getattr__ = refusing(__name__, __all__)

URL = "https://dataset.bj.bcebos.com/imikolov%2Fsimple-examples.tgz"
MD5 = "30177ea32e27c525793142b6bf2c8e2d"

_TRAIN, _TEST = "simple-examples/data/ptb.train.txt", "simple-examples/data/ptb.valid.txt"


class DataType:
    """What a sample is.

    - `NGRAM`: a tuple of n ids in a row, from <s>, the words and <e>.
    - `SEQ`: the pair ([<s>] + ids, ids + [<e>]), if the first is no longer than n or n is not above 0.
    """

    NGRAM = 1  # a tuple of n ids in a row, from <s> words <e>
    SEQ = 2  # ([<s>] + ids, ids + [<e>]), if the first is no longer than n or n is not above 0


def build_dict(min_word_freq: int = 50) -> dict[str, int]:
    """Number the words that occur more than `min_word_freq` times in both files together. <unk> is last."""
    lines = (line for member in _corpus(*downloads.fetch(_data_files())).values() for line in member)
    return by_frequency(Counter(word for line in lines for word in (START, *words_of(line), END)), min_word_freq)


def train(word_idx: Mapping[str, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    """The training sentences, in the form that `DataType` describes."""
    return _reader(_TRAIN, word_idx, n, data_type)


def test(word_idx: Mapping[str, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    """As `train`, for the validation sentences."""
    return _reader(_TEST, word_idx, n, data_type)


def fetch() -> None:
    """Download the archive if it is not there."""
    downloads.fetch(_data_files())


def _data_files() -> list[downloads.DataFile]:
    return [data_file(URL, "imikolov", MD5)]


@remembered
def _corpus(path: Path) -> dict[str, list[str]]:
    return dict(zip((_TRAIN, _TEST), member_lines(path, _TRAIN, _TEST), strict=True))


def _reader(member: str, word_idx: Mapping[str, int], n: int, data_type: int) -> Reader:
    if data_type == DataType.NGRAM:
        ids, n = given_dictionary(word_idx, UNKNOWN), checks.whole_number(n, "the length n of an n-gram")
    elif data_type == DataType.SEQ:
        ids = given_dictionary(word_idx, UNKNOWN, START, END)
    else:
        raise ArgumentError(f"data_type is {data_type!r}, but needs to be DataType.NGRAM or DataType.SEQ")
    (path,) = downloads.fetch(_data_files())

    def samples() -> Samples:
        for line in _corpus(path)[member]:
            sentence = [ids.get(word, ids[UNKNOWN]) for word in (START, *words_of(line), END)]
            if data_type == DataType.NGRAM:
                yield from (tuple(sentence[end - n : end]) for end in range(n, len(sentence) + 1))
            elif n <= 0 or len(sentence) - 1 <= n:
                yield sentence[:-1], sentence[1:]

    return samples
