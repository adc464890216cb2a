"""A snapshot is two files: the weights, and the solver's state, which names them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from demitasse.caffe import log, progress, transfer
from demitasse.caffe.errors import SettingError
from demitasse.caffe.files.states import State, read_state, write_state
from demitasse.caffe.net import Net
from demitasse.caffe.updates import Updater
from demitasse.core.errors import ShapeError
from demitasse.core.spec import Array
from demitasse.ranks.joining import write_once


def complete_prefix(param: Any, solver_file: str | os.PathLike[str]) -> None:
    """Snapshots without a prefix, or with only a folder, are named after the solver's file."""
    if not param.HasField("snapshot_prefix"):
        param.snapshot_prefix = os.path.splitext(solver_file)[0]
        log.info(f"snapshot_prefix was not specified and is set to {param.snapshot_prefix}")
    elif os.path.isdir(param.snapshot_prefix):
        param.snapshot_prefix = os.path.join(param.snapshot_prefix, Path(solver_file).stem)
        log.info(f"snapshot_prefix was a directory and is replaced to {param.snapshot_prefix}")


def check_prefix(param: Any) -> None:
    """Fail now, not after hours of training."""
    folder = os.path.dirname(param.snapshot_prefix) or "."
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)):
        problem = "cannot be written to" if os.path.isdir(folder) else "does not exist"
        name = "snapshot_prefix"
        raise SettingError(f"the folder {folder} of the {name} {param.snapshot_prefix!r} {problem}", name)


def write(
    param: Any, nets: Sequence[Net], updater: Updater, iteration: int, current_step: int, others: Mapping[str, Array]
) -> None:
    """The training net comes first. `others` is the progress that only other ranks have."""
    net, hdf5 = nets[0], param.snapshot_format == param.HDF5
    stem, ending, kind = f"{param.snapshot_prefix}_iter_{iteration}", ".h5" * hdf5, "HDF5" if hdf5 else "binary proto"
    model, state = f"{stem}.caffemodel{ending}", f"{stem}.solverstate{ending}"

    def write_both() -> None:
        log.info(f"Snapshotting to {kind} file {model}")
        (net.to_hdf5 if hdf5 else net._save)(model, param.snapshot_diff)
        log.info(f"Snapshotting solver state to {kind} file {state}")
        made = {**progress.of(nets), **others}
        write_state(state, State(iteration, model, current_step, updater.history(), made), hdf5)

    write_once(stem, write_both)


def restore(path: str | os.PathLike[str], nets: Sequence[Net], updater: Updater) -> State:
    """Load the weights and the history, or neither."""
    net, state, own = nets[0], read_state(path), updater.history()
    if len(state.history) != len(own):
        problem = f"it has {len(state.history)} history blobs, but this solver's type and net need {len(own)}"
        raise ShapeError(f"{path} was not restored: {problem}. To start anew from its weights, load those alone")
    learnables = net._assembly.parameters.learnables
    for index, (saved, needed) in enumerate(zip(state.history, own, strict=True)):
        if not transfer.fits(saved.shape, needed.shape, legacy=True):
            label = learnables[index % len(learnables)].node.label
            raise ShapeError(f"{path} was not restored: it has {saved.shape} where layer {label} has {needed.shape}")
    if state.learned_net:
        beside = Path(path).with_name(Path(state.learned_net).name)  # the two files may have been moved together
        net.copy_from(beside if not os.path.exists(state.learned_net) and beside.exists() else state.learned_net)
    updater.restore(state.history, state.iter)
    progress.restore(nets, state.progress)
    return state
