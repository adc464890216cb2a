"""Readers of arrays and of text files."""

import os
from typing import Any

from demitasse.io.text import read_lines
from demitasse.paddle.reader.protocol import Reader, Samples
from demitasse.paddle.unsupported import refusing

__all__ = ["np_array", "text_file"]
__getattr__ = refusing(__name__, __all__)


def np_array(x: Any) -> Reader:
    """Give the items of an array along its first axis. An array without axes is its own only item."""

    def items() -> Samples:
        yield from [x] if getattr(x, "ndim", 1) == 0 else x

    return items


def text_file(path: str | os.PathLike[str]) -> Reader:
    """Give the lines of a text file, without their line ends."""

    def lines() -> Samples:
        yield from read_lines(path)

    return lines
