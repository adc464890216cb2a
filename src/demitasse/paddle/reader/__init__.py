"""A reader is a function of no arguments that returns a fresh generator of samples."""

from demitasse.paddle.reader import creator, decorator
from demitasse.paddle.reader.decorator import (
    ComposeNotAligned,
    batch,
    buffered,
    cache,
    chain,
    compose,
    firstn,
    map_readers,
    shuffle,
    xmap_readers,
)
from demitasse.paddle.reader.processes import multiprocess_reader
from demitasse.paddle.reader.protocol import one_pass as one_pass
from demitasse.paddle.reader.protocol import require_reader as require_reader
from demitasse.paddle.unsupported import refusing

__all__ = [
    "ComposeNotAligned",
    "batch",
    "buffered",
    "cache",
    "chain",
    "compose",
    "creator",
    "decorator",
    "firstn",
    "map_readers",
    "multiprocess_reader",
    "shuffle",
    "xmap_readers",
]
__getattr__ = refusing(__name__, __all__)

vars(decorator).update(multiprocess_reader=multiprocess_reader)  # where Paddle had it
