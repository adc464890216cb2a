"""Reading and writing an LMDB.

The `lmdb` module writes, but reading walks the file's B-tree here, for two reasons:

- The module maps the file and trusts it. A file that is cut short kills the process with SIGBUS, and a zeroed page
  with a failed assertion; Python can catch neither.
- It lets a process open a database only once, and scripts hold theirs open while a net reads it.

Only 64-bit little-endian files are understood.
"""

import functools
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from demitasse.caffe.files.opening import WrongFileError

NAME = "an LMDB"
TELLING_FILE = "data.mdb"

Record = tuple[bytes, bytes]

_MAGIC = 0xBEEFC0DE
_BRANCH, _LEAF = 1, 2  # a page's flags
_ON_OWN_PAGES = 1  # a node's flag; the others mark named databases and repeated keys
_META = struct.Struct("<II16xI44x6xH24xQQ8xQ")  # magic, version, page size, depth, records, root page, transaction
_PAGE_END = struct.Struct("<HH2x")  # the end of a page's header: flags, and the end of its table of nodes
_NODE = struct.Struct("<IHH")  # value's size, flags, key's size; in a branch the first two are a page number
_CHECKED_BYTES = 1 << 16  # read between two looks for a writer
_FIRST_MAP_BYTES = 1 << 24


class _Layout(NamedTuple):
    header: int  # the bytes at the start of each page
    origin: int  # where a page's offsets count from


_LAYOUTS = {1: _Layout(16, 0), 3: _Layout(24, 24)}  # by the file's version: LMDB 0.9 and 1.0


@contextmanager
def reading(folder: Path) -> Iterator[Callable[[int], Iterator[Record]]]:
    """Yield a function that starts a pass over the records at a number, modulo their count."""
    with open(folder / TELLING_FILE, "rb", buffering=0) as file:
        yield _Tree(file.fileno(), folder).records


class _Tree:
    """The main database, as the last transaction before now left it."""

    def __init__(self, descriptor: int, folder: Path) -> None:
        self._descriptor, self._folder = descriptor, folder
        self._file_size = os.fstat(descriptor).st_size
        for version, self._layout in _LAYOUTS.items():
            magic, found, self._page_size, *_ = _META.unpack(self._read(self._layout.header, _META.size))
            if (magic, found) == (_MAGIC, version):
                break
        else:
            raise WrongFileError(f"{folder / TELLING_FILE} is damaged, or is no LMDB of a 64-bit machine")
        self._transaction, self._root, self._depth, self._count = self._newest()

    def records(self, start: int) -> Iterator[Record]:
        held: list[Record] = []
        size, count = 0, start % max(self._count, 1)
        self._to_skip = count  # their values are not read
        try:
            for record in self._walk(self._root, self._depth) if self._depth else ():
                held.append(record)
                count += 1
                if (size := size + len(record[1])) >= _CHECKED_BYTES:
                    self._check_unchanged()
                    yield from held
                    held, size = [], 0
        except (struct.error, RecursionError):
            self._check_unchanged()
            raise self._damage("a page makes no sense") from None
        self._check_unchanged()
        if count != self._count:
            raise self._damage(f"its pages hold {count:,} records, but its header counts {self._count:,}")
        yield from held

    def _walk(self, number: int, depth: int) -> Iterator[Record]:
        header, origin = self._layout
        page = self._read(number * self._page_size, self._page_size)
        kind, table_end = _PAGE_END.unpack_from(page, header - _PAGE_END.size)
        if int.from_bytes(page[:8], "little") != number or kind & 0xFF != (_BRANCH if depth > 1 else _LEAF):
            raise struct.error
        for offset in struct.unpack_from(f"<{(origin + table_end - header) // 2}H", page, header):
            size, flags, key_size = _NODE.unpack_from(page, origin + offset)
            if depth > 1:
                yield from self._walk(flags << 32 | size, depth - 1)
                continue
            if self._to_skip:
                self._to_skip -= 1
                continue
            key_start = origin + offset + _NODE.size
            start = key_start + key_size + (key_size % 2 if origin else 0)  # LMDB 1.0 pads keys
            key = page[key_start : key_start + key_size]
            if flags == _ON_OWN_PAGES:
                yield key, self._read(struct.unpack_from("<Q", page, start)[0] * self._page_size + header, size)
            elif flags:
                raise WrongFileError(f"{self._folder} holds a database under the key {key!r}, but needs plain records")
            elif start + size > len(page):
                raise struct.error
            else:
                yield key, page[start : start + size]

    def _newest(self) -> tuple[int, int, int, int]:
        """Commits take turns at the first two pages."""
        pages = (self._read(start + self._layout.header, _META.size) for start in (0, self._page_size))
        commits = map(_META.unpack, pages)
        return max((transaction, root, depth, count) for *_, depth, count, root, transaction in commits)

    def _check_unchanged(self) -> None:
        """A writer leaves the pages of the newest commit alone, so all that was read while ours is that one holds."""
        if self._newest()[0] != self._transaction:
            raise WrongFileError(f"the database {self._folder} was changed while it was read; finish writing it first")

    def _read(self, start: int, size: int) -> bytes:
        content = os.pread(self._descriptor, size, start) if start + size <= self._file_size else b""
        if len(content) != size:
            raise self._damage(f"{TELLING_FILE} has {self._file_size:,} bytes, but needs at least {start + size:,}")
        return content

    def _damage(self, sign: str) -> WrongFileError:
        return WrongFileError(f"the database {self._folder} is cut short or damaged: {sign}")


@contextmanager
def writing(folder: Path) -> Iterator[Callable[[Sequence[Record]], None]]:
    """Yield a function that commits records to a new database. Failures are OSErrors."""
    import lmdb

    try:
        with lmdb.open(str(folder), map_size=_FIRST_MAP_BYTES, sync=False, mode=0o777) as environment:
            yield functools.partial(_commit, environment)
            environment.sync(True)
    except lmdb.Error as error:
        raise OSError(str(error)) from error


def _commit(environment: Any, records: Sequence[Record]) -> None:
    import lmdb

    while True:
        try:
            with environment.begin(write=True) as transaction:
                for key, value in records:
                    if not 0 < len(key) <= (most := environment.max_key_size()):
                        raise OSError(f"the key {key!r} has {len(key)} bytes, but LMDB takes 1 to {most}")
                    # Appending fills pages to the brim, and declines a key that is out of order.
                    if not transaction.put(key, value, append=True):
                        transaction.put(key, value)
            return
        except lmdb.MapFullError:
            environment.set_mapsize(2 * environment.info()["map_size"])
