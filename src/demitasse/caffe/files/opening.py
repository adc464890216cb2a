"""Finding a file, and refusing one of the wrong kind with a word on what it is instead."""

import os
import re
from pathlib import Path

from demitasse.caffe.errors import NoSuchFileError, UsageError
from demitasse.core.errors import DataError
from demitasse.core.wording import a_type
from demitasse.io import recognition

PathLike = str | os.PathLike[str]

WEIGHTS = "a model's weights (.caffemodel)"
STATE = "a solver's state (.solverstate)"
BLOB = "a single blob (.binaryproto)"
DEFINITION = "a definition in text (.prototxt)"

# Protobuf has no signature, but it writes fields in the order of their numbers, so the first tags tell much.
_FIRST_TAGS = {
    STATE: rb"\x08[\x80-\xff]*[\x00-\x7f][\x12\x1a]",
    BLOB: rb"\x08[\x80-\xff]*[\x00-\x7f]\x10|[\x2a\x3a]",
    WEIGHTS: rb"[\x0a\x12\x1a]|\xa2\x06",
}


class WrongFileError(DataError, RuntimeError):
    """A file is damaged, or holds something else than was needed."""


def existing(path: PathLike, needed: str) -> Path:
    """Return `path`, having checked that something other than a folder is there."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"got {a_type(path)}, but needs the path of {needed}")
    if os.path.isdir(path):
        raise NoSuchFileError(f"{path} is a folder; needs {needed}")
    if not os.path.exists(path):
        name = os.fspath(path)
        if "\n" in name and "{" in name:
            raise NoSuchFileError(f"got the text of a definition, but needs the path of {needed}")
        start = "" if os.path.isabs(name) else f" (relative paths start at {os.getcwd()})"
        raise NoSuchFileError(f"there is no file {name or repr(name)}{start}; needs {needed}")
    return Path(path)


def read_bytes(path: PathLike, needed: str, count: int = -1) -> bytes:
    """Return the content of a file, or its first `count` bytes."""
    file = existing(path, needed)
    try:
        with file.open("rb") as stream:
            return stream.read(count)
    except OSError as error:
        raise WrongFileError(f"cannot read {path}: {error.strerror}") from error


def kind_of(content: bytes) -> str | None:
    """Guess what a file is from its first bytes, in words that complete "the file is ..."."""
    kind = recognition.recognize(content)
    if kind == recognition.TEXT and re.search(rb"(?m)^\s*(layers?\s*\{|(name|input|net|base_lr)\s*:)", content[:4096]):
        return DEFINITION
    return kind or next((kind for kind, tags in _FIRST_TAGS.items() if re.match(tags, content)), None)


def refusal(path: PathLike, found: str | None, needed: str) -> WrongFileError:
    """Return the error for a file that could not be read as `needed`, and looks like `found`."""
    if found not in (None, needed):
        return WrongFileError(f"{path} is {found}, but needs to be {needed}")
    problem = "cut short or damaged" if found else "damaged, or of another kind"
    return WrongFileError(f"{path} ({os.path.getsize(path):,} bytes) is {problem}; needs {needed}")
