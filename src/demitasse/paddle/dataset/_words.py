"""Words, and the dictionaries that number them."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from demitasse.core.errors import ArgumentError
from demitasse.core.wording import a_type
from demitasse.data.formats import as_text

START, END, UNKNOWN = "<s>", "<e>", "<unk>"

# Paddle split bytes, so a no-break space belongs to its word.
words_of = re.compile(r"\S+", re.ASCII).findall


def by_frequency(counts: Counter[str], cutoff: float) -> dict[str, int]:
    """Number the words counted more than `cutoff` times, by falling count and then alphabetically. <unk> is last."""
    kept = sorted((-count, word) for word, count in counts.items() if count > cutoff and word != UNKNOWN)
    return {**{word: number for number, (_, word) in enumerate(kept)}, UNKNOWN: len(kept)}


def by_line(lines: Iterable[str]) -> dict[str, int]:
    return {line.strip(string.whitespace): number for number, line in enumerate(lines)}


def inverse(ids: Mapping[str, int]) -> dict[int, str]:
    return {number: word for word, number in ids.items()}


def given_dictionary(word_idx: Mapping[Any, int], *markers: str) -> dict[str, int]:
    """Check a user's dictionary. One that 1.8 made has bytes for words, which would all be unknown here."""
    if not isinstance(word_idx, Mapping):
        raise ArgumentError(f"word_idx is {a_type(word_idx)}, but needs to be a dict from words to ids")
    ids = {as_text(word): number for word, number in word_idx.items()}
    if lacking := [marker for marker in markers if marker not in ids]:
        raise ArgumentError(f"word_idx has no id for {' and '.join(lacking)}, which the reader needs")
    return ids


def sentence_pairs(lines: list[str], member: str) -> Iterator[list[str]]:
    """Yield the two sides of each line that has one tab. Paddle skips other lines, of which real corpora have some."""
    pairs = (sides for line in lines if len(sides := line.strip(string.whitespace).split("\t")) == 2)
    if (first := next(pairs, None)) is not None:
        yield first
        yield from pairs
    else:
        raise ValueError(f"no line of {member} holds a sentence, a tab and its translation")


def translation_sample(
    source: list[str], target: list[str], source_ids: Mapping[str, int], target_ids: Mapping[str, int]
) -> tuple[list[int], list[int], list[int]]:
    """Return the source between its markers, what the decoder is fed, and what it should answer."""
    first, second = (
        [ids.get(word, ids[UNKNOWN]) for word in (START, *words, END)]
        for words, ids in ((source, source_ids), (target, target_ids))
    )
    return first, second[:-1], second[1:]
