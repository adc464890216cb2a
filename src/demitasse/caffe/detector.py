"""Scoring windows of pictures, as R-CNN does (Girshick et al., 2014)."""

import importlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demitasse.caffe import io
from demitasse.caffe.classifier import PictureNet
from demitasse.caffe.errors import UsageError
from demitasse.core.errors import MissingPackageError
from demitasse.data.blocks import Array

__all__ = ["Detector"]


class Detector(PictureNet):
    """A net that scores windows, each stretched to its input. A window is (top, left, bottom, right).

    `context_pad` pixels on each side of the input show what lies around the window. The other options are those of
    `io.Transformer`.
    """

    def __init__(
        self,
        model_file: Any,
        pretrained_file: Any,
        mean: ArrayLike | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
        context_pad: int | None = None,
    ) -> None:
        super().__init__(model_file, pretrained_file, mean, input_scale, raw_scale, channel_swap)
        self.configure_crop(context_pad)

    def detect_windows(self, images_windows: Iterable[tuple[Any, Iterable[ArrayLike]]]) -> list[dict[str, Any]]:
        """Score pairs of a file and its windows. Return each window's `filename`, `window` and `prediction`."""
        detections = []

        def crops() -> Iterator[Array]:
            for filename, windows in images_windows:
                picture = io.load_image(filename, color=self._input_shape()[1] != 1)
                for window in windows:
                    detections.append({"window": window, "prediction": None, "filename": filename})
                    yield self.crop(picture, window)

        for prediction, detection in zip(self._outputs_for(crops()), detections, strict=True):
            detection["prediction"] = prediction
        return detections

    def detect_selective_search(self, image_fnames: Iterable[str | os.PathLike[str]]) -> list[dict[str, Any]]:
        """Score the windows that selective search proposes. This needs MATLAB and a module that wraps it."""
        try:
            search = importlib.import_module("selective_search_ijcv_with_python")
        except ImportError as error:
            raise MissingPackageError(
                "detect_selective_search needs MATLAB and the module selective_search_ijcv_with_python; "
                "without them, propose windows in another way and pass them to detect_windows"
            ) from error
        paths = [os.path.abspath(name) for name in image_fnames]  # MATLAB runs in another folder
        return self.detect_windows(zip(paths, search.get_windows(paths, cmd="selective_search_rcnn"), strict=True))

    def crop(self, im: Array, window: ArrayLike) -> Array:
        """Return a window of an H, W, C picture. With context, it has the input's size, and the mean past the edges."""
        if np.shape(window) != (4,):
            raise UsageError(f"a window is {window!r}, but needs to be (top, left, bottom, right)")
        top, left, bottom, right = np.asarray(window).tolist()
        if self.context_pad:
            rows, to_rows = _with_context(top, bottom, im.shape[0], int(self.crop_dims[0]), self.context_pad)
            columns, to_columns = _with_context(left, right, im.shape[1], int(self.crop_dims[1]), self.context_pad)
        else:
            rows, columns = _span(top, bottom, im.shape[0]), _span(left, right, im.shape[1])
        if not (part := im[rows, columns]).size:
            raise UsageError(
                f"the window {top, left, bottom, right} holds no pixel of a picture of {im.shape[0]} by {im.shape[1]}"
            )
        if not self.context_pad:
            return part
        crop = np.full(tuple(self.crop_dims), self.crop_mean, np.float32)
        if (inside := crop[to_rows, to_columns]).size:
            inside[...] = io.resize_image(part, inside.shape[:2])
        return crop

    def configure_crop(self, context_pad: int | None) -> None:
        """Set the context, and take `crop_dims` and `crop_mean` from the input and the transformer."""
        _, channels, height, width = self._input_shape()
        if context_pad and not 0 < 2 * context_pad < min(height, width):
            raise UsageError(
                f"context_pad is {context_pad}, but needs to be from 0 to under half of {min(height, width)}"
            )
        self.context_pad = context_pad
        # The mean, in a picture's own terms, is what the transformer turns into zeros.
        self.crop_mean = self.transformer.deprocess(self.inputs[0], np.zeros((channels, height, width), np.float32))
        self.crop_dims = np.array(self.crop_mean.shape)


def _span(start: float, end: float, length: int) -> slice:
    return slice(*(int(min(max(edge, 0), length)) for edge in (start, end)))


def _with_context(first: float, last: float, length: int, size: int, pad: int) -> tuple[slice, slice]:
    """Along one axis: which of a picture's `length` pixels to take, and which of the input's `size` they fill."""
    half = (last - first + 1) / 2
    reach = half * (size / (size - 2 * pad))
    start, end = round(first + half - reach), round(first + half + reach)
    taken = _span(start, end, length)
    # Caffe counts the end in when it works out the zoom, and out when it cuts. Its trained models expect that.
    zoom = size / max(end - start + 1, 1)
    margin = round(max(-start, 0) * zoom)
    return taken, slice(margin, margin + round((taken.stop - taken.start + 1) * zoom))
