"""The file formats of data sets."""

import gzip
import io
import math
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demitasse.core.errors import DataError
from demitasse.io.pickles import load_pickle
from demitasse.io.unpacking import gunzip, measure, require_modest

IDX_BYTES = b"\0\0\x08"  # then the number of axes, their sizes as big-endian words, and the values


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading a data set's file into a DataError."""
    try:
        yield
    except (OSError, EOFError, LookupError, TypeError, ValueError, zlib.error, tarfile.TarError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{path} is damaged: {reason}. Replace it, or delete it to have it downloaded") from error


def read_idx(path: Path, axes: int) -> NDArray[np.uint8]:
    """Read a gzipped IDX file of bytes."""
    with reporting_damage(path):
        return parse_idx(gunzip(path.read_bytes(), path), axes)


def parse_idx(data: bytes, axes: int) -> NDArray[np.uint8]:
    """Return the array in the content of an IDX file of bytes, or raise ValueError."""
    if data[:4] != IDX_BYTES + bytes([axes]):
        raise ValueError(f"it starts with {data[:4]!r}, but needs to be an IDX file of bytes with {axes} axes")
    shape = np.frombuffer(data, ">u4", axes, offset=4).tolist()
    values = np.frombuffer(data, np.uint8, offset=4 + 4 * axes)
    if len(values) != math.prod(shape):
        raise ValueError(f"it holds {len(values)} values, but its shape {shape} needs {math.prod(shape)}")
    return values.reshape(shape)


def tar_members(path: Path, wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
    """Yield the name, without "./", and the content of each wanted file in a tar.gz, in one pass and in its order."""
    with reporting_damage(path), gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            require_modest(member.offset_data + member.size, path.stat().st_size, path)
            name = member.name.removeprefix("./")
            is_data = member.isfile() and "/._" not in f"/{name}"  # macOS puts each file's attributes in such a twin
            if is_data and wanted(name) and (file := archive.extractfile(member)):
                yield name, file.read()
        measure(stream, path.stat().st_size, path)  # gzip checks its sum only at the very end


def pickled_dicts(path: Path, wanted: Callable[[str], object]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the members of a tar.gz whose last names are wanted, with those names. Their keys become text."""
    for name, content in tar_members(path, lambda name: wanted(PurePosixPath(name).name)):
        with reporting_damage(path):
            entries = {as_text(key): value for key, value in dict(load_pickle(io.BytesIO(content), name)).items()}
        yield PurePosixPath(name).name, entries


def as_text(name: str | bytes) -> str:
    """Archives that were made again under Python 3 have bytes where the originals have strings."""
    return name.decode() if isinstance(name, bytes) else name
