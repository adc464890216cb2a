"""Captions in English and German (Multi30K). Samples are those of `wmt14`, with no limit on their length."""

from collections import Counter
from pathlib import Path
from typing import Any

from demitasse.core.errors import ArgumentError
from demitasse.data import checks, downloads
from demitasse.data.formats import reporting_damage
from demitasse.paddle.dataset._files import data_file, member_lines, remembered
from demitasse.paddle.dataset._words import END, START, UNKNOWN, by_line, inverse, sentence_pairs, translation_sample
from demitasse.paddle.reader.protocol import Reader, Samples
from demitasse.paddle.unsupported import refusing

__all__ = ["fetch", "get_dict", "test", "train", "validation"]
__getattr__ = refusing(__name__, __all__)

DATA_URL = "http://paddlemodels.bj.bcebos.com/wmt/wmt16.tar.gz"
DATA_MD5 = "0c38be43600334966403524a40dcd81e"
TOTAL_EN_WORDS, TOTAL_DE_WORDS = 11250, 19220
START_MARK, END_MARK, UNK_MARK = _MARKERS = START, END, UNKNOWN

_LANGUAGES = "en", "de"  # in the order of a line's sides
_TRAIN = "wmt16/train"


def train(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    """The training pairs, from "en" to German or from "de" to English."""
    return _reader(_TRAIN, src_dict_size, trg_dict_size, src_lang)


def test(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    """As `train`, for the test pairs."""
    return _reader("wmt16/test", src_dict_size, trg_dict_size, src_lang)


def validation(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    """As `train`, for the validation pairs."""
    return _reader("wmt16/val", src_dict_size, trg_dict_size, src_lang)


def get_dict(lang: str, dict_size: int, reverse: bool = False) -> dict[Any, Any]:
    """From word to id, or the reverse: <s>, <e>, <unk>, and then the training words by falling count."""
    side = _side(lang)
    size = _capped(dict_size, side)
    ids = by_line(_ranked_words(*downloads.fetch(_data_files()))[side][:size])
    return inverse(ids) if reverse else ids


def fetch() -> None:
    """Download the archive if it is not there."""
    downloads.fetch(_data_files())


def _data_files() -> list[downloads.DataFile]:
    return [data_file(DATA_URL, "wmt16", DATA_MD5)]


def _side(language: str) -> int:
    if language not in _LANGUAGES:
        raise ArgumentError(f"the language is {language!r}, but needs to be 'en' or 'de'")
    return _LANGUAGES.index(language)


def _capped(size: int, side: int) -> int:
    return min(checks.whole_number(size, "a dictionary's size", len(_MARKERS)), (TOTAL_EN_WORDS, TOTAL_DE_WORDS)[side])


def _pairs(path: Path, member: str) -> list[list[str]]:
    (lines,) = member_lines(path, member)
    with reporting_damage(path):
        return list(sentence_pairs(lines, member))


@remembered
def _ranked_words(path: Path) -> list[list[str]]:
    pairs = _pairs(path, _TRAIN)
    counts = (Counter(word for pair in pairs for word in pair[side].split() if word not in _MARKERS) for side in (0, 1))
    return [[*_MARKERS, *(word for word, _ in count.most_common())] for count in counts]  # ties by first use


def _reader(member: str, source_size: int, target_size: int, language: str) -> Reader:
    source, target = _side(language), 1 - _side(language)
    sizes = {source: _capped(source_size, source), target: _capped(target_size, target)}
    (path,) = downloads.fetch(_data_files())

    def pairs() -> Samples:
        dictionaries = [by_line(_ranked_words(path)[side][: sizes[side]]) for side in (source, target)]
        for pair in _pairs(path, member):
            yield translation_sample(pair[source].split(), pair[target].split(), *dictionaries)

    return pairs
