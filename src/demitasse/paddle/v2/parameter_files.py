"""The tar of parameters: for each, its values under its name, and a ParameterConfig under NAME.protobuf."""

import io
import lzma
import os
import struct
import tarfile
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from demitasse.core.errors import ArgumentError, DataError, WriteError
from demitasse.core.spec import Array
from demitasse.core.wording import a_type
from demitasse.io import messages, recognition
from demitasse.io.unpacking import ALWAYS_ALLOWED, require_modest
from demitasse.paddle.v2.parameter_spec import ParameterSpec
from demitasse.ranks.joining import joined

_NOTATION = """
ParameterUpdaterHookConfig
     1 type string!
     2 sparsity_ratio double = 0.6

ParameterConfig
     1 name string!
     2 size uint64!
     3 learning_rate double = 1
     4 momentum double
     5 initial_mean double
     6 initial_std double = 0.01
     7 decay_rate double
     8 decay_rate_l1 double
     9 dims uint64[]
    10 device int32 = -1
    11 initial_strategy int32
    12 initial_smart bool
    13 num_batches_regularization int32 = 1
    14 is_sparse bool
    15 format string
    16 sparse_remote_update bool
    17 gradient_clipping_threshold double
    18 is_static bool
    19 para_id uint64
    20 update_hooks ParameterUpdaterHookConfig[]
    21 need_compact bool
    22 sparse_update bool
    23 is_shared bool
    24 parameter_block_size uint64
"""
_DESCRIPTOR = messages.compiled(messages.describe(_NOTATION, "paddle")).message_types_by_name["ParameterConfig"]
ParameterConfig: Any = GetMessageClass(_DESCRIPTOR)
_SETTINGS = [name for name in ParameterSpec.__dataclass_fields__ if name in _DESCRIPTOR.fields_by_name]
_SUFFIX = ".protobuf"
_HEADER = struct.Struct("<IIQ")  # the version, the bytes of a value, and the number of values
_DAMAGE = tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError


def name_of(f: Any) -> str:
    name = getattr(f, "name", None)
    return name if isinstance(name, str) and name else "the file"


def _binary(f: Any, method: str) -> Any:
    """Python 2 programs open these files with 'w' or 'r'."""
    if isinstance(f, io.TextIOBase) and hasattr(f, "buffer"):
        f.flush()
        return f.buffer
    if isinstance(f, io.TextIOBase) or not hasattr(f, method):
        raise ArgumentError(f"got {a_type(f)}, but needs an open file or an io.BytesIO to {method}")
    return f


def read_all(f: Any) -> bytes:
    stream = _binary(f, "read")
    try:
        return bytes(stream.read())
    except io.UnsupportedOperation:
        raise ArgumentError(f"{name_of(f)} is not open for reading") from None
    except _DAMAGE as error:
        raise DataError(f"cannot read {name_of(f)}: {error}") from error


def write_all(f: Any, content: bytes) -> None:
    """A file that every rank has opened is left to the first."""
    ranks, name = joined(), name_of(f)
    if ranks is None or not os.path.isfile(name):
        return _write(f, content)
    with ranks.together():
        # Opening a file empties it, so none may write before all have come. Closing it may write too.
        if ranks.first("saving parameters", os.path.abspath(name)) == os.path.abspath(name) and ranks.rank:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), f.fileno())
        _write(f, content)
        ranks.meet("waiting for parameters to be saved")


def _write(f: Any, content: bytes) -> None:
    stream = _binary(f, "write")
    try:
        stream.write(content)
        if hasattr(stream, "flush"):
            stream.flush()
    except io.UnsupportedOperation:
        raise ArgumentError(f"{name_of(f)} is not open for writing") from None
    except OSError as error:
        raise WriteError(f"cannot write {name_of(f)}: {error.strerror or error}") from error


def encode_values(array: Array) -> bytes:
    return _HEADER.pack(0, 4, array.size) + bytes(array.astype("<f4", copy=False).tobytes())


def decode_values(content: bytes, spec: ParameterSpec, source: str) -> Array:
    """The header goes unchecked, since other programs filled it with anything."""
    if len(content) != (needed := _HEADER.size + 4 * spec.size):
        raise DataError(f"{source} has {len(content)} bytes for {spec.name}, but its {spec.size} values need {needed}")
    return np.frombuffer(content, "<f4", offset=_HEADER.size).reshape(spec.shape)


def write_tar(f: Any, parameters: Iterable[tuple[ParameterSpec, Array]]) -> None:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as tar:
        for spec, array in parameters:
            for name, member in (spec.name, encode_values(array)), (spec.name + _SUFFIX, _encode_spec(spec)):
                entry = tarfile.TarInfo(name)
                entry.size = len(member)
                tar.addfile(entry, io.BytesIO(member))
    write_all(f, content.getvalue())


def read_tar(f: Any) -> dict[str, tuple[ParameterSpec, Array]]:
    """Return every parameter in the tar, which may be compressed, or raise DataError."""
    source = name_of(f)
    members = _members(read_all(f), source)
    found = {}
    for name in [name for name in members if name.endswith(_SUFFIX) and name + _SUFFIX not in members]:
        spec = _decode_spec(members.pop(name), f"{source} is damaged: {name}")
        if spec.name not in members:
            raise DataError(f"{source} is damaged: it describes {spec.name}, but has no values for it")
        found[spec.name] = spec, decode_values(members.pop(spec.name), spec, source)
    for name, content in members.items():  # a note that someone added does no harm
        if content.startswith(_HEADER.pack(0, 4, max(len(content) - _HEADER.size, 0) // 4)):
            raise DataError(f"{source} is damaged: it has the values of {name}, but no {name}{_SUFFIX}")
    if members and not found:
        raise DataError(f"{source} is a tar, but holds no parameters")
    return found


def _members(content: bytes, source: str) -> dict[str, bytes]:
    if not content:
        raise DataError(f"{source} is empty, or has been read to its end already")
    try:
        with tarfile.open(fileobj=io.BytesIO(content), encoding="utf-8") as tar:
            # A tar that someone packed anew may start its names with ./, and macOS adds files named ._NAME.
            members, size = {}, 0
            for entry in tar:
                require_modest(size := size + entry.size, len(content), source)
                is_data = entry.isfile() and not entry.name.rpartition("/")[2].startswith("._")
                if is_data and (stream := tar.extractfile(entry)):
                    members[entry.name.removeprefix("./")] = stream.read()
            # tarfile takes a bad header for the end. And only reading to the end verifies a gzip checksum.
            tar.fileobj.seek(tar.offset)
            if tar.fileobj.read(ALWAYS_ALLOWED).strip(b"\0"):
                raise tarfile.ReadError(f"the header at byte {tar.offset} is cut off or spoilt")
    except _DAMAGE as error:
        if (kind := recognition.recognize(content)) and "unpack" not in kind:
            raise DataError(f"{source} is no tar of parameters: it is {kind}") from None
        cause = "" if "\n" in str(error) else f": {error}"  # many lines only list the compressions that were tried
        raise DataError(f"{source} is damaged, or is no tar of parameters{cause}") from error
    return members


def _encode_spec(spec: ParameterSpec) -> bytes:
    unset = ParameterConfig()
    given = {name: value for name in _SETTINGS if (value := getattr(spec, name)) != getattr(unset, name)}
    return bytes(ParameterConfig(**given | {"size": spec.size}).SerializeToString())


def _decode_spec(content: bytes, member: str) -> ParameterSpec:
    try:
        config = ParameterConfig.FromString(content)
    except (DecodeError, UnicodeError):
        config = ParameterConfig()
    if not config.IsInitialized() or not isinstance(config.name, str):
        raise DataError(f"{member} is no ParameterConfig")
    settings = {name: getattr(config, name) for name in _SETTINGS if name != "dims"}
    return ParameterSpec(dims=tuple(config.dims), **settings)
