"""The HDF5Data layer, which reads the files of a list."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from demitasse.caffe import log
from demitasse.caffe.errors import DefinitionError, NoSuchFileError, suggestion
from demitasse.caffe.feeding.prefetching import Batches, PrefetchingLayer, source_options
from demitasse.caffe.files.hdf5 import is_hdf5
from demitasse.caffe.files.opening import WrongFileError, existing
from demitasse.caffe.layer import Blobs
from demitasse.caffe.registry import register_layer
from demitasse.caffe.settings import next_seed
from demitasse.core.errors import DemitasseError
from demitasse.core.spec import Array, Shape
from demitasse.data import lists

_LIST = "a text file that lists HDF5 files"


class _File(NamedTuple):
    path: str
    listed_at: str

    def __str__(self) -> str:
        return f"{self.path} ({self.listed_at})"


@register_layer("HDF5Data", bottoms=0, tops=(1, None))
class HDF5Data(PrefetchingLayer):
    """Gives the rows of the data sets that are named like its tops. `shuffle` mixes the files, and each file's rows."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = source_options(self.layer_param, "hdf5_data_param")
        if self.layer_param.HasField("transform_param"):
            raise DefinitionError(
                "it has a transform_param, but HDF5Data transforms nothing; use a Scale or Power layer"
            )
        files = _read_list(options.source)
        log.info(f"Number of HDF5 files: {len(files)}")
        random = np.random.default_rng(next_seed()) if options.shuffle else None
        rows = _Rows(files, list(self.layer_param.top), random)
        self._start(rows.batches(options.batch_size), [(options.batch_size, *shape) for shape in rows.shapes], top)


def _read_list(path: str) -> list[_File]:
    if is_hdf5(path, _LIST):
        raise WrongFileError(f"{path} is an HDF5 file, but needs to be {_LIST}, one on each line")
    files = []
    for number, text in lists.filled_lines(path, os.path.isfile):
        # Caffe splits at every space. A line that is one name, with spaces in it, is understood too.
        several = not os.path.exists(lists.file_name(text)) and os.path.exists(lists.file_name(text.split()[0]))
        files += [
            _File(lists.file_name(name), f"{path}, line {number}") for name in (text.split() if several else [text])
        ]
    if not files:
        raise WrongFileError(f"{path} is empty, but needs to be {_LIST}")
    return files


class _Rows:
    """The rows of all files, round and round, with one file in memory at a time."""

    def __init__(self, files: Sequence[_File], names: Sequence[str], random: np.random.Generator | None) -> None:
        self._files, self._names, self._random = files, names, random
        self._file_order = _endless(files, random)
        self._arrays = _load(next(self._file_order), names)
        self.shapes: list[Shape] = [array.shape[1:] for array in self._arrays]

    def batches(self, size: int) -> Batches:
        waiting = _order(len(self._arrays[0]), self._random)
        while True:
            pieces, missing = [], size
            while missing:
                if not len(waiting):
                    yield None
                    self._load_next()
                    waiting = _order(len(self._arrays[0]), self._random)
                rows, waiting = waiting[:missing], waiting[missing:]
                pieces.append([array[rows] for array in self._arrays])
                missing -= len(rows)
            yield pieces[0] if len(pieces) == 1 else [np.concatenate(column) for column in zip(*pieces, strict=True)]

    def _load_next(self) -> None:
        if len(self._files) == 1:
            return
        self._arrays, file = [], next(self._file_order)  # so that two files never share the memory
        for name, array, shape in zip(self._names, _load(file, self._names), self.shapes, strict=True):
            if [n for n in array.shape[1:] if n != 1] != [n for n in shape if n != 1]:
                raise WrongFileError(
                    f"the rows of {name!r} in {file} have the shape {array.shape[1:]}, but those before had {shape}"
                )
            self._arrays.append(array.reshape(len(array), *shape))


def _order(count: int, random: np.random.Generator | None) -> Array:
    return np.arange(count) if random is None else random.permutation(count)


def _endless(files: Sequence[_File], random: np.random.Generator | None) -> Iterator[_File]:
    while True:
        yield from (files[index] for index in _order(len(files), random))


def _load(file: _File, names: Sequence[str]) -> list[Array]:
    import h5py

    try:
        existing(file.path, "an HDF5 file")
    except NoSuchFileError as error:
        raise NoSuchFileError(f"{file.listed_at}: {error}") from None
    try:
        with h5py.File(file.path, "r") as content:
            arrays = [_read_data_set(content, name, file) for name in names]
    except DemitasseError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:  # h5py has no class of its own
        raise WrongFileError(f"cannot read {file} as HDF5: {error}") from None
    counts = {name: len(array) for name, array in zip(names, arrays, strict=True)}
    if len(set(counts.values())) > 1 or not len(arrays[0]):
        raise WrongFileError(f"{file} has these numbers of rows: {counts}, but needs the same for each top, above 0")
    return arrays


def _read_data_set(content: Any, name: str, file: _File) -> Array:
    import h5py

    data_set = content.get(name)
    if not isinstance(data_set, h5py.Dataset):
        raise WrongFileError(
            f"{file} has no data set for the top {name!r}; it holds {list(content)}{suggestion(name, content)}"
        )
    if data_set.dtype.kind not in "biuf" or not data_set.shape:
        raise WrongFileError(
            f"{name!r} in {file} is {data_set.dtype} of the shape {data_set.shape}, but needs rows of numbers"
        )
    # Small types stay small until a batch is taken.
    return np.asarray(data_set.astype(np.float32)[()] if data_set.dtype.itemsize > 4 else data_set[()])
