"""Nets that take pictures as `io.load_image` gives them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demitasse.caffe import io
from demitasse.caffe.errors import UsageError
from demitasse.caffe.net import Net
from demitasse.caffe.proto import caffe_pb2
from demitasse.core.errors import ShapeError
from demitasse.core.wording import a_type
from demitasse.data import picture_arrays
from demitasse.data.blocks import Array

__all__ = ["Classifier"]


class PictureNet(Net):
    """A trained net in the TEST phase, with a `transformer` for its first input."""

    def __init__(
        self,
        model_file: Any,
        pretrained_file: Any,
        mean: ArrayLike | None,
        input_scale: float | None,
        raw_scale: float | None,
        channel_swap: Sequence[int] | None,
    ) -> None:
        super().__init__(model_file, caffe_pb2.TEST, weights=pretrained_file)
        if not self.inputs or len(self._input_shape()) != 4:
            raise UsageError(
                f"{a_type(self)} needs a net whose first input has the shape N, C, H, W; "
                "use the model's deploy file, which has an Input layer in place of data layers"
            )
        name = self.inputs[0]
        self.transformer = io.Transformer({name: self._input_shape()})
        self.transformer.set_transpose(name, (2, 0, 1))
        if mean is not None:
            self.transformer.set_mean(name, mean)
        if input_scale is not None:
            self.transformer.set_input_scale(name, input_scale)
        if raw_scale is not None:
            self.transformer.set_raw_scale(name, raw_scale)
        if channel_swap is not None:
            self.transformer.set_channel_swap(name, channel_swap)

    def _input_shape(self) -> tuple[int, ...]:
        return tuple(self.blobs[self.inputs[0]].shape)

    def _outputs_for(self, pictures: Iterator[Array]) -> list[Array]:
        """The first output for each picture. Only one batch of them is in memory at a time."""
        name, (batch_size, channels, *_) = self.inputs[0], self._input_shape()
        rows: list[Array] = []
        while batch := list(itertools.islice(pictures, batch_size)):
            if wrong := {picture.shape[2] for picture in batch} - {channels}:
                cure = f"; load it with `color={channels == 3}`" if channels in (1, 3) else ""
                raise ShapeError(f"a picture has {wrong.pop()} channels, but the net takes {channels}{cure}")
            inputs = {name: np.stack([self.transformer.preprocess(name, picture) for picture in batch])}
            rows.extend(self.forward_all(blobs=None, **inputs)[self.outputs[0]])
        return rows


class Classifier(PictureNet):
    """A net that scores whole pictures. Each is resized to `image_dims`, by default the input's size, and cropped.

    The other options are those of `io.Transformer`.
    """

    def __init__(
        self,
        model_file: Any,
        pretrained_file: Any,
        image_dims: Sequence[int] | None = None,
        mean: ArrayLike | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
    ) -> None:
        super().__init__(model_file, pretrained_file, mean, input_scale, raw_scale, channel_swap)
        self.crop_dims = np.array(self._input_shape()[2:])
        self.image_dims: Any = self.crop_dims if image_dims is None or not np.size(image_dims) else image_dims

    def predict(self, inputs: Iterable[ArrayLike], oversample: bool = True) -> Array:
        """Return a row of scores for each H, W, C picture: the mean over ten crops, or those of the middle crop."""
        rows = self._outputs_for(crop for picture in inputs for crop in self._crops(picture, oversample))
        if not rows:
            raise UsageError("predict needs at least one picture")
        return picture_arrays.means_of_runs(np.stack(rows), 10) if oversample else np.stack(rows)

    def _crops(self, picture: ArrayLike, oversample: bool) -> list[Array]:
        if np.ndim(picture) != 3:
            raise ShapeError(f"predict needs a list of H, W, C pictures, but an item has the shape {np.shape(picture)}")
        resized, (height, width) = io.resize_image(picture, self.image_dims), map(int, self.crop_dims)
        if resized.shape[0] < height or resized.shape[1] < width:
            raise UsageError(
                f"image_dims is {self.image_dims}, but needs to hold the net's input of {height} by {width}"
            )
        if oversample:
            return picture_arrays.ten_crops(resized, height, width)
        return [picture_arrays.centre_crop(resized, height, width)]
