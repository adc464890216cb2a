"""Files that name a net's classes."""

import json
import re
from pathlib import Path

from demitasse.core.errors import DataError
from demitasse.io.text import read_text

_WORDNET_ID = re.compile(r"n\d{8}\s+(?=\S)")
_NUMBERED = re.compile(r"(\d{1,9})(?:\s*[:,;]\s*|\s+)(\S.*)")
_LABEL_MAP = re.compile(r"^\s*item\s*:?\s*\{", re.MULTILINE)


def read_labels(path: Path) -> dict[int, str]:
    """Read a name on each line, with or without its number; JSON; or SSD's label map."""
    text = read_text(path)
    if "\0" in text:
        raise DataError(f"{path} is not text in UTF-8, but needs to hold a class's name on each line")
    if _LABEL_MAP.search(text):
        names = _from_label_map(text, path)
    elif re.match(r'\s*(\{\s*"|\[\s*["\[])', text):
        names = _from_json(text, path)
    else:
        names = _from_lines(text)
    if not names:
        raise DataError(f"{path} names no classes")
    return names


def _from_lines(text: str) -> dict[int, str]:
    lines = [line.strip() for line in re.split(r"[\r\n]", text) if line.strip()]
    numbered = {int(found[1]): found[2] for line in lines if (found := _NUMBERED.fullmatch(line))}
    # Names such as "20 km/h" and "30 km/h" also start with numbers, but not with each in turn.
    if lines and sorted(numbered) in (list(range(len(lines))), list(range(1, len(lines) + 1))):
        return numbered
    return {
        label: found.string[found.end() :] if (found := _WORDNET_ID.match(line)) else line
        for label, line in enumerate(lines)
    }


def _from_json(text: str, path: Path) -> dict[int, str]:
    """A list, or an object with numbers for keys. A name may come after its WordNet ID, in a list."""
    try:
        content = json.loads(text)
        pairs = content.items() if isinstance(content, dict) else enumerate(content)
        names = {int(label): name[-1] if isinstance(name, list) else name for label, name in pairs}
    except (ValueError, IndexError, RecursionError) as error:
        raise DataError(f"{path} needs to be a JSON list of names, or an object of them by number: {error}") from None
    if not all(isinstance(name, str) for name in names.values()):
        raise DataError(f"{path} needs to give each class's name as text")
    return names


def _from_label_map(text: str, path: Path) -> dict[int, str]:
    from demitasse.caffe.files.outline import outline

    names = {}
    for item in outline(text).all("item"):
        label, name = (
            item.value_of("label") or item.value_of("id"),
            item.value_of("display_name") or item.value_of("name"),
        )
        if not re.fullmatch(r"\d{1,9}", label) or not re.fullmatch(r"""(["']).*\1""", name):
            raise DataError(f"{path}:{item.line}: an item needs a `label` that is a number, and a `name` in quotes")
        names[int(label)] = re.sub(r"""\\(["'\\])""", r"\1", name[1:-1])
    return names


def fitted(names: dict[int, str], count: int, has_background: bool) -> dict[int, str] | None:
    """The names as an output with `count` classes numbers them, or None if they are not its names."""
    labels = sorted(names)
    if labels == list(range(1, count + 1)):
        return {label - 1: name for label, name in names.items()}
    if labels != list(range(len(labels))):  # the file gave its own numbers
        return names if labels[0] >= 0 and labels[-1] < count else None
    if has_background and len(labels) == count - 1:
        return {label + 1: name for label, name in names.items()}
    return names if len(labels) == count else None
