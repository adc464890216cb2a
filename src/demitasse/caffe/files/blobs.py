"""Arrays to and from `BlobProto` messages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, Message

from demitasse.caffe.errors import UsageError
from demitasse.caffe.files import binary, packed
from demitasse.caffe.files.opening import PathLike, WrongFileError
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.proto.schema import converted
from demitasse.core.spec import Array
from demitasse.core.wording import a_type

_LEGACY_AXES = ("num", "channels", "height", "width")
_RAW_TYPES = {0: "<f8", 1: "<f4", 2: "<f2"}


@dataclass(frozen=True)
class SavedBlob:
    """A blob as a file holds it, in float32. A `legacy` one has four axes, whatever its layer needs."""

    data: Array
    diff: Array | None = None
    legacy: bool = False


def read_blob(path: PathLike) -> SavedBlob:
    """Return the blob in a .binaryproto file, such as a mean image."""
    return from_packed(binary.read_message(path, packed.BlobProto), f"the blob in {path}")


def from_message(message: caffe_pb2.BlobProto) -> SavedBlob:
    """Return copies of the arrays in a message."""
    return from_packed(converted(message, packed.BlobProto), "the BlobProto")


def from_vector(vector: Any) -> list[SavedBlob]:
    """Return the blobs of a BlobProtoVector, or of its bytes."""
    if isinstance(vector, bytes | bytearray | memoryview):
        try:
            vector = caffe_pb2.BlobProtoVector.FromString(bytes(vector))
        except DecodeError:
            raise WrongFileError(f"got {len(vector):,} bytes that are not a serialized BlobProtoVector") from None
    if not isinstance(vector, Message) or vector.DESCRIPTOR.name != "BlobProtoVector":
        raise UsageError(f"got {a_type(vector)}, but needs a BlobProtoVector or its bytes")
    return [from_message(blob) for blob in converted(vector, caffe_pb2.BlobProtoVector).blobs]


def to_message(data: Array, diff: Array | None = None) -> caffe_pb2.BlobProto:
    """Return a message with the shape of `data`, and the values of both arrays in float32."""
    message = caffe_pb2.BlobProto()
    fill(message, data, diff)
    return message


def fill(message: Any, data: Array, diff: Array | None = None) -> None:
    """Make an empty message what `to_message` returns. On `layer.blobs.add()`, this saves a copy of the values."""
    if diff is not None and np.shape(diff) != np.shape(data):
        raise UsageError(f"the diff has shape {np.shape(diff)}, but needs that of the data, {np.shape(data)}")
    if 4 * np.size(data) * (1 if diff is None else 2) > binary.SIZE_LIMIT:
        raise UsageError(f"cannot store a blob of shape {np.shape(data)}: {binary.TOO_LARGE}")
    if np.ndim(data):  # Caffe writes no shape for a scalar
        message.shape.dim.extend(np.shape(data))
    for number, array in ((message.DATA_FIELD_NUMBER, data), (message.DIFF_FIELD_NUMBER, diff)):
        if array is not None:
            message.MergeFromString(_packed_field(number, np.ascontiguousarray(array, "<f4")))


def from_packed(blob: Any, owner: str) -> SavedBlob:
    """Return the arrays of a `packed.BlobProto`. `owner` names it in errors."""
    legacy = any(blob.HasField(axis) for axis in _LEGACY_AXES)
    shape = tuple(getattr(blob, axis) for axis in _LEGACY_AXES) if legacy else tuple(blob.shape.dim)
    if not blob.data and not blob.double_data:  # some writers store floats one by one; Caffe's schema packs them
        try:
            blob = converted(converted(blob, caffe_pb2.BlobProto), packed.BlobProto)
        except DecodeError:
            raise WrongFileError(f"{owner} is damaged") from None
    if blob.data or blob.double_data or blob.raw_data_type not in _RAW_TYPES:
        data = _unpack(*_joined(blob.data, blob.double_data), shape, owner)
    else:
        data = _unpack(blob.raw_data, _RAW_TYPES[blob.raw_data_type], shape, owner)
    if not blob.diff and not blob.double_diff:
        return SavedBlob(data, None, legacy)
    return SavedBlob(data, _unpack(*_joined(blob.diff, blob.double_diff), shape, f"the diff of {owner}"), legacy)


def _joined(floats: Sequence[bytes], doubles: Sequence[bytes]) -> tuple[bytes, str]:
    return (b"".join(doubles), "<f8") if doubles else (b"".join(floats), "<f4")


def _unpack(content: bytes, dtype: str, shape: tuple[int, ...], owner: str) -> Array:
    count, rest = divmod(len(content), np.dtype(dtype).itemsize)
    if min(shape, default=0) < 0 or count != math.prod(shape) or rest:
        raise WrongFileError(f"{owner} has {count:,} values, but its shape is {shape}")
    with np.errstate(over="ignore"):
        return np.frombuffer(content, dtype).astype(np.float32).reshape(shape)


def _packed_field(number: int, array: Array) -> bytes:
    """A field as it is on the wire: its tag, its length in groups of seven bits, and its bytes.

    Protobuf's own ways to set it take the floats one by one, or copy them four times.
    """
    head, length = [number << 3 | 2], array.nbytes
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return b"".join([bytes([*head, length]), array.reshape(-1).data])
