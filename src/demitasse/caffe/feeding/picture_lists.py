"""The lists of pictures and labels that ImageData and convert_imageset read."""

import os
import re
from typing import NamedTuple

from demitasse.caffe import log
from demitasse.caffe.files.opening import WrongFileError, existing
from demitasse.data import lists

_LEADING_NUMBER = re.compile(r"[+-]?\d{1,9}")


class Entry(NamedTuple):
    """One line of a list."""

    name: str
    label: int
    line: int


def read_list(path: str, root: str) -> tuple[list[Entry], str]:
    """Return the entries, and what goes before their names to make paths."""
    existing(path, "a list of pictures")
    lines = list(lists.filled_lines(path, lambda name: os.path.isfile(prefix_for(root, name) + name)))
    if not lines:
        raise WrongFileError(f"{path} lists no pictures, but needs lines of the form `picture label`")
    if all(os.path.isfile(prefix_for(root, text) + text) for _, text in lines):
        log.warning(f"{path} has no labels; as in Caffe, each is the number that starts the picture's name, or 0")
        entries = [Entry(text, _leading_number(text), number) for number, text in lines]
    else:
        entries = [Entry(*lists.name_and_label(text, f"{path}, line {number}"), number) for number, text in lines]
    for _, label, line in entries:
        if not -(2**31) <= label < 2**31:
            raise WrongFileError(f"{path}, line {line}: the label is {label}, but needs to fit in 32 bits")
    return entries, prefix_for(root, entries[0].name)


def prefix_for(root: str, name: str) -> str:
    """Caffe puts the root before a name with nothing in between. A folder that lacks its final slash gets one."""
    return os.path.join(root, "") if os.path.isdir(root) and not os.path.exists(root + name) else root


def _leading_number(name: str) -> int:
    return int(found[0]) if (found := _LEADING_NUMBER.match(name)) else 0
