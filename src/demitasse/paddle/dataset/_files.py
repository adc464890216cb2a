"""Getting at the files of a data set, and at what they hold."""

import functools
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

from demitasse.data.downloads import DataFile, fetch
from demitasse.data.formats import reporting_damage, tar_members
from demitasse.io.text import decode_text

Loader = TypeVar("Loader", bound=Callable[..., Any])

_SLASH = "%2F"  # in 1.8's addresses, and so in the names in its cache


def data_file(address: str, folder: str, md5: str | None) -> DataFile:
    """Describe a file, which may be on this machine under v2's name or under 1.8's."""
    last_part = address.rpartition("/")[2]
    name = last_part.rpartition(_SLASH)[2]
    return DataFile(folder, name, address, md5, other_names=(last_part, f"{folder}{_SLASH}{name}"))


def fetched(file: DataFile) -> Path:
    return fetch([file])[0]


def remembered(load: Loader) -> Loader:
    """Keep what `load(path, ...)` gave while the file stays the same, since programs make readers anew in each pass."""
    keep = functools.lru_cache(maxsize=2)(lambda _version, *arguments: load(*arguments))  # for training and testing

    @functools.wraps(load)
    def loaded(path: Path, *options: Hashable) -> Any:
        with reporting_damage(path):
            status = path.stat()
        return keep((status.st_ino, status.st_size, status.st_mtime_ns), path, *options)

    return cast(Loader, loaded)


def members_ending_in(path: Path, *endings: str) -> list[bytes]:
    """Return, for each ending, the content of the one member of a tar.gz whose name has it."""
    members = dict(tar_members(path, lambda name: name.endswith(endings)))
    with reporting_damage(path):
        return [members[_only(members, ending)] for ending in endings]


def _only(names: Iterable[str], ending: str) -> str:
    found = [name for name in names if name.endswith(ending)]
    if len(found) != 1:
        raise ValueError(
            f"it holds {' and '.join(found)}, but needs only one of them" if found else f"it lacks {ending}"
        )
    return found[0]


def member_lines(path: Path, *endings: str) -> list[list[str]]:
    """Return the lines of each of those members."""
    contents = members_ending_in(path, *endings)
    with reporting_damage(path):
        members = [lines_of(decode_text(content)) for content in contents]
        if not all(members):
            raise ValueError(f"{endings[members.index([])]} is empty")
    return members


def lines_of(text: str) -> list[str]:
    """Split at line ends, leaving out blank lines at the end. A stray carriage return inside a line ends none."""
    text = text.rstrip(" \t\r\n")
    return text.replace("\r\n", "\n").split("\n" if "\n" in text else "\r") if text else []
