"""The window file of R-CNN, which has for each picture

    # INDEX
    PATH
    CHANNELS HEIGHT WIDTH
    COUNT
    LABEL OVERLAP LEFT TOP RIGHT BOTTOM     (COUNT times)

As in Caffe, line breaks count as spaces, except that a path has to stay on one line.
"""

import re
from typing import NamedTuple

import numpy as np

from demitasse.caffe.files.opening import WrongFileError, existing
from demitasse.core.spec import Array
from demitasse.data import lists
from demitasse.io.text import read_text

WINDOW = np.dtype([("picture", "i4"), ("number", "i4"), ("label", "i4"), ("overlap", "f4"), ("box", "i4", 4)])

_SECTION = re.compile(r"#\s*(\d{1,9})\s+(\S.*?)\s+(\d{1,9})\s+\d+\s+\d+\s+(\d{1,9})(?!\S)([^#]*)")
_WHOLE = r"\s+[+-]?\d{1,9}(?:\.0*)?(?!\S)"
_WINDOW = re.compile(rf"{_WHOLE}\s+[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?(?:{_WHOLE}){{4}}")
_WORD = re.compile(r"\S|\Z")


class Picture(NamedTuple):
    """A picture's path, and the line that has it."""

    name: str
    line: int


def read_windows(path: str) -> tuple[list[Picture], Array]:
    """Return the pictures, and an array of WINDOW. A window's `number` counts from 1 within its picture."""
    text = read_text(existing(path, "a window file")).replace("\r\n", "\n").replace("\r", "\n")
    pictures: list[Picture] = []
    windows = []
    position = _next_word(text, 0)
    line = text.count("\n", 0, position) + 1
    while position < len(text):
        if not (section := _SECTION.match(text, position)):
            needed = "`# INDEX`, a picture's path, its channels, height and width, and the number of its windows"
            raise _mistake(path, text, position, needed)
        if int(section[1]) != len(pictures):
            raise _mistake(path, text, position, f"the index {len(pictures)}, since pictures count from 0")
        if int(section[3]) != 3:
            raise _mistake(path, text, section.start(3), "3 channels, since pictures are read in colour")
        windows.append(_windows(section, len(pictures), path))
        pictures.append(Picture(lists.file_name(section[2]), line + text.count("\n", position, section.start(2))))
        line, position = line + section[0].count("\n"), section.end()
    if not pictures:
        raise WrongFileError(f"the window file {path} is empty")
    return pictures, np.concatenate(windows)


def _windows(section: re.Match[str], picture: int, path: str) -> Array:
    text, count, position = section.string, int(section[4]), section.start(5)
    for number in range(1, count + 1):
        if not (window := _WINDOW.match(text, position, section.end())):
            needed = f"window {number} of {count}: a label, an overlap, and left, top, right and bottom in whole pixels"
            raise _mistake(path, text, position, needed)
        position = window.end()
    if _next_word(text, position) < section.end():
        raise _mistake(path, text, position, f"`# {picture + 1}` or the end, since {section[2]} has {count} windows")
    values = np.array(section[5].split(), np.float64).reshape(count, 6)
    windows = np.empty(count, WINDOW)
    windows["picture"], windows["number"] = picture, np.arange(1, count + 1)
    windows["label"], windows["overlap"], windows["box"] = values[:, 0], values[:, 1], values[:, 2:]
    return windows


def _next_word(text: str, position: int) -> int:
    return next(_WORD.finditer(text, position)).start()


def _mistake(path: str, text: str, position: int, needed: str) -> WrongFileError:
    position = _next_word(text, position)
    line, found = text.count("\n", 0, position) + 1, text[position : position + 200].partition("\n")[0]
    return WrongFileError(f"{path}, line {line}: got {repr(found) if found else 'the end'}, but needs {needed}")
