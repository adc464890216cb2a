"""Which files are read, and where each one's drawing or outputs go."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from demitasse.cli.prediction import arrays
from demitasse.cli.terminal import tell
from demitasse.core.errors import ArgumentError, DataError, DemitasseError, WriteError
from demitasse.data.folders import files_under
from demitasse.runs.folder import writing


class File(NamedTuple):
    path: str
    short: str  # its name below the folder that was given


def listed(paths: Sequence[str]) -> tuple[list[File], bool]:
    """Replace each folder by the pictures and arrays in it, at any depth. Also tell whether every folder had some."""
    files, complete = [], True
    for path in paths:
        if not os.path.isdir(path):
            files.append(File(path, os.path.basename(path)))
            continue
        try:
            if not (names := files_under(path, arrays.SUFFIXES)):
                raise DataError(f"there is no picture or array in the folder {path}")
            files += [File(os.path.join(path, name), name) for name in names]
        except DemitasseError as error:
            tell("error", error)
            complete = False
    return files, complete


def destinations(flag: str, target: Path, files: Sequence[File], suffixes: Sequence[str]) -> dict[File, Path]:
    """A `target` with one of the suffixes is the one file. Any other is a folder, whose files get the first suffix."""
    if target.suffix.lower() in suffixes and not target.is_dir():
        if len(files) > 1:
            raise ArgumentError(f"{flag} {target} names one file, but there are {len(files)} inputs; give a folder")
        if not target.parent.is_dir():
            raise WriteError(f"cannot write {target}: there is no folder {target.parent}")
        places = dict.fromkeys(files, target)
    elif not target.is_dir() and (target.exists() or target.suffix[1:].isalpha()):
        raise ArgumentError(f"{flag} {target} needs to be a folder, or to end in one of {', '.join(suffixes)}")
    else:
        places, taken = {}, set[str]()
        for file in dict.fromkeys(files):
            name = _free_name(os.path.splitext(file.short)[0], suffixes[0], taken)
            taken.add(name.casefold())
            places[file] = target / name
    read = {os.path.realpath(file.path) for file in files}
    for place in places.values():
        if os.path.realpath(place) in read:
            raise ArgumentError(f"{flag} would replace the input {place}; choose another place")
    return places


def make_room(path: Path) -> Path:
    with writing(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _free_name(stem: str, suffix: str, taken: Collection[str]) -> str:
    name, number = stem + suffix, 1
    while name.casefold() in taken:
        number += 1
        name = f"{stem}-{number}{suffix}"
    return name
