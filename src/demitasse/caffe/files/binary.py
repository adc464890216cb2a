"""Files that hold one protobuf message."""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import DecodeError, EncodeError

from demitasse.caffe.errors import UsageError
from demitasse.caffe.files import opening
from demitasse.caffe.files.opening import PathLike
from demitasse.core.errors import WriteError
from demitasse.io.atomic import write_atomically

SIZE_LIMIT = 2**31 - 1
TOO_LARGE = (
    "protobuf cannot hold more than 2 GB; use HDF5 instead (`net.save_hdf5`, or `snapshot_format: HDF5` in the solver)"
)


def _has_shape_or_values(blob: Any) -> object:
    return blob.HasField("shape") or blob.HasField("channels") or blob.data or blob.double_data


# Protobuf skips the fields that it does not know, so many a file of another kind parses, to next to nothing.
_KINDS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "NetParameter": (opening.WEIGHTS, lambda net: net.layer or net.layers),
    "SolverState": (opening.STATE, lambda state: state.HasField("iter") and (state.history or state.learned_net)),
    "BlobProto": (opening.BLOB, _has_shape_or_values),
}


def read_message(path: PathLike, message_class: Any) -> Any:
    """Return the message in a binary file, as it is: an old one is not upgraded."""
    name = message_class.DESCRIPTOR.name
    needed, has_substance = _KINDS.get(name, (f"a binary {name}", lambda message: message.ListFields()))
    content = opening.read_bytes(path, needed)
    try:
        message = message_class.FromString(content)
        if has_substance(message):
            return message
    except (DecodeError, UnicodeDecodeError):
        pass
    found = opening.kind_of(content)
    if len(content) > SIZE_LIMIT and found == needed:
        raise opening.WrongFileError(f"cannot read {path}, of {len(content):,} bytes: {TOO_LARGE}")
    raise opening.refusal(path, found, needed)


def write_message(path: PathLike, message: Any) -> None:
    """Write a message in binary, or raise and leave the old file as it was."""
    if not message.IsInitialized():
        raise UsageError(f"cannot write {path}: the message lacks {', '.join(message.FindInitializationErrors())}")
    try:
        content = message.SerializeToString()
    except EncodeError:
        content = None
    if content is None or len(content) > SIZE_LIMIT:  # some versions write what none can read
        raise WriteError(f"cannot write {path}: {TOO_LARGE}")
    write_atomically(path, content)
