"""The arrays in a weights file of any format, under the names that an opened model gives its Variables."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from demitasse.core.errors import DataError
from demitasse.core.spec import Array
from demitasse.io import recognition
from demitasse.io.tensor_files import read_tensors
from demitasse.opening import formats


class WeightsFile(NamedTuple):
    format: str
    arrays: dict[str, Array]
    named: bool = True  # a combined Fluid file has only an order


def read_weights_file(path: Path, names: Sequence[str] = ()) -> WeightsFile:
    """`names` are for a combined Fluid file, which takes them if it has as many arrays."""
    kind = "fluid weights" if os.path.isdir(path) else formats.kind_of_file(path)
    if kind in ("caffemodel", "hdf5"):
        from demitasse.caffe.files.weights import read_weights

        layers = read_weights(path).items()
        arrays = {f"{name}.{index}": blob.data for name, blobs in layers for index, blob in blobs.items()}
        return WeightsFile("Caffe weights", arrays)
    if kind == "safetensors":
        return WeightsFile("safetensors", dict(read_tensors(path).arrays))
    if kind == "v2 tar":
        from demitasse.paddle.v2.parameter_files import read_tar

        with path.open("rb") as file:
            saved = read_tar(file).items()
        return WeightsFile("PaddlePaddle v2 weights", {name: x.reshape(spec.shape) for name, (spec, x) in saved})
    if kind == "pickle":
        from demitasse.paddle.fluid.files.pickled import read_state

        state = read_state(path).items()
        return WeightsFile("Fluid weights", {name: x for name, x in state if isinstance(x, np.ndarray)})
    if kind == "fluid weights":
        return _fluid_records(path, names)
    found = recognition.recognize(formats.head_of(path)) or kind or "of an unknown format"
    raise DataError(f"{path} is {found}, but needs to be weights: a caffemodel, safetensors, or PaddlePaddle's")


def _fluid_records(path: Path, names: Sequence[str]) -> WeightsFile:
    from demitasse.paddle.fluid.files.disk import read_file
    from demitasse.paddle.fluid.files.records import _decoded

    files = [path]
    if os.path.isdir(path):
        inside = [*formats.files_in(path), *(path / name for name in names if os.path.isfile(path / name))]
        files = [file for file in dict.fromkeys(inside) if formats.kind_of_file(file) == "fluid weights"]
    found = {file: [record.array for record in _decoded(read_file(file), file)] for file in files}
    if files == [path] and (len(found[path]) > 1 or len(names) == 1):
        named = len(names) == len(found[path])
        keys = sorted(names) if named else [f"#{place}" for place in range(len(found[path]))]
        return WeightsFile("Fluid weights, combined", dict(zip(keys, found[path], strict=True)), named)
    arrays = {
        (file.name if file == path else os.path.relpath(file, path)) + f"#{place}" * (len(records) > 1): array
        for file, records in found.items()
        for place, array in enumerate(records)
    }
    return WeightsFile("Fluid weights", arrays)
