"""Semantic roles: the test set of CoNLL 2005, which alone is free.

A sample is one predicate of one sentence, in nine lists of ids as long as the sentence: its words; the five words
around the predicate, each repeated; the predicate's lemma, repeated; a mark on those five words; and the roles.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from demitasse.core.errors import DataError
from demitasse.data import downloads
from demitasse.data.formats import reporting_damage
from demitasse.io.text import decode_text, read_text
from demitasse.io.unpacking import gunzip
from demitasse.paddle.dataset._files import data_file, fetched, lines_of, members_ending_in
from demitasse.paddle.dataset._words import by_line, words_of
from demitasse.paddle.reader.protocol import Reader, Samples
from demitasse.paddle.unsupported import refusing

__all__ = ["fetch", "get_dict", "get_embedding", "test"]
__getattr__ = refusing(__name__, __all__)

DATA_URL = "http://paddlemodels.bj.bcebos.com/conll05st/conll05st-tests.tar.gz"
DATA_MD5 = "387719152ae52d60422c016e92a742fc"
WORDDICT_URL = "http://paddlemodels.bj.bcebos.com/conll05st%2FwordDict.txt"
WORDDICT_MD5 = "ea7fb7d4c75cc6254716f0177a506baa"
VERBDICT_URL = "http://paddlemodels.bj.bcebos.com/conll05st%2FverbDict.txt"
VERBDICT_MD5 = "0d2977293bbb6cbefab5b0f97db1e77c"
TRGDICT_URL = "http://paddlemodels.bj.bcebos.com/conll05st%2FtargetDict.txt"
TRGDICT_MD5 = "d8c7f03ceb5fc2e5a0fa7503a4353751"
EMB_URL = "http://paddlemodels.bj.bcebos.com/conll05st%2Femb"
EMB_MD5 = "bf436eb0faa1f6f9103017f8be57cdb7"
UNK_IDX = 0

_WORDS, _PROPS = "test.wsj.words.gz", "test.wsj.props.gz"
_BRACKETS = re.compile(r"(?:\((?P<opened>[^*]+))?\*(?P<closed>\))?")
_REACH = 2  # words on each side of the predicate

_Dictionaries = tuple[dict[str, int], dict[str, int], dict[str, int]]


def get_dict() -> _Dictionaries:
    """The ids of words, of verbs and of labels. Those are B-x and I-x for each x in alphabetical order, then O."""
    words, verbs, labels = _by_line_numbers()
    roles = sorted({label[2:] for label in labels if label.startswith(("B-", "I-"))})
    return words, verbs, by_line([*(f"{place}-{role}" for role in roles for place in "BI"), "O"])


def get_embedding() -> str:
    """The path of the trained word vectors: 16 bytes, and then 32 float32 values for each word."""
    return str(fetched(_data_files()[4]))


def test() -> Reader:
    """The predicates of the Wall Street Journal's test section."""
    return _reader(get_dict)


def fetch() -> None:
    """Download the files that are not there."""
    downloads.fetch(_data_files())


def _data_files() -> list[downloads.DataFile]:
    return [
        data_file(DATA_URL, "conll05st", DATA_MD5),
        data_file(WORDDICT_URL, "conll05st", WORDDICT_MD5),
        data_file(VERBDICT_URL, "conll05st", VERBDICT_MD5),
        data_file(TRGDICT_URL, "conll05st", TRGDICT_MD5),
        data_file(EMB_URL, "conll05st", EMB_MD5),
    ]


def _by_line_numbers() -> _Dictionaries:
    paths = downloads.fetch(_data_files()[1:4])
    words, verbs, labels = dictionaries = [by_line(lines_of(read_text(path))) for path in paths]
    for path, dictionary in zip(paths, dictionaries, strict=True):
        with reporting_damage(path):
            if not dictionary:
                raise ValueError("it is empty")
    with reporting_damage(paths[2]):
        if "B-V" not in labels:
            raise ValueError("it needs a label on each line, among them B-V")
    return words, verbs, labels


def _reader(dictionaries: Callable[[], _Dictionaries]) -> Reader:
    archive, _, verb_file, label_file = downloads.fetch(_data_files()[:4])
    word_ids, verb_ids, label_ids = dictionaries()

    def known(name: str, ids: dict[str, int], file: Path) -> int:
        if name not in ids:
            raise DataError(f"{archive} uses {name!r}, but {file} has no line for it")
        return ids[name]

    def predicates() -> Samples:
        for words, verb, labels in _predicates(archive):
            centre, length = labels.index("B-V"), len(words)
            padded = [word_ids.get(word, UNK_IDX) for word in (*["bos"] * _REACH, *words, *["eos"] * _REACH)]
            yield (
                padded[_REACH:-_REACH],
                *([word] * length for word in padded[centre : centre + 2 * _REACH + 1]),
                [known(verb, verb_ids, verb_file)] * length,
                [int(abs(place - centre) <= _REACH) for place in range(length)],
                [known(label, label_ids, label_file) for label in labels],
            )

    return predicates


def _predicates(path: Path) -> Iterator[tuple[list[str], str, list[str]]]:
    contents = members_ending_in(path, _WORDS, _PROPS)
    with reporting_damage(path):
        sentences, tables = (_paragraphs(decode_text(gunzip(content, path))) for content in contents)
        for number, (sentence, table) in enumerate(itertools.zip_longest(sentences, tables, fillvalue=()), 1):
            where = f"sentence {number} of {_PROPS}"
            if len(table) != len(sentence):
                raise ValueError(f"{where} has {len(table)} lines, but {_WORDS} has {len(sentence)} words for it")
            if len(set(map(len, table))) != 1:
                raise ValueError(f"the lines of {where} differ in their numbers of columns")
            lemmas, *columns = zip(*table, strict=True)
            verbs = [lemma for lemma in lemmas if lemma != "-"]
            if len(verbs) < len(columns):
                raise ValueError(f"{where} has {len(columns)} columns of roles, but {len(verbs)} predicates")
            for verb, column in zip(verbs, columns, strict=False):
                yield [" ".join(line) for line in sentence], verb, _labels(column, where)


def _paragraphs(text: str) -> list[Sequence[list[str]]]:
    """The fields of each line, in the groups that blank lines set apart."""
    return [list(lines) for filled, lines in itertools.groupby(map(words_of, lines_of(text)), bool) if filled]


def _labels(column: Sequence[str], where: str) -> list[str]:
    """Turn brackets, such as (A0* * *) (V*) *, into labels: B-A0 I-A0 I-A0 B-V O."""
    labels, role = [], None
    for entry in column:
        brackets = _BRACKETS.fullmatch(entry)
        if not brackets or (brackets["closed"] and not (role or brackets["opened"])):
            raise ValueError(f"{where} has {entry!r}, which neither opens, continues nor closes a span")
        role = brackets["opened"] or role
        labels.append(f"{'B' if brackets['opened'] else 'I'}-{role}" if role else "O")
        if brackets["closed"]:
            role = None
    if "B-V" not in labels:
        raise ValueError(f"{where} has a column without a verb, (V*)")
    return labels
