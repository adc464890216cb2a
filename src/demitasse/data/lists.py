"""Data sets given as a text file of pictures and labels."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from demitasse.core.errors import DataError, MissingFileError, RangeError
from demitasse.data import checks
from demitasse.data.files import PathLike, PictureFiles
from demitasse.data.pipeline import Pipeline, pipeline_of
from demitasse.io.text import read_text

LABEL = re.compile(r"([+-]?\d{1,18})(?:\.0*)?")  # a spreadsheet may write 3 as 3.0
CHECKED_FILES = 2000  # looking for every file would take minutes on a large set; the rest are missed when read


def list_file(
    path: PathLike, root: PathLike | None = None, *, classes: Iterable[str] | None = None, channels: int = 3
) -> Pipeline:
    """Give (picture, label) for each line `picture label` of a text file, as Caffe reads them.

    Pictures are found relative to `root`, by default the list's folder, and their names may hold spaces.
    Labels count from 0; `classes` gives them names.
    """
    classes, channels = checks.class_names(classes), checks.channel_count(channels)
    path = Path(path).expanduser()
    root = path.parent if root is None else Path(root).expanduser()
    lines = list(filled_lines(path, lambda name: os.path.isfile(root / name)))
    check_every = len(lines) // CHECKED_FILES + 1
    names: list[str] = []
    labels: list[int] = []
    for number, line in lines:
        where = f"{path}, line {number}"
        name, label = name_and_label(line, where)
        if label < 0 or (classes and label >= len(classes)):
            needed = f"from 0 to {len(classes) - 1}" if classes else "0 or more"
            raise RangeError(f"{where}: the label is {label}, but needs to be {needed}")
        if len(names) % check_every == 0 and not os.path.isfile(root / name):
            raise MissingFileError(
                f"{where}: there is no picture {root / name}; if the names are relative to a folder other than "
                f"{root}, give it as root"
            )
        names.append(name)
        labels.append(label)
    if not names:
        raise DataError(f"{path} lists no pictures, but needs lines of the form `picture label`")
    return pipeline_of(PictureFiles(str(root.absolute()), names, channels, np.array(labels, np.int64), classes))


def filled_lines(path: PathLike, is_file: Callable[[str], bool]) -> Iterator[tuple[int, str]]:
    """Yield the number and the stripped text of each line of a list that is neither blank nor a comment."""
    for number, line in enumerate(map(str.strip, io.StringIO(read_text(path), newline=None)), 1):
        # A file's name may begin with # too.
        if line and (not line.startswith("#") or is_file(line.rsplit(maxsplit=1)[0])):
            yield number, line


def name_and_label(line: str, where: str) -> tuple[str, int]:
    """Split a line of the form `picture label`."""
    *before, word = line.rsplit(maxsplit=1)
    if not before:
        raise DataError(f"{where}: got {line[:200]!r}, but needs a picture, then spaces or a tab, then a label")
    if not (label := LABEL.fullmatch(word)):
        raise DataError(f"{where}: the label is {word[:200]!r}, but needs to be a whole number")
    return file_name(before[0]), int(label[1])


def file_name(name: str) -> str:
    """Return the path that a name in a list stands for."""
    if len(name) > 2 and name[0] == name[-1] == '"':
        name = name[1:-1]
    name = name.replace("\\", "/")  # so that lists written on Windows work everywhere
    return os.fsdecode(name.encode(errors="surrogateescape"))  # UTF-8 names, whatever the locale
