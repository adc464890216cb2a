"""Saving, loading and feeding."""

from demitasse.paddle.fluid.dataloader import BatchSampler, Dataset
from demitasse.paddle.fluid.files.selection import (
    get_program_parameter,
    get_program_persistable_vars,
    is_parameter,
    is_persistable,
)
from demitasse.paddle.fluid.reader import DataLoader, PyReader, default_collate_fn
from demitasse.paddle.reader import (
    ComposeNotAligned,
    batch,
    buffered,
    cache,
    chain,
    compose,
    firstn,
    map_readers,
    multiprocess_reader,
    shuffle,
    xmap_readers,
)
from demitasse.paddle.unsupported import refusing

__all__ = [
    "BatchSampler",
    "ComposeNotAligned",
    "DataLoader",
    "Dataset",
    "PyReader",
    "batch",
    "buffered",
    "cache",
    "chain",
    "compose",
    "default_collate_fn",
    "firstn",
    "get_program_parameter",
    "get_program_persistable_vars",
    "is_parameter",
    "is_persistable",
    "map_readers",
    "multiprocess_reader",
    "shuffle",
    "xmap_readers",
]
__getattr__ = refusing(__name__, __all__)
