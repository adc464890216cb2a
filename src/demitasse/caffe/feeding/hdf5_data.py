"""The HDF5Data layer, which reads the files of a list."""

import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from demitasse.caffe import log
from demitasse.caffe.errors import DefinitionError, NoSuchFileError, suggestion
from demitasse.caffe.feeding.prefetching import FOR_ORDER, Batches, Place, PrefetchingLayer, source_options
from demitasse.caffe.files.hdf5 import is_hdf5
from demitasse.caffe.files.opening import WrongFileError, existing
from demitasse.caffe.layer import Blobs
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import DemitasseError
from demitasse.core.spec import Array, Shape
from demitasse.data import lists

_LIST = "a text file that lists HDF5 files"
_MOST_HELD_BYTES = 1 << 29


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
        self._rows = _Rows(files, list(self.layer_param.top), options.shuffle)
        self._start(top)

    def _open(self, place: Place) -> tuple[Batches, list[Shape]]:
        size = self.layer_param.hdf5_data_param.batch_size
        return self._rows.batches(size, place), [(size, *shape) for shape in self._rows.shapes]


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
    """The rows of all files, round and round. A small file is held in memory, and a large one read by the batch."""

    def __init__(self, files: Sequence[_File], names: Sequence[str], shuffle: bool) -> None:
        self._files, self._names, self._shuffle = files, names, shuffle
        with _opened(files[0], names) as data_sets:
            self.shapes: list[Shape] = [data_set.shape[1:] for data_set in data_sets]

    def batches(self, size: int, place: Place) -> Batches:
        pieces, missing = [], size
        held: dict[_File, list[Array] | None] = {}
        ahead = place.rank  # of this rank's next row
        for file, rows in self._turns(place):
            rows, ahead = rows[ahead :: place.ranks], (ahead - len(rows)) % place.ranks
            if file not in held:
                held.clear()  # so that two files never share the memory
                held[file] = self._read(file, None)
            while len(rows):
                taken, rows = rows[:missing], rows[missing:]
                pieces.append([array[taken] for array in whole] if (whole := held[file]) else self._read(file, taken))
                if not (missing := missing - len(taken)):
                    yield [np.concatenate(column) for column in zip(*pieces, strict=True)] if pieces[1:] else pieces[0]
                    pieces, missing = [], size
            whole = None
            yield None

    def _turns(self, place: Place) -> Iterator[tuple[_File, Array]]:
        """Each file as its turn comes, with the rows to take from it."""
        count = functools.cache(self._count)
        first_pass, skipped = divmod(place.samples, sum(map(count, self._files))) if place.samples else (0, 0)
        for number in itertools.count(first_pass):
            for index in self._order(len(self._files), place, number, 0).tolist():
                file = self._files[index]
                if skipped < count(file):
                    yield file, self._order(count(file), place, number, index + 1)[skipped:]
                skipped = max(skipped - count(file), 0)

    def _order(self, count: int, place: Place, *purpose: int) -> Array:
        return place.random(FOR_ORDER, *purpose).permutation(count) if self._shuffle else np.arange(count)

    def _count(self, file: _File) -> int:
        with _opened(file, self._names) as data_sets:
            return len(data_sets[0])

    def _read(self, file: _File, rows: Array | None) -> Any:
        """An array for each top. Without `rows`, that is the whole file, or None if it is too large."""
        with _opened(file, self._names) as data_sets:
            for name, data_set, shape in zip(self._names, data_sets, self.shapes, strict=True):
                if [n for n in data_set.shape[1:] if n != 1] != [n for n in shape if n != 1]:
                    found = f"the rows of {name!r} in {file} have the shape {data_set.shape[1:]}"
                    raise WrongFileError(f"{found}, but those before had {shape}")
            if rows is None and sum(data_set.nbytes for data_set in data_sets) > _MOST_HELD_BYTES:
                return None
            arrays = [_rows_of(data_set, rows) for data_set in data_sets]
        return [array.reshape(len(array), *shape) for array, shape in zip(arrays, self.shapes, strict=True)]


def _rows_of(data_set: Any, rows: Array | None) -> Array:
    """Small types stay small until a batch is taken."""
    source = data_set.astype(np.float32) if data_set.dtype.itemsize > 4 else data_set
    if rows is None:
        return np.asarray(source[()])
    if (np.diff(rows) == 1).all():
        return np.asarray(source[rows[0] : rows[-1] + 1])
    return np.stack([source[row] for row in rows.tolist()])


@contextmanager
def _opened(file: _File, names: Sequence[str]) -> Iterator[list[Any]]:
    import h5py

    try:
        existing(file.path, "an HDF5 file")
    except NoSuchFileError as error:
        raise NoSuchFileError(f"{file.listed_at}: {error}") from None
    try:
        with h5py.File(file.path, "r") as content:
            data_sets = [_data_set(content, name, file) for name in names]
            counts = dict(zip(names, map(len, data_sets), strict=True))
            if len(set(counts.values())) > 1 or not len(data_sets[0]):
                needs = "but needs the same for each top, above 0"
                raise WrongFileError(f"{file} has these numbers of rows: {counts}, {needs}")
            yield data_sets
    except DemitasseError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:  # h5py has no class of its own
        raise WrongFileError(f"cannot read {file} as HDF5: {error}") from None


def _data_set(content: Any, name: str, file: _File) -> Any:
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
    return data_set
