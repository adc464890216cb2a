"""Paths, folders with a file for each variable, and writing several files as one."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path, PurePath
from typing import Any

from demitasse.core.errors import ArgumentError, DataError, DTypeError, MissingFileError, WriteError
from demitasse.core.wording import a_type
from demitasse.io.atomic import replacing
from demitasse.io.matching import listed
from demitasse.io.recognition import recognize
from demitasse.ranks.joining import write_once

MODEL = "__model__"


def path_of(given: Any, argument: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise DTypeError(f"got {a_type(given)} as {argument}, but needs a path")
    return Path(given)


def prefix_to_write(model_path: Any) -> Path:
    """The path that suffixes such as .pdparams are added to."""
    path = path_of(model_path, "model_path")
    if os.path.basename(model_path) in ("", ".", ".."):
        raise ArgumentError(f"got the folder {os.fspath(model_path)!r}, but needs a name in it, as in 'folder/model'")
    return path


def prefix_to_read(model_path: Any) -> Path:
    """Likewise, but the path may already have its suffix."""
    path = path_of(model_path, "model_path")
    return path.with_suffix("") if path.suffix in (".pdparams", ".pdopt", ".pdmodel") else path


def beside(prefix: Path, suffix: str) -> Path:
    return Path(f"{prefix}{suffix}")


def file_of(folder: Path, name: str) -> Path:
    """A `/` in a variable's name makes a subfolder. The name may come from a stranger's model."""
    path = PurePath(name)
    if path.anchor or not path.parts or ".." in path.parts or "\0" in name:
        raise ArgumentError(f"the variable {name!r} cannot have a file: its name does not lead into {folder}")
    return folder / name


def names_in(folder: Path) -> list[str]:
    """Of the variables that have files there. Hidden files, such as .DS_Store, are the system's."""
    require_folder(folder)
    found = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    paths = (path.relative_to(folder) for path in found if path.name != MODEL)
    return sorted(path.as_posix() for path in paths if not any(part.startswith(".") for part in path.parts))


def require_folder(folder: Path) -> None:
    if not folder.is_dir():
        found = f"{folder} is a file, but a folder is needed" if folder.exists() else f"there is no folder {folder}"
        cure = f"; fluid.load reads {folder}.pdparams" * beside(folder, ".pdparams").is_file()
        raise MissingFileError(found + cure)


def model_in(folder: Path, name: str, cure: str) -> Path:
    """The program's file in an inference model's folder."""
    require_folder(folder)
    if not (folder / name).exists():
        raise MissingFileError(f"{folder} has no {name}, but {listed(names_in(folder)) or 'nothing'}; {cure}")
    return folder / name


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise MissingFileError(f"there is no file {path}") from None
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error


def unreadable(source: object, content: bytes, needed: str, reason: object) -> DataError:
    """The error for content that has proved not to be what was needed."""
    found = recognize(content)
    if found and found != needed:
        return DataError(f"cannot read {source} as {needed}: it is {found}")
    return DataError(f"cannot read {source} ({len(content):,} bytes) as {needed}: {reason}")


def write_files(contents: Mapping[Path, Iterable[bytes]]) -> None:
    """All are written before any takes an old one's place, so that a full disk does not mix two checkpoints."""
    if contents:
        write_once(min(contents), lambda: _write_files(contents))


def _write_files(contents: Mapping[Path, Iterable[bytes]]) -> None:
    for folder in {path.parent for path in contents}:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise WriteError(f"cannot make the folder {folder}: {error.strerror}") from error
    with ExitStack() as stack:
        for path, parts in contents.items():
            if os.path.isdir(path):
                raise WriteError(f"cannot write {path}: it is a folder")
            with stack.enter_context(replacing(path)).open("wb") as file:
                file.writelines(parts)
