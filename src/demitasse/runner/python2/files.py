"""Files that serve for text and for bytes, in any mode.

They are binary files, which is what `tarfile`, `pickle` and NumPy need. They also take strings, and their lines are
strings. A `read` in the Python 2 program itself goes through `read` below, and so can give text.
"""

import atexit
import bz2
import gzip
import io
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from demitasse.runner.python2.strings import Bytes, bytes_of, text_of


class File:
    """Goes before a class of binary files."""

    reads_text = False
    universal_newlines = False
    unbuffered = False
    flush: Any
    read: Any
    readline: Any

    def write(self, data: Any) -> int:
        count: int = super().write(bytes_of(data))  # type: ignore[misc]
        if self.unbuffered:
            self.flush()
        return count

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)

    def __next__(self) -> Any:
        if line := read_line(self):
            return line
        raise StopIteration


def read(file: File, size: int = -1) -> str | bytes:
    data = file.read(size)
    return _text(file, data) if file.reads_text else Bytes(data)


def read_line(file: File, size: int = -1) -> str:
    return _text(file, file.readline(size))


def _text(file: File, data: bytes) -> str:
    text: str = text_of(data)
    return text.replace("\r\n", "\n").replace("\r", "\n") if file.universal_newlines else text


class Reader(File, io.BufferedReader):
    pass


class _Writer(File, io.BufferedWriter):
    pass


class _Updater(File, io.BufferedRandom):
    pass


class GzipFile(File, gzip.GzipFile):
    pass


class BZ2File(File, bz2.BZ2File):
    pass


class StringIO(File, io.BytesIO):
    reads_text = True

    def __init__(self, initial: str | bytes = b"") -> None:
        super().__init__(bytes_of(initial))

    def getvalue(self) -> Any:
        return text_of(super().getvalue())


_open_files: weakref.WeakSet[File] = weakref.WeakSet()


def open_file(name: Any, mode: str = "r", buffering: int = -1, **python_3_options: Any) -> Any:
    if python_3_options:
        return open(name, mode, buffering, **python_3_options)
    raw = io.FileIO(name, (mode.lstrip("U")[:1] or "r") + "+" * ("+" in mode))  # as in C, "wr" is "w"
    file = (_Updater if "+" in mode else _Writer if raw.writable() else Reader)(raw)
    file.reads_text, file.universal_newlines, file.unbuffered = "b" not in mode, "U" in mode, buffering in (0, 1)
    _open_files.add(file)
    return file


@atexit.register
def _flush_all() -> None:
    """Python 2 wrote out the files that a program never closed. Python 3 may drop what they hold."""
    for file in list(_open_files):
        with suppress(ValueError):  # it is closed
            file.flush()
