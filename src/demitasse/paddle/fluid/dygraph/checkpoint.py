"""Saving and loading the state dicts of layers and optimizers."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from demitasse.core.errors import ArgumentError, DataError, DTypeError
from demitasse.core.warning import warn
from demitasse.core.wording import a_type
from demitasse.io.matching import arrays_to_save
from demitasse.io.tensor_files import PathLike
from demitasse.paddle.fluid.files import disk
from demitasse.paddle.fluid.files.pickled import NAME_TABLE, pickled, read_state
from demitasse.paddle.fluid.files.records import Record, read_record
from demitasse.paddle.fluid.files.selection import is_parameter, is_training_state
from demitasse.paddle.fluid.files.variable_files import contents_of
from demitasse.paddle.fluid.graph.operators import as_list
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.unsupported import refusing

__all__ = ["load_dygraph", "load_persistables", "save_dygraph", "save_persistables"]
__getattr__ = refusing(__name__, __all__)

_OPTIMIZERS = "optimizers"  # a subfolder of `save_persistables`


class ByName(dict[str, Any]):
    """Arrays under their variables' names, which `Layer.set_dict` then goes by."""


def save_dygraph(state_dict: Mapping[str, Any], model_path: PathLike) -> None:
    """Write a layer's state to PATH.pdparams, or any other, such as an optimizer's, to PATH.pdopt."""
    _require_state(state_dict)
    is_model = any(map(is_parameter, state_dict.values()))
    path = disk.beside(disk.prefix_to_write(model_path), ".pdparams" if is_model else ".pdopt")
    names = {key: value.name for key, value in state_dict.items() if isinstance(value, Variable)}
    disk.write_files({path: [pickled(_plain(state_dict, "", path) | {NAME_TABLE: names})]})
    if not is_model and not any(map(is_training_state, state_dict)):
        warn(f"the dict holds no parameter, so it went to {path}, as an optimizer's state does")


def load_dygraph(model_path: PathLike, keep_name_table: bool = False) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The states in PATH.pdparams and PATH.pdopt, for `set_dict`. The second is None if there is no such file."""
    prefix = disk.prefix_to_read(model_path)
    parameters, optimizer_file = read_state(disk.beside(prefix, ".pdparams")), disk.beside(prefix, ".pdopt")
    if not keep_name_table:
        parameters.pop(NAME_TABLE, None)
    return parameters, read_state(optimizer_file) if os.path.lexists(optimizer_file) else None


def save_persistables(model_dict: Mapping[str, Any], dirname: PathLike = "save_dir", optimizers: Any = None) -> None:
    """The form of release 1.5: a file for each variable, under its own name. Optimizers' states go to a subfolder."""
    _require_state(model_dict)
    folder = disk.path_of(dirname, "dirname")
    arrays = {getattr(value, "name", key): np.asarray(value) for key, value in model_dict.items()}
    records = {name: Record(array) for name, array in arrays_to_save(arrays, folder).items()}
    contents = contents_of(records, folder, None)
    for place, optimizer in enumerate(as_list(optimizers)):
        path = folder / _OPTIMIZERS / f"{type(optimizer).__name__}_{place}"
        contents[path] = [pickled(_plain(optimizer.state_dict(), "", path))]
    disk.write_files(contents)


def load_persistables(dirname: PathLike = "save_dir") -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays by their variables' names, and each optimizer's state under a name such as AdamOptimizer_0."""
    folder = disk.path_of(dirname, "dirname")
    arrays, optimizers = ByName(), {}
    for name in disk.names_in(folder):
        if not name.startswith(f"{_OPTIMIZERS}/"):
            arrays[name] = np.array(read_record(folder / name).array)
            continue
        try:
            optimizers[name.removeprefix(f"{_OPTIMIZERS}/")] = read_state(folder / name)
        except DataError as error:  # PaddlePaddle pickled a schedule object there, which is code to run
            warn(f"only the weights were loaded: {error}")
    if not arrays:
        raise DataError(f"{folder} holds no variables")
    return arrays, optimizers


def _require_state(state: Any) -> None:
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise DTypeError(f"got {a_type(state)}, but needs a dict by names, such as state_dict() returns")
    if not state:
        raise ArgumentError("got an empty dict to save; an optimizer has no state before its first step, and SGD none")


def _plain(value: Any, key: str, path: Path) -> Any:
    """As the types that can be read back without running code."""
    if isinstance(value, Mapping):
        return {
            _plain(name, key, path): _plain(item, f"{key}/{name}".lstrip("/"), path) for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        items = [_plain(item, key, path) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, Variable | np.ndarray) and (array := np.asarray(value)).dtype.kind in "biuf":
        return arrays_to_save({key: array}, path)[key]
    value = value.item() if isinstance(value, np.generic) else value
    if value is not None and type(value) not in (bool, int, float, str):
        raise DTypeError(f"{path} was not written: {key} is {a_type(value)}, but needs to be numbers or text")
    return value
