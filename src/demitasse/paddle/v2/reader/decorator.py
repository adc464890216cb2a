"""`paddle.reader.decorator`, under its name in v2."""

from demitasse.paddle.reader import (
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
from demitasse.paddle.unsupported import refusing

__all__ = [
    "ComposeNotAligned",
    "batch",
    "buffered",
    "cache",
    "chain",
    "compose",
    "firstn",
    "map_readers",
    "shuffle",
    "xmap_readers",
]
__getattr__ = refusing(__name__, __all__)
