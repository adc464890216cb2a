"""Arrays to and from messages, and pictures on their way into a net."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import ArrayLike

from demitasse.caffe.errors import NoSuchFileError, UsageError, suggestion
from demitasse.caffe.files import blobs
from demitasse.caffe.proto import caffe_pb2
from demitasse.core.errors import ArgumentError, DataError, ShapeError
from demitasse.data import picture_arrays
from demitasse.data.blocks import Array

__all__ = [
    "Transformer",
    "array_to_blobproto",
    "array_to_datum",
    "arraylist_to_blobprotovector_str",
    "blobproto_to_array",
    "blobprotovector_str_to_arraylist",
    "caffe_pb2",
    "datum_to_array",
    "load_image",
    "oversample",
    "resize_image",
]

_LEGACY_AXES = "num", "channels", "height", "width"


def blobproto_to_array(blob: Any, return_diff: bool = False) -> Array:
    """Return the data of a BlobProto, or its diff, as float64."""
    legacy = any(blob.HasField(axis) for axis in _LEGACY_AXES)
    shape = [getattr(blob, axis) for axis in _LEGACY_AXES] if legacy else blob.shape.dim
    values = (blob.diff or blob.double_diff) if return_diff else (blob.data or blob.double_data)
    return _shaped(np.array(values, np.float64), shape, "the blob's diff" if return_diff else "the blob")


def array_to_blobproto(arr: ArrayLike, diff: ArrayLike | None = None) -> Any:
    """Return a BlobProto with this data and, if one is given, this diff."""
    if diff is not None and np.size(diff) != np.size(arr):
        raise ShapeError(f"the diff has the shape {np.shape(diff)}, but the data has {np.shape(arr)}")
    return blobs.to_message(np.asarray(arr, np.float32), None if diff is None else np.reshape(diff, np.shape(arr)))


def arraylist_to_blobprotovector_str(arraylist: Iterable[ArrayLike]) -> bytes:
    """Return the arrays as a serialized BlobProtoVector."""
    return bytes(caffe_pb2.BlobProtoVector(blobs=map(array_to_blobproto, arraylist)).SerializeToString())


def blobprotovector_str_to_arraylist(str: bytes) -> list[Array]:
    """Return the arrays in a serialized BlobProtoVector."""
    try:
        vector = caffe_pb2.BlobProtoVector.FromString(str)
    except DecodeError as error:
        raise DataError(f"the bytes are not a serialized BlobProtoVector: {error}") from None
    return [blobproto_to_array(blob) for blob in vector.blobs]


def array_to_datum(arr: ArrayLike, label: int | None = None) -> Any:
    """Return a Datum for a C, H, W array: bytes if it is of uint8, and otherwise floats."""
    array = np.asarray(arr)
    if array.ndim != 3:
        raise ShapeError(f"the array has the shape {array.shape}, but a Datum needs (channels, height, width)")
    content = (
        {"data": array.tobytes()} if array.dtype == np.uint8 else {"float_data": array.astype(float).ravel().tolist()}
    )
    return caffe_pb2.Datum(channels=len(array), height=array.shape[1], width=array.shape[2], label=label, **content)


def datum_to_array(datum: Any) -> Array:
    """Return the C, H, W array in a Datum: uint8 if it holds bytes, and otherwise float64."""
    values = np.frombuffer(datum.data, np.uint8).copy() if datum.data else np.array(datum.float_data, np.float64)
    if datum.encoded:
        raise DataError("the Datum holds an encoded picture; read it with `load_image(io.BytesIO(datum.data))`")
    return _shaped(values, (datum.channels, datum.height, datum.width), "the Datum")


def _shaped(values: Array, shape: Sequence[int], what: str) -> Array:
    if values.size != math.prod(shape):
        raise DataError(f"{what} has {values.size} values, but its shape {tuple(shape)} needs {math.prod(shape)}")
    return values.reshape(tuple(shape))


class Transformer:
    """Turns pictures into a net's inputs, and back. `inputs` has the N, C, H, W shape of each input, by name.

    The steps are: resize, transpose, swap channels, multiply by the raw scale, subtract the mean, and multiply by the
    input scale. All but the first happen only where they were set.
    """

    def __init__(self, inputs: Mapping[str, Sequence[int]]) -> None:
        self.inputs = inputs
        self.transpose: dict[str, Sequence[int]] = {}
        self.channel_swap: dict[str, Sequence[int]] = {}
        self.raw_scale: dict[str, float] = {}
        self.mean: dict[str, Array] = {}
        self.input_scale: dict[str, float] = {}

    def preprocess(self, in_: str, data: ArrayLike) -> Array:
        """Return an H, W, C picture as float32 for the input `in_`. The picture is left as it is."""
        shape, values = self._shape(in_), np.asarray(data, np.float32)
        if len(shape) == 4 and values.shape[:2] != shape[2:]:
            values = resize_image(values, shape[2:])
        if (axes := self.transpose.get(in_)) is not None:
            if values.ndim != len(axes):
                raise ShapeError(f"the picture has the shape {np.shape(data)}, but needs {len(axes)} axes")
            values = values.transpose(axes)
        if (channels := self.channel_swap.get(in_)) is not None:
            if len(values) <= max(channels):
                raise ShapeError(f"the picture has the shape {np.shape(data)}, but needs {len(channels)} channels")
            values = values[list(channels)]
        before, mean, after = self._levels(in_)
        if np.ndim(mean) > values.ndim or any(
            size not in (1, own) for size, own in zip(np.shape(mean)[::-1], values.shape[::-1], strict=False)
        ):
            cure = f"; call `set_transpose({in_!r}, (2, 0, 1))` first" if axes is None else ""
            raise ShapeError(f"a mean of shape {np.shape(mean)} does not fit a picture of shape {values.shape}{cure}")
        return picture_arrays.centred(values, before, mean, after)

    def deprocess(self, in_: str, data: ArrayLike) -> Array:
        """Undo `preprocess`, all but its resizing. Axes of size 1 are dropped, unless a step needs them."""
        item_axes = len(self._shape(in_)) - 1
        axes, channels, values = self.transpose.get(in_), self.channel_swap.get(in_), np.asarray(data)
        if axes is None and channels is None:
            values = values.squeeze()
        elif math.prod(values.shape[:-item_axes]) == 1:
            values = values.reshape((1,) * (item_axes - values.ndim) + values.shape[-item_axes:])
        else:
            raise ShapeError(f"the data has the shape {values.shape}, but needs to be one picture, such as data[0]")
        values = picture_arrays.uncentred(values, *self._levels(in_))
        if channels is not None:
            values = values[np.argsort(channels)]
        return values if axes is None else values.transpose(np.argsort(axes))

    def set_transpose(self, in_: str, order: Sequence[int]) -> None:
        """Set the order of the axes: (2, 0, 1) turns H, W, C into C, H, W."""
        count = len(self._shape(in_)) - 1
        if len(order) != count or {axis % count for axis in order if -count <= axis < count} != set(range(count)):
            raise UsageError(f"the order is {order}, but needs to name each of an item's {count} axes once")
        self.transpose[in_] = order

    def set_channel_swap(self, in_: str, order: Sequence[int]) -> None:
        """Set the order of the channels: (2, 1, 0) turns RGB into BGR."""
        if len(order) != (count := self._shape(in_)[1]):
            raise UsageError(f"the order {order} has {len(order)} channels, but the input {in_!r} has {count}")
        self.channel_swap[in_] = order

    def set_raw_scale(self, in_: str, scale: float) -> None:
        """Set the factor before the mean: 255 for a net that was trained on bytes."""
        self._shape(in_)
        self.raw_scale[in_] = scale

    def set_mean(self, in_: str, mean: ArrayLike) -> None:
        """Set the mean: a number for each channel, or a picture of H, W or C, H, W, which is resized to fit."""
        shape, mean = self._shape(in_), np.asarray(mean)
        if mean.ndim == 1 and len(mean) == shape[1]:
            mean = mean.reshape(-1, *[1] * len(shape[2:]))
        elif mean.ndim == 2 or (mean.ndim == 3 and len(mean) in (1, shape[1])):
            if mean.shape[-2:] != shape[2:]:
                planes = mean.reshape(-1, *mean.shape[-2:])
                mean = resize_image(planes.transpose(1, 2, 0), shape[2:]).transpose(2, 0, 1)
        else:
            cure = "; pass mean[0]" if mean.ndim == 4 and len(mean) == 1 else ""
            raise ShapeError(
                f"the mean has the shape {mean.shape}, but the input {in_!r} needs ({shape[1]},) or "
                f"({shape[1]}, height, width){cure}"
            )
        self.mean[in_] = mean

    def set_input_scale(self, in_: str, scale: float) -> None:
        """Set the factor after the mean."""
        self._shape(in_)
        self.input_scale[in_] = scale

    def _shape(self, in_: str) -> tuple[int, ...]:
        if in_ not in self.inputs:
            raise UsageError(f"{in_!r} is not one of the inputs {list(self.inputs)}{suggestion(in_, self.inputs)}")
        return tuple(self.inputs[in_])

    def _levels(self, in_: str) -> tuple[Any, Any, Any]:
        before, mean, after = self.raw_scale.get(in_), self.mean.get(in_), self.input_scale.get(in_)
        return 1 if before is None else before, 0 if mean is None else mean, 1 if after is None else after


def load_image(filename: str | os.PathLike[str] | IO[bytes], color: bool = True) -> Array:
    """Return a picture file as float32 from 0 to 1: H, W, 3 in RGB order, or H, W, 1 without `color`."""
    if isinstance(filename, str) and re.match(r"(https?|ftps?|file)://", filename):
        raise NoSuchFileError(f"{filename} is an address, but load_image reads files only; download it first")
    return picture_arrays.read_as_stored(filename, 3 if color else 1)


def resize_image(im: ArrayLike, new_dims: Sequence[int], interp_order: int = 1) -> Array:
    """Return an H, W, C picture as float32 of the height and width `new_dims`.

    The order runs from 0 to 5: 0 takes the nearest pixel, 1 is linear and 3 is cubic. As in Caffe, a picture of 1 or 3
    channels is blurred before it shrinks, and any other has its corner pixels aligned.
    """
    picture, size = np.asarray(im), _size(new_dims, "new_dims")
    if picture.ndim == 2:
        return resize_image(picture[:, :, None], size, interp_order)[:, :, 0]
    if interp_order not in range(6):
        raise ArgumentError(f"interp_order is {interp_order!r}, but needs to be a whole number from 0 to 5")
    # Caffe sends the first kind to scikit-image's `resize` and the second to SciPy's `zoom`.
    align_corners = _picture(picture).shape[2] not in (1, 3)
    return picture_arrays.interpolated(picture, size, int(interp_order), align_corners=align_corners)


def oversample(images: Iterable[ArrayLike], crop_dims: Sequence[int]) -> Array:
    """Return ten crops of each H, W, C picture, stacked: the corners, the middle, and their mirror images."""
    height, width = _size(crop_dims, "crop_dims")
    crops = []
    for picture in map(_picture, images):
        if picture.shape[0] < height or picture.shape[1] < width:
            raise ShapeError(f"a picture of shape {picture.shape} is too small for crops of {height} by {width}")
        crops += picture_arrays.ten_crops(picture, height, width)
    if len(shapes := {crop.shape for crop in crops}) != 1:
        raise ShapeError(f"oversample needs pictures with one number of channels, but got {[s[2] for s in shapes]}")
    return np.array(crops, np.float32)


def _picture(image: ArrayLike) -> Array:
    picture = np.asarray(image)
    if picture.ndim != 3 or not picture.size:
        raise ShapeError(
            f"a picture has the shape {picture.shape}, but needs (height, width, channels), none of them 0"
        )
    return picture


def _size(dims: Any, what: str) -> tuple[int, int]:
    # Sizes such as 227.0 are welcome, since old scripts compute them with `round` and `/`.
    sizes = np.ravel(dims).tolist()
    if len(sizes) not in (2, 3) or not all(isinstance(n, int | float) and n >= 1 and n % 1 == 0 for n in sizes):
        raise ArgumentError(f"{what} is {dims!r}, but needs to be (height, width), whole numbers of at least 1")
    return int(sizes[0]), int(sizes[1])
