"""The readers of `paddle.reader`, under their name in v2."""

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
from demitasse.paddle.v2.reader import creator, decorator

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
    "shuffle",
    "xmap_readers",
]
__getattr__ = refusing(__name__, __all__)
