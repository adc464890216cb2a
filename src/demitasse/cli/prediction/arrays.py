"""NumPy's files: .npy with one array, and .npz with several by name."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from demitasse.core.errors import DataError, MissingFileError
from demitasse.core.spec import Array
from demitasse.io.atomic import replacing

SUFFIXES = ".npy", ".npz"
_STARTS = b"\x93NUM", b"PK\x03\x04"


def is_array_file(path: str) -> bool:
    """By its content, or by its name if it has none."""
    if not os.path.isfile(path):
        return path.lower().endswith(SUFFIXES)
    try:
        with open(path, "rb") as file:
            return file.read(4) in _STARTS or path.lower().endswith(SUFFIXES)
    except OSError:
        return path.lower().endswith(SUFFIXES)


def read_arrays(path: str) -> dict[str, Array]:
    """The one array of a .npy file has the name "". Pickles are never loaded."""
    try:
        with open(path, "rb") as file:
            if file.read(4) not in _STARTS:
                raise ValueError("it was not written by np.save or np.savez")
            file.seek(0)
            loaded = np.load(file, allow_pickle=False)
            arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except FileNotFoundError:
        raise MissingFileError(f"there is no file {path}") from None
    except Exception as error:  # from NumPy's header parser, zipfile and zlib
        raise DataError(f"cannot read the array file {path}: {error}") from error
    if not arrays or not all(isinstance(a, np.ndarray) and a.dtype.kind in "biuf" and a.size for a in arrays.values()):
        raise DataError(f"{path} needs to hold arrays of real numbers, none of them empty")
    return arrays


def read_array(path: str) -> Array:
    arrays = read_arrays(path)
    if len(arrays) > 1:
        raise DataError(f"{path} holds {len(arrays)} arrays, but needs to hold one")
    return next(iter(arrays.values()))


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        if path.suffix.lower() == ".npy":
            np.save(file, *arrays.values())
            return
        with zipfile.ZipFile(file, "w") as archive:  # np.savez would take an output named "file" for its own argument
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
