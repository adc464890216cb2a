"""Saving, loading and feeding."""

from demitasse.paddle.fluid.dataloader import BatchSampler, Dataset
from demitasse.paddle.fluid.files.checkpoints import load, load_program_state, save, set_program_state
from demitasse.paddle.fluid.files.inference_models import load_inference_model, save_inference_model
from demitasse.paddle.fluid.files.selection import (
    get_program_parameter,
    get_program_persistable_vars,
    is_parameter,
    is_persistable,
)
from demitasse.paddle.fluid.files.variable_files import (
    load_params,
    load_persistables,
    load_vars,
    save_params,
    save_persistables,
    save_vars,
)
from demitasse.paddle.fluid.graph.variables import Parameter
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
    "Parameter",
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
    "load",
    "load_inference_model",
    "load_params",
    "load_persistables",
    "load_program_state",
    "load_vars",
    "map_readers",
    "multiprocess_reader",
    "save",
    "save_inference_model",
    "save_params",
    "save_persistables",
    "save_vars",
    "set_program_state",
    "shuffle",
    "xmap_readers",
]
__getattr__ = refusing(__name__, __all__)
