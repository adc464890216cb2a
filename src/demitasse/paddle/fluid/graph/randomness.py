"""The stream that a random operator draws from."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from demitasse import ops
from demitasse.core.context import changed
from demitasse.core.tensor import TensorLike


class _Drawing(threading.local):
    stream: ops.RandomStream | None = None


_drawing = _Drawing()


class _Fixed(ops.RandomStream):
    def assign(self, value: TensorLike) -> None:
        """It never advances."""


@functools.lru_cache(256)
def _kept(seed: int) -> ops.RandomStream:
    with changed(trace=None):
        return _Fixed(seed % 2**63) if seed else ops.RandomStream()


def random_stream(seed: int = 0) -> ops.RandomStream:
    """That of the running program. An operator with a seed of its own draws the same numbers every time."""
    return _kept(seed) if seed or _drawing.stream is None else _drawing.stream


@contextmanager
def drawing_from(stream: ops.RandomStream) -> Iterator[None]:
    before, _drawing.stream = _drawing.stream, stream
    try:
        yield
    finally:
        _drawing.stream = before
