"""A Datum is one record of a database: a C, H, W array, or a picture file, and a label."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from demitasse.caffe.feeding.databases import Record
from demitasse.caffe.files.opening import PathLike, WrongFileError
from demitasse.caffe.proto import caffe_pb2
from demitasse.core.spec import Array
from demitasse.data import bgr_pictures


class Sample(NamedTuple):
    """A picture as C, H, W, its label, and words for where it came from."""

    picture: Array
    label: int
    origin: str


def samples(records: Iterable[Record], database: PathLike, channels: int | None = None) -> Iterator[Sample]:
    """Unpack records. Encoded pictures get this number of channels, or by default keep their own."""
    of_database = f" of {database}"
    for key, value in records:
        origin = f"the record {key.decode(errors='backslashreplace')!r}{of_database}"
        try:
            datum = caffe_pb2.Datum.FromString(value)
        except DecodeError:
            raise WrongFileError(f"{origin} is damaged, or is no Datum") from None
        picture = bgr_pictures.decode(datum.data, channels, origin) if datum.encoded else _array(datum, origin)
        yield Sample(picture, datum.label, origin)


def _array(datum: Any, origin: str) -> Array:
    shape, content = (datum.channels, datum.height, datum.width), datum.data
    if min(shape) <= 0:
        raise WrongFileError(
            f"{origin} has the channels, height and width {shape}, but needs sizes above 0, or `encoded` set"
        )
    values = np.frombuffer(content, np.uint8) if content else np.array(datum.float_data, np.float32)
    if len(values) != math.prod(shape):
        hint = "; `data` holds one byte for each value, and other numbers belong in `float_data`" if content else ""
        raise WrongFileError(
            f"{origin} has {len(values):,} values, but its shape {shape} needs {math.prod(shape):,}{hint}"
        )
    return values.reshape(shape)


def packed(picture: Array, label: int, **fields: Any) -> bytes:
    """Return the record of a C, H, W array of bytes."""
    channels, height, width = picture.shape
    datum = caffe_pb2.Datum(
        channels=channels, height=height, width=width, data=picture.tobytes(), label=label, **fields
    )
    return bytes(datum.SerializeToString())
