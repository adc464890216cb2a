"""A solver's state between two iterations: .solverstate files, and their HDF5 form."""

import os
from dataclasses import dataclass, field

import numpy as np

from demitasse.caffe.files import binary, blobs, opening, packed
from demitasse.caffe.files import hdf5 as hdf5_files
from demitasse.caffe.files.opening import PathLike
from demitasse.core.spec import Array

_PROGRESS, _PROGRESS_VERSION = "demitasse_progress", 1


@dataclass
class State:
    """What a solver needs to go on. `learned_net` is the path of the weights that belong to it, or empty.

    `progress` is ours alone: a safetensors file within the state, in a field or data set that Caffe passes over.
    """

    iter: int
    learned_net: str
    current_step: int
    history: list[Array]
    progress: dict[str, Array] = field(default_factory=dict)


def read_state(path: PathLike) -> State:
    """Return the state in a file of either format."""
    if hdf5_files.is_hdf5(path, opening.STATE):
        return _read_hdf5(path)
    message = binary.read_message(path, packed.SolverState)
    history = [blobs.from_packed(blob, f"history blob {i} in {path}").data for i, blob in enumerate(message.history)]
    progress = _unpacked(message.progress, path)
    return State(message.iter, os.fsdecode(message.learned_net), message.current_step, history, progress)


def write_state(path: PathLike, state: State, hdf5: bool) -> None:
    """Write a state, or raise and leave the old file as it was."""
    if hdf5:
        _write_hdf5(path, state)
        return
    learned_net = os.fsencode(state.learned_net) or None
    message = packed.SolverState(iter=state.iter, learned_net=learned_net, current_step=state.current_step)
    for array in state.history:
        blobs.fill(message.history.add(), array)
    if state.progress:
        message.progress = _packed(state.progress)
    binary.write_message(path, message)


def _packed(progress: dict[str, Array]) -> bytes:
    from safetensors.numpy import save

    arrays = {name: np.asarray(array, order="C") for name, array in progress.items()}
    return save({**arrays, "version": np.array(_PROGRESS_VERSION, np.int64)})


def _unpacked(content: bytes, path: PathLike) -> dict[str, Array]:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    if not content:
        return {}
    try:
        progress = load(content)
        version = int(progress.pop("version"))
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise opening.WrongFileError(f"{path} is damaged where it tells how far the data was read: {error}") from None
    if version > _PROGRESS_VERSION:
        problem = f"{path} has format version {version}, but this demitasse reads {_PROGRESS_VERSION}"
        raise opening.WrongFileError(f"{problem}; upgrade it")
    return progress


def _read_hdf5(path: PathLike) -> State:
    with hdf5_files.reading(path, opening.STATE) as file:
        iteration, step = (int(np.asarray(file[name]).item()) for name in ("iter", "current_step"))
        learned_net = os.fsdecode(np.asarray(file["learned_net"]).item()) if "learned_net" in file else ""
        history = hdf5_files.read_arrays(file["history"])
        progress = np.asarray(file[_PROGRESS]).tobytes() if _PROGRESS in file else b""
    if gaps := set(range(len(history))) - set(history):
        raise opening.WrongFileError(f"{path} lacks the data set /history/{min(gaps)}")
    return State(iteration, learned_net, step, list(history.values()), _unpacked(progress, path))


def _write_hdf5(path: PathLike, state: State) -> None:
    with hdf5_files.writing(path) as file:
        file["iter"] = np.array([state.iter], np.int32)
        file["current_step"] = np.array([state.current_step], np.int32)
        if name := os.fsencode(state.learned_net):
            file["learned_net"] = np.array(name, f"S{len(name) + 1}")  # Caffe reads up to a zero byte
        if state.progress:
            file[_PROGRESS] = np.frombuffer(_packed(state.progress), np.uint8)
        hdf5_files.write_arrays(file.create_group("history"), dict(enumerate(state.history)))
