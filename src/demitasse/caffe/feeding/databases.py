"""LMDB and LevelDB folders: reading their records in key order, and writing a new one whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from demitasse.caffe import log
from demitasse.caffe.errors import NoSuchFileError, UsageError, suggestion
from demitasse.caffe.feeding import leveldb_folders, lmdb_folders
from demitasse.caffe.files.opening import PathLike, WrongFileError
from demitasse.core.errors import DemitasseError, WriteError

__all__ = ["Writer", "open_writer", "read_records"]

Record = tuple[bytes, bytes]  # a key and its value

_BACKENDS = {"lmdb": lmdb_folders, "leveldb": leveldb_folders}
_TRANSACTION_BYTES = 1 << 24


def read_records(
    path: PathLike,
    backend: str,
    *,
    start: int = 0,
    endless: bool = False,
    setting: Callable[[str], str] = "-backend {}".format,
) -> Generator[Record, None, None]:
    """Yield the records from number `start`, to the end or round and round.

    `setting` says how the user would choose another backend.
    """
    _check_folder(Path(path), _known(backend), setting)
    try:
        with _BACKENDS[backend].reading(Path(path)) as one_pass:
            log.info(f"Opened {backend} {path}")
            while True:
                records, start = one_pass(start), 0
                if (first := next(records, None)) is None:
                    raise WrongFileError(f"the database {path} is empty")
                yield first
                yield from records
                if not endless:
                    return
    except OSError as error:
        raise WrongFileError(f"cannot read the database {path}: {error}") from error


def _known(backend: str) -> str:
    if backend not in _BACKENDS:
        raise UsageError(f"got the backend {backend!r}, but needs lmdb or leveldb{suggestion(backend, _BACKENDS)}")
    return backend


def _check_folder(path: Path, backend: str, setting: Callable[[str], str]) -> None:
    needed = _BACKENDS[backend]
    if not os.path.exists(path):
        start = "" if path.is_absolute() else f" (relative paths start at {os.getcwd()})"
        raise NoSuchFileError(f"there is no database {path}{start}")
    if not path.is_dir():
        raise WrongFileError(f"{path} is a file, but needs to be the folder of {needed.NAME}")
    if os.path.exists(path / needed.TELLING_FILE):
        return
    for name, other in _BACKENDS.items():
        if os.path.exists(path / other.TELLING_FILE):
            raise WrongFileError(f"{path} is {other.NAME}, but was opened as {needed.NAME}; set `{setting(name)}`")
    raise WrongFileError(f"the folder {path} is not {needed.NAME}: it has no readable file {needed.TELLING_FILE}")


class Writer:
    """Takes the records of a new database, in any order."""

    def __init__(self, commit: Callable[[Sequence[Record]], None]) -> None:
        self._commit = commit
        self._pending: list[Record] = []
        self._pending_bytes = 0

    def put(self, key: bytes, value: bytes) -> None:
        """Add a record, or replace the one that has this key."""
        self._pending.append((key, value))
        self._pending_bytes += len(key) + len(value)
        if self._pending_bytes >= _TRANSACTION_BYTES:
            self._flush()

    def _flush(self) -> None:
        self._commit(self._pending)
        self._pending, self._pending_bytes = [], 0


@contextmanager
def open_writer(path: PathLike, backend: str) -> Iterator[Writer]:
    """Yield the writer of a new database, which appears under `path` only if the block succeeds."""
    writing = _BACKENDS[_known(backend)].writing
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        _check_unused(target, path)
        temporary.mkdir()
        with writing(temporary) as commit:
            log.info(f"Opened {backend} {path}")
            writer = Writer(commit)
            yield writer
            writer._flush()
        temporary.rename(target)  # this fails if another program has filled the name meanwhile
    except (DemitasseError, BrokenPipeError):
        raise
    except OSError as error:
        raise WriteError(f"cannot write the database {path}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _check_unused(target: Path, path: PathLike) -> None:
    if not target.parent.is_dir():
        raise WriteError(f"cannot write the database {path}: there is no folder {target.parent}")
    if target.exists() and (not target.is_dir() or os.listdir(target)):
        raise WriteError(f"{path} exists already, and is never overwritten; delete it or choose another name")
