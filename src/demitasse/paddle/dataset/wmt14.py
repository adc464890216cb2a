"""French sentences and their English. A sample is ([<s>] + source + [<e>], [<s>] + target, target + [<e>]), in ids."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from demitasse.data import checks, downloads
from demitasse.data.formats import reporting_damage
from demitasse.paddle.dataset._files import data_file, fetched, member_lines, remembered
from demitasse.paddle.dataset._models import parameters_in
from demitasse.paddle.dataset._words import (
    END,
    START,
    UNKNOWN,
    by_line,
    inverse,
    sentence_pairs,
    translation_sample,
    words_of,
)
from demitasse.paddle.reader.protocol import Reader, Samples
from demitasse.paddle.unsupported import refusing

if TYPE_CHECKING:
    from demitasse.paddle.v2.parameters import Parameters

__all__ = ["fetch", "gen", "get_dict", "model", "test", "train"]
__getattr__ = refusing(__name__, __all__)

URL_TRAIN = "http://paddlemodels.bj.bcebos.com/wmt/wmt14.tgz"
MD5_TRAIN = "0791583d57d5beb693b9414c5b36798c"
URL_MODEL = "http://paddlepaddle.bj.bcebos.com/demo/wmt_14/wmt14_model.tar.gz"
MD5_MODEL = "0cb4a5366189b6acba876491c8724fa3"
UNK, UNK_IDX = UNKNOWN, 2

_DICTIONARIES = "src.dict", "trg.dict"
_MARKERS = START, END, UNKNOWN
_LONGEST = 80  # of a source with its two markers, and of a target without


def train(dict_size: int) -> Reader:
    """The training pairs of up to 80 ids. Words beyond the first `dict_size` of a dictionary become <unk>."""
    return _reader("train/train", dict_size)


def test(dict_size: int) -> Reader:
    """As `train`, for the test pairs."""
    return _reader("test/test", dict_size)


def gen(dict_size: int) -> Reader:
    """As `train`, for the pairs to try out generation on."""
    return _reader("gen/gen", dict_size)


def get_dict(dict_size: int, reverse: bool = True) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """The source's and the target's dictionary: from id to word, or from word to id if `reverse` is False."""
    source, target = _dictionaries(downloads.fetch(_data_files())[0], _checked(dict_size))
    return (inverse(source), inverse(target)) if reverse else (source, target)


def model() -> "Parameters":
    """The parameters of the book's translator, for v2."""
    return parameters_in(fetched(data_file(URL_MODEL, "wmt14", MD5_MODEL)), gzipped=True)


def fetch() -> None:
    """Download the sentences if they are not there."""
    downloads.fetch(_data_files())


def _data_files() -> list[downloads.DataFile]:
    return [data_file(URL_TRAIN, "wmt14", MD5_TRAIN)]


def _checked(dict_size: int) -> int:
    return checks.whole_number(dict_size, "dict_size", least=len(_MARKERS))


def _dictionaries(path: Path, size: int) -> list[dict[str, int]]:
    return [by_line(lines[:size]) for lines in _dictionary_lines(path)]


@remembered
def _dictionary_lines(path: Path) -> list[list[str]]:
    dictionaries = member_lines(path, *_DICTIONARIES)
    with reporting_damage(path):
        for name, lines in zip(_DICTIONARIES, dictionaries, strict=True):
            if (first := tuple(line.strip() for line in lines[: len(_MARKERS)])) != _MARKERS:
                raise ValueError(f"{name} starts with the lines {first}, but needs {_MARKERS}")
    return dictionaries


def _reader(member: str, dict_size: int) -> Reader:
    size = _checked(dict_size)
    (path,) = downloads.fetch(_data_files())

    def pairs() -> Samples:
        dictionaries, (lines,) = _dictionaries(path, size), member_lines(path, member)
        with reporting_damage(path):
            for pair in sentence_pairs(lines, member):
                source, target = map(words_of, pair)
                if len(source) + 2 <= _LONGEST and len(target) <= _LONGEST:
                    yield translation_sample(source, target, *dictionaries)

    return pairs
