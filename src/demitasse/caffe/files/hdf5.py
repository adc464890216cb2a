"""What weights and solver states in HDF5 have in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from demitasse.caffe.files import opening
from demitasse.caffe.files.opening import PathLike
from demitasse.core.errors import DemitasseError
from demitasse.core.spec import Array
from demitasse.io import recognition
from demitasse.io.atomic import replacing

_TELLING_GROUPS = {opening.WEIGHTS: "data", opening.STATE: "history"}


def is_hdf5(path: PathLike, needed: str) -> bool:
    """Whether a file is in HDF5, going by its content."""
    return recognition.recognize(opening.read_bytes(path, needed, recognition.HEAD_SIZE)) == recognition.HDF5


@contextmanager
def reading(path: PathLike, needed: str) -> Iterator[Any]:
    """Yield the open file, having checked that it holds what is `needed`: `opening.WEIGHTS` or `opening.STATE`."""
    import h5py

    if not is_hdf5(path, needed):
        found = opening.kind_of(opening.read_bytes(path, needed, recognition.HEAD_SIZE))
        raise opening.refusal(path, f"{found} in binary" if found == needed else found, f"{needed} in HDF5")
    try:
        with h5py.File(path, "r") as file:
            kinds = [kind for kind, group in _TELLING_GROUPS.items() if isinstance(file.get(group), h5py.Group)]
            if needed not in kinds:
                other = f"an HDF5 file without the group '{_TELLING_GROUPS[needed]}'"
                raise opening.refusal(path, kinds[0] if kinds else other, needed)
            yield file
    except DemitasseError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:  # h5py has no class of its own
        raise opening.WrongFileError(f"{path} is cut short or damaged; needs {needed}. HDF5 says: {error}") from None


@contextmanager
def writing(path: PathLike) -> Iterator[Any]:
    """Yield a new file, which takes the place of `path` if the block succeeds."""
    import h5py

    # Through a Python file, a full disk is a plain OSError.
    with replacing(path) as temporary, temporary.open("r+b") as stream, h5py.File(stream, "w") as file:
        yield file


def read_arrays(group: Any) -> dict[int, Array]:
    """Return the data sets of a group that are named by numbers, in the order of those, in float32."""
    import h5py

    found = {int(name): item for name, item in group.items() if name.isdecimal() and isinstance(item, h5py.Dataset)}
    return {index: np.asarray(found[index][()], np.float32) for index in sorted(found)}


def write_arrays(group: Any, arrays: Mapping[int, Array]) -> None:
    """Add each array to a group in float32, with its number for a name."""
    for index, array in arrays.items():
        group.create_dataset(str(index), data=np.asarray(array, np.float32))
