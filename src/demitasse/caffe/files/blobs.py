"""Arrays to and from `BlobProto` messages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demitasse.caffe.errors import UsageError
from demitasse.caffe.files import binary, packed
from demitasse.caffe.files.opening import PathLike, WrongFileError
from demitasse.caffe.proto import caffe_pb2
from demitasse.core.spec import Array

_LEGACY_AXES = ("num", "channels", "height", "width")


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
    return from_packed(packed.BlobProto.FromString(message.SerializeToString()), "the BlobProto")


def to_message(data: Array, diff: Array | None = None) -> caffe_pb2.BlobProto:
    """Return a message with the shape of `data`, and the values of both arrays in float32."""
    return caffe_pb2.BlobProto.FromString(pack(packed.BlobProto(), data, diff).SerializeToString())


def from_packed(blob: Any, owner: str) -> SavedBlob:
    """Return the arrays of a `packed.BlobProto`. `owner` names it in errors."""
    legacy = any(blob.HasField(axis) for axis in _LEGACY_AXES)
    shape = tuple(getattr(blob, axis) for axis in _LEGACY_AXES) if legacy else tuple(blob.shape.dim)
    if not blob.data and not blob.double_data:  # other writers store floats one by one, and Caffe's schema packs them
        blob = packed.BlobProto.FromString(caffe_pb2.BlobProto.FromString(blob.SerializeToString()).SerializeToString())
    data = _unpack(blob.data, blob.double_data, shape, owner)
    has_diff = blob.diff or blob.double_diff
    diff = _unpack(blob.diff, blob.double_diff, shape, f"the diff of {owner}") if has_diff else None
    return SavedBlob(data, diff, legacy)


def pack(blob: Any, data: Array, diff: Array | None = None) -> Any:
    """Fill an empty `packed.BlobProto`, and return it."""
    if diff is not None and np.shape(diff) != np.shape(data):
        raise UsageError(f"the diff has shape {np.shape(diff)}, but needs that of the data, {np.shape(data)}")
    if 4 * np.size(data) * (1 if diff is None else 2) > binary.SIZE_LIMIT:
        raise UsageError(f"cannot store a blob of shape {np.shape(data)}: {binary.TOO_LARGE}")
    if np.ndim(data):  # Caffe writes no shape for a scalar
        blob.shape.dim.extend(np.shape(data))
    blob.data.append(np.asarray(data, "<f4").tobytes())
    if diff is not None:
        blob.diff.append(np.asarray(diff, "<f4").tobytes())
    return blob


def _unpack(floats: Sequence[bytes], doubles: Sequence[bytes], shape: tuple[int, ...], owner: str) -> Array:
    content, dtype = (b"".join(doubles), np.dtype("<f8")) if doubles else (b"".join(floats), np.dtype("<f4"))
    if min(shape, default=0) < 0 or len(content) != math.prod(shape) * dtype.itemsize:
        raise WrongFileError(f"{owner} has {len(content) // dtype.itemsize:,} values, but its shape is {shape}")
    with np.errstate(over="ignore"):
        return np.frombuffer(content, dtype).astype(np.float32).reshape(shape)
