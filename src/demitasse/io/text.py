"""The one place where bytes become text."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import webencodings

from demitasse.core.errors import DataError, MissingFileError

_CHUNK_BYTES = 1 << 16


def decode_text(content: bytes) -> str:
    """Return text that is in UTF-8, or in the encoding that its byte-order mark names.

    Bytes that are not UTF-8 survive as surrogates, just as they do in file names. Line ends are left as they are.
    """
    text: str = webencodings.decode(content, "utf-8", errors="surrogateescape")[0]
    return text


def read_text(path: str | os.PathLike[str]) -> str:
    """Return the text of a file, decoded as by `decode_text`."""
    with _reporting(path):
        return decode_text(Path(path).read_bytes())


def read_lines(path: str | os.PathLike[str]) -> Iterator[str]:
    """Yield the lines of a file of any size, decoded likewise, without their line ends."""
    with _reporting(path), open(path, "rb") as file:
        chunks = webencodings.iter_decode(iter(partial(file.read, _CHUNK_BYTES), b""), "utf-8", "surrogateescape")[0]
        line_ends, rest = io.IncrementalNewlineDecoder(None, translate=True), ""
        for chunk in chunks:
            *lines, rest = (rest + line_ends.decode(chunk)).split("\n")
            yield from lines
        if line_ends.decode("", final=True) or rest:
            yield rest


@contextmanager
def _reporting(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise MissingFileError(f"there is no file {path}") from None
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise DataError(f"cannot read {path} as text: {error}") from error
