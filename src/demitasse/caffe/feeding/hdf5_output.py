"""The HDF5Output layer, which saves its two bottoms."""

import os
from collections.abc import Mapping, Sequence

from demitasse.caffe import log
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.files import hdf5
from demitasse.caffe.layer import Blobs, Layer
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError, WriteError
from demitasse.core.spec import Array, Shape


@register_layer("HDF5Output", bottoms=2, tops=0)
class HDF5Output(Layer):
    """Writes the data sets `data` and `label`, with four axes. The file is complete after each forward.

    The first forward replaces the file, and later ones, at which Caffe would abort, add their rows.
    """

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        name = self.layer_param.hdf5_output_param.file_name
        if not name:
            raise DefinitionError("it needs a file_name in its hdf5_output_param")
        self._path = os.path.abspath(name)
        if not os.path.isdir(folder := os.path.dirname(self._path)):
            raise WriteError(f"cannot write {name}: there is no folder {folder}")
        self._row_shapes: list[Shape] | None = None

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if self._part[0]:  # several ranks would spoil each other's file
            return
        data, label = (blob.data.reshape(blob.shape + (1,) * (4 - len(blob.shape))) for blob in bottom)
        if len(data) != len(label):
            raise ShapeError(f"got {len(data)} rows of data and {len(label)} of labels, but needs as many of each")
        arrays, row_shapes = {"data": data, "label": label}, [data.shape[1:], label.shape[1:]]
        if self._row_shapes is None:
            with hdf5.writing(self._path) as file:
                for name, array in arrays.items():
                    file.create_dataset(name, data=array, maxshape=(None,) * array.ndim)
            self._row_shapes = row_shapes
        elif row_shapes == self._row_shapes:
            self._append(arrays)
        else:
            raise ShapeError(f"got rows of the shapes {row_shapes}, but those in {self._path} have {self._row_shapes}")
        log.info(f"Successfully saved {len(data)} rows")

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        """Saving has no gradient."""

    def _append(self, arrays: Mapping[str, Array]) -> None:
        import h5py

        try:
            with open(self._path, "r+b") as stream, h5py.File(stream, "r+") as file:
                start = len(file["data"])
                try:
                    for name, array in arrays.items():
                        file[name].resize(start + len(array), axis=0)
                        file[name][start:] = array
                except BaseException:
                    for name in arrays:
                        file[name].resize(start, axis=0)
                    raise
        except (OSError, KeyError, RuntimeError, TypeError) as error:  # h5py has no class of its own
            raise WriteError(f"cannot add rows to {self._path}: {error}") from error
