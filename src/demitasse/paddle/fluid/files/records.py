"""The binary form of one variable. A combined file is such records back to back, in the order of their names.

u32 0 | u64 levels, each a u64 count of bytes and u64 offsets | u32 0 | i32 length | TensorDesc | the elements
"""

import itertools
import math
import struct
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from demitasse.core.errors import DataError, DTypeError
from demitasse.core.spec import Array
from demitasse.io.matching import listed
from demitasse.paddle.fluid.files.disk import read_file, unreadable
from demitasse.paddle.fluid.files.schema import TensorMessage
from demitasse.paddle.fluid.graph.dtypes import numpy_type, var_type

_OTHER_KIND = "it is damaged, or of another kind"


class Record(NamedTuple):
    array: Array
    lod: Sequence[Sequence[int]] = ()


def encoded(*records: Record) -> Iterator[bytes]:
    for array, lod in records:
        yield struct.pack("<IQ", 0, len(lod))
        for level in lod:
            yield struct.pack(f"<{len(level) + 1}Q", 8 * len(level), *level)
        description = TensorMessage(data_type=var_type(array.dtype), dims=array.shape).SerializeToString()
        yield struct.pack("<Ii", 0, len(description)) + description
        yield array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def read_record(path: Path) -> Record:
    first, *others = _decoded(read_file(path), path)
    if others:
        raise DataError(f"{path} holds {len(others) + 1} variables, but needs to hold one; is it a combined file?")
    return first


def combined_records(content: bytes, names: Collection[str], source: object) -> dict[str, Record]:
    records = _decoded(content, source)
    if len(records) != len(names):
        raise DataError(
            f"{source} holds {len(records)} variables, but {len(names)} were asked for ({listed(sorted(names))}). "
            "A combined file has no names, so it needs just the variables that were saved, unless it is cut short"
        )
    return dict(zip(sorted(names), records, strict=True))


def _decoded(content: bytes, source: object) -> list[Record]:
    reader = _Reader(content)
    try:
        records = [reader.record()]
        while reader.rest:
            records.append(reader.record())
    except (DecodeError, DTypeError):
        raise unreadable(source, content, "saved variables", _OTHER_KIND) from None
    except ValueError as error:
        raise unreadable(source, content, "saved variables", error) from None
    return records


class _Reader:
    def __init__(self, content: bytes) -> None:
        self.rest = memoryview(content)

    def record(self) -> Record:
        self._require(self._number(4) == 0)
        lod = [self._level() for _ in range(self._number(8))]
        self._require(self._number(4) == 0)
        description = TensorMessage.FromString(bytes(self._take(self._number(4))))
        shape, dtype = tuple(description.dims), numpy_type(description.data_type)
        self._require(description.IsInitialized() and min(shape, default=0) >= 0)
        elements = np.frombuffer(self._take(math.prod(shape) * dtype.itemsize), dtype.newbyteorder("<"))
        return Record(elements.reshape(shape), lod)

    def _level(self) -> list[int]:
        self._require((size := self._number(8)) % 8 == 0)
        offsets: list[int] = np.frombuffer(self._take(size), "<u8").tolist()
        self._require(offsets[:1] == [0] and all(a <= b for a, b in itertools.pairwise(offsets)))
        return offsets

    def _number(self, size: int) -> int:
        return int.from_bytes(self._take(size), "little")

    def _take(self, size: int) -> memoryview:
        if size > len(self.rest):
            raise ValueError("it is cut short, or damaged")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    @staticmethod
    def _require(holds: bool) -> None:
        if not holds:
            raise ValueError(_OTHER_KIND)
