"""Our weights and checkpoints: safetensors files whose metadata says what they are, and in which version."""

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from demitasse.core.errors import ArgumentError, DataError, MissingFileError
from demitasse.core.spec import Array
from demitasse.core.wording import a_type
from demitasse.io import recognition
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

    def checksum(self) -> int:
        """Of the state's JSON, and then of each array's name and bytes, in the order of the names."""
        crc = zlib.crc32(json.dumps(self.state).encode())
        for name in sorted(self.arrays):
            crc = zlib.crc32(self.arrays[name].reshape(-1).data, zlib.crc32(name.encode(), crc))
        return crc


def _check_path(path: PathLike) -> None:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"got {a_type(path)}, but needs the path of a file")


def write_tensors(path: PathLike, kind: str, arrays: Mapping[str, Array], state: dict[str, Any] | None = None) -> None:
    from safetensors.numpy import save

    _check_path(path)
    file = TensorFile(kind, {name: np.asarray(a, order="C") for name, a in arrays.items()}, state or {})
    header = {"kind": kind, "version": FORMAT_VERSION, "state": file.state, "crc32": file.checksum()}
    write_atomically(path, save(file.arrays, {_KEY: json.dumps(header)}))


def read_tensors(path: PathLike) -> TensorFile:
    from safetensors import SafetensorError, safe_open

    _check_path(path)
    if not Path(path).is_file():
        raise MissingFileError(
            f"{path} is {'a folder' if Path(path).is_dir() else 'not there'}; needs a safetensors file"
        )
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_KEY)
            header = {"kind": None, "version": 0, "state": {}} if text is None else json.loads(text)
            if header["version"] <= FORMAT_VERSION:  # nothing else is known of a later header
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                found = TensorFile(header["kind"], arrays, dict(header["state"]))
                if text is not None and header["crc32"] != found.checksum():
                    raise ValueError("its content does not match its checksum")
                return found
    except (SafetensorError, OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        with open(path, "rb") as raw:
            size, kind = Path(path).stat().st_size, recognition.recognize(raw.read(recognition.HEAD_SIZE))
        if kind not in (None, recognition.SAFETENSORS):
            raise DataError(f"{path} ({size:,} bytes) is not a safetensors file: it is {kind}") from None
        raise DataError(f"{path} ({size:,} bytes) is damaged, or is not a safetensors file: {error}") from None
    version = header["version"]
    raise DataError(f"{path} has format version {version}, but this demitasse reads {FORMAT_VERSION}; upgrade it")
