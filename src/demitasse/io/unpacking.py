"""Unpacking, with a limit that no real file meets and every bomb does."""

import gzip
import io
from typing import IO

from demitasse.core.errors import LimitError

ALWAYS_ALLOWED = 1 << 30  # bytes
MOST_GROWTH = 200  # times the packed size, for more than that
_CHUNK = 1 << 24


def require_modest(unpacked: int, packed: int, name: object) -> None:
    if unpacked > (most := max(ALWAYS_ALLOWED, MOST_GROWTH * packed)):
        raise LimitError(f"{name} has {packed:,} bytes, but unpacks to more than {most:,}, as no real data does")


def measure(stream: IO[bytes] | gzip.GzipFile, packed: int, name: object) -> None:
    """Read to the end, keeping nothing, unless the limit comes first."""
    size = 0
    while chunk := stream.read(_CHUNK):
        require_modest(size := size + len(chunk), packed, name)


def gunzip(content: bytes, name: object) -> bytes:
    if len(content) * 1032 > ALWAYS_ALLOWED:  # deflate shrinks nothing by more
        measure(gzip.GzipFile(fileobj=io.BytesIO(content)), len(content), name)
    return gzip.decompress(content)
