"""Our weights and checkpoints: safetensors files whose metadata says what they are, and in which version."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from demitasse.core.errors import DataError, MissingFileError
from demitasse.core.spec import Array
from demitasse.io.atomic import write_atomically

PathLike = str | os.PathLike[str]
FORMAT_VERSION = 1
_KEY = "demitasse"  # one entry, since safetensors writes several in no fixed order


@dataclass
class TensorFile:
    kind: str | None  # None if another program wrote it
    arrays: dict[str, Array]
    state: dict[str, Any]

    def part(self, prefix: str) -> dict[str, Array]:
        """The arrays named `prefix/...`, by the rest of their names."""
        return {name.removeprefix(f"{prefix}/"): a for name, a in self.arrays.items() if name.startswith(f"{prefix}/")}


def write_tensors(path: PathLike, kind: str, arrays: Mapping[str, Array], state: dict[str, Any] | None = None) -> None:
    from safetensors.numpy import save

    header = json.dumps({"kind": kind, "version": FORMAT_VERSION, "state": state or {}})
    write_atomically(path, save({name: np.asarray(a, order="C") for name, a in arrays.items()}, {_KEY: header}))


def read_tensors(path: PathLike) -> TensorFile:
    from safetensors import SafetensorError, safe_open

    if not Path(path).is_file():
        raise MissingFileError(
            f"{path} is {'a folder' if Path(path).is_dir() else 'not there'}; needs a safetensors file"
        )
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            header = json.loads(metadata[_KEY]) if _KEY in metadata else {"kind": None, "version": 0, "state": {}}
            kind, newer, state = header["kind"], header["version"] > FORMAT_VERSION, dict(header["state"])
            arrays = {} if newer else {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, ValueError, TypeError, KeyError) as error:
        size = Path(path).stat().st_size
        raise DataError(f"{path} ({size:,} bytes) is damaged, or is not a safetensors file: {error}") from None
    if newer:
        raise DataError(
            f"{path} has format version {header['version']}, but this demitasse reads {FORMAT_VERSION}; upgrade it"
        )
    return TensorFile(kind, arrays, state)
