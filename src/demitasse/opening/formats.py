"""Telling a file's format from its content."""

import os
import re
from pathlib import Path
from typing import Literal

from demitasse.core.errors import DataError, MissingFileError
from demitasse.io import recognition

Kind = Literal[
    "run",
    "prototxt",
    "fluid program",
    "v2 topology",
    "caffemodel",
    "hdf5",
    "safetensors",
    "v2 tar",
    "fluid weights",
    "pickle",
]
WEIGHTS: tuple[Kind, ...] = "caffemodel", "hdf5", "safetensors", "v2 tar", "fluid weights", "pickle"

_VARINT = rb"[\x80-\xff]*[\x00-\x7f]"
_SIGNATURES: dict[bytes, Kind] = {
    # The first block, whose index is 0 and whose parent is -1.
    rb"\x0a" + _VARINT + rb"\x08\x00\x10\xff{9}\x01": "fluid program",
    # A version of 0, a small count of LoD levels in eight bytes, and then a size or a version.
    rb"\x00{4}(\x00{12}[^\x00]\x00{3}\x08|[\x01-\x08]\x00{7})": "fluid weights",
    rb"\x89HDF\r\n\x1a\n": "hdf5",
    rb'.{4}\x00{4}\{\s*["}]': "safetensors",
    rb".{257}ustar|\x1f\x8b\x08": "v2 tar",
    rb"\x80[\x02-\x05]": "pickle",
    rb'(\xef\xbb\xbf)?\s*\{\s*"format"\s*:\s*"demitasse\.paddle\.v2|\(dp\d\s+S\'(protobin|data_type)': "v2 topology",
}


def head_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(recognition.HEAD_SIZE)
    except FileNotFoundError:
        raise MissingFileError(f"there is no file or folder {path}") from None
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None


def files_in(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if os.path.isfile(path))
    except OSError as error:
        raise DataError(f"cannot read {folder}: {error.strerror}") from None


def kind_of_file(path: Path) -> Kind | None:
    head = head_of(path)
    for signature, kind in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    found = recognition.recognize(head)
    if found == recognition.TEXT:
        return "prototxt"
    return "caffemodel" if found is None and re.match(rb"[\x0a\x12\x1a]|\xa2\x06", head) else None


def identify(path: Path) -> tuple[Kind, Path]:
    """Return what a file or folder is, and the file in a folder that describes the model."""
    if not os.path.isdir(path):
        if path.name == "run.json" and os.path.isfile(path):
            return "run", path.parent
        if kind := kind_of_file(path):
            return kind, path
        found = recognition.recognize(head_of(path)) or "of an unknown format"
        raise DataError(f"{path} is {found}, but needs to be {NEEDED}")
    if os.path.exists(path / "run.json"):
        return "run", path
    kinds = {file: kind_of_file(file) for file in files_in(path) if os.access(file, os.R_OK)}
    programs = [file for file, kind in kinds.items() if kind == "fluid program"]
    if path / "__model__" in kinds:
        return "fluid program", path / "__model__"
    if len(programs) == 1:
        return "fluid program", programs[0]
    if not programs and "fluid weights" in kinds.values():
        return "fluid weights", path
    if nets := programs or [file for file in kinds if file.suffix == ".prototxt"]:
        raise DataError(f"{path} is a folder; name the model's file in it, such as {nets[0]}")
    raise MissingFileError(f"there is no run in {path} (it has no run.json), and no Fluid model (no __model__)")


NEEDED = "a run folder, a prototxt, a Fluid inference model, or a PaddlePaddle v2 tar or topology"
