"""Reading and writing a LevelDB, through plyvel."""

import functools
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from demitasse.core.extras import import_from_extra

NAME = "a LevelDB"
TELLING_FILE = "CURRENT"

Record = tuple[bytes, bytes]

# Caffe leaves up to 256 MB in the log. With as large a buffer that becomes one table, and starts no compaction.
_READING = {"paranoid_checks": True, "max_open_files": 100, "write_buffer_size": 1 << 28}


@contextmanager
def reading(folder: Path) -> Iterator[Callable[[int], Iterator[Record]]]:
    """Yield a function that starts a pass over the records at a number, modulo their count. Failures are OSErrors."""
    plyvel = _plyvel()
    with _stand_in(folder) as stand_in:
        try:
            with closing(plyvel.DB(stand_in, **_READING)) as database:
                yield functools.partial(_records, database)
        except plyvel.Error as error:
            raise OSError(_text(error).replace(stand_in, str(folder))) from error


def _records(database: Any, start: int) -> Iterator[Record]:
    if start:
        start %= max(sum(1 for _ in database.iterator(include_value=False, fill_cache=False)), 1)
    return itertools.islice(database.iterator(verify_checksums=True, fill_cache=False), start, None)


@contextmanager
def _stand_in(folder: Path) -> Iterator[str]:
    """LevelDB locks and rewrites the folder that it opens, so it gets another, with links to the immutable tables."""
    stand_in, process = tempfile.mkdtemp(prefix="demitasse-leveldb-"), os.getpid()
    try:
        numbered = sorted((int(path.stem), path) for path in folder.absolute().iterdir() if path.stem.isdecimal())
        for path in (folder / TELLING_FILE, *folder.glob("MANIFEST-*")):
            shutil.copyfile(path, Path(stand_in, path.name))
        # New tables are numbered from the last log replayed. An empty first log above all tables therefore keeps
        # LevelDB from writing through a link.
        first_log = max((number for number, _ in numbered), default=0) + 1
        Path(stand_in, f"{first_log:06}.log").touch()
        for number, path in numbered:
            if path.suffix == ".log":
                shutil.copyfile(path, Path(stand_in, f"{first_log + 1 + number:06}.log"))
            elif path.suffix in (".ldb", ".sst"):
                os.symlink(path, Path(stand_in, path.name))
        yield stand_in
    finally:
        if os.getpid() == process:  # a forked child leaves its parent's alone
            shutil.rmtree(stand_in, ignore_errors=True)


@contextmanager
def writing(folder: Path) -> Iterator[Callable[[Sequence[Record]], None]]:
    """Yield a function that commits records to a new database. Failures are OSErrors."""

    def commit(records: Sequence[Record]) -> None:
        with database.write_batch(transaction=True, sync=True) as batch:
            for key, value in records:
                batch.put(key, value)

    plyvel = _plyvel()
    try:
        # Uncompressed, since some builds of Caffe have a LevelDB without Snappy.
        with closing(plyvel.DB(str(folder), create_if_missing=True, compression=None, block_size=1 << 16)) as database:
            yield commit
    except plyvel.Error as error:
        raise OSError(_text(error)) from error


def _plyvel() -> Any:
    return import_from_extra("leveldb", "plyvel", "a LevelDB")


def _text(error: Exception) -> str:
    """Plyvel gives LevelDB's messages as bytes."""
    return os.fsdecode(error.args[0]) if error.args else repr(error)
