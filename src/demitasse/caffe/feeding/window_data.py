"""The WindowData layer, which samples warped windows of pictures to train a detector."""

import functools
import itertools
from typing import Any

import numpy as np

from demitasse.caffe import log
from demitasse.caffe.errors import DefinitionError, suggestion
from demitasse.caffe.feeding.picture_lists import prefix_for
from demitasse.caffe.feeding.prefetching import (
    FOR_BATCH,
    Batches,
    Place,
    PrefetchingLayer,
    source_options,
    warn_of_unused,
)
from demitasse.caffe.feeding.transformation import read_mean
from demitasse.caffe.feeding.window_file import read_windows
from demitasse.caffe.files.opening import WrongFileError
from demitasse.caffe.layer import Blobs
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import RangeError
from demitasse.core.spec import Array, Shape
from demitasse.data import bgr_pictures, warping

_CROP_MODES = "warp", "square"


@register_layer("WindowData", bottoms=0, tops=2)
class WindowData(PrefetchingLayer):
    """Gives random background windows, labelled 0, and then `fg_fraction` of the batch in foreground windows."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = source_options(self.layer_param, "window_data_param")
        warn_of_unused(self.layer_param, "window_data_param", ("mean_file", "crop_size", "mirror"), "transform_param")
        warn_of_unused(self.layer_param, "transform_param", ("scale",), "window_data_param")
        transform = self.layer_param.transform_param
        size = transform.crop_size
        if size <= 2 * options.context_pad:
            raise DefinitionError(
                f"got crop_size: {size} in its transform_param, but needs more than {2 * options.context_pad}, "
                "which is twice the context_pad"
            )
        if options.crop_mode not in _CROP_MODES:
            hint = suggestion(options.crop_mode, _CROP_MODES)
            raise DefinitionError(f"got the crop_mode {options.crop_mode!r}, but needs warp or square{hint}")
        if not 0 <= options.fg_fraction <= 1:
            raise DefinitionError(f"got fg_fraction: {options.fg_fraction:g}, but needs 0 to 1")
        self._windows = _Windows(options, transform)
        self._start(top)

    def _open(self, place: Place) -> tuple[Batches, list[Shape]]:
        count, size = self.layer_param.window_data_param.batch_size, self.layer_param.transform_param.crop_size
        return self._windows.batches(place), [(count, 3, size, size), (count,)]


class _Windows:
    def __init__(self, options: Any, transform: Any) -> None:
        self._options, self._transform, self._mean = options, transform, _cropped_mean(transform)
        self._pictures, windows = read_windows(options.source)
        log.info(f"Number of images: {len(self._pictures)}")
        self._prefix = prefix_for(options.root_folder, self._pictures[0].name)
        self._read_file = functools.cache(bgr_pictures.read_file) if options.cache_images else bgr_pictures.read_file
        self._pools = self._split(windows)

    def _split(self, windows: Array) -> list[tuple[Array, int]]:
        """The background and the foreground, each with its count in a batch."""
        options = self._options
        foreground = windows[windows["overlap"] >= options.fg_threshold]
        background = windows[windows["overlap"] < min(options.bg_threshold, options.fg_threshold)]
        background["label"] = 0
        for window in foreground[foreground["label"] <= 0][:1]:
            raise WrongFileError(
                f"window {window['number']} of {self._origin(window)} has the label {window['label']}, "
                "but needs one above 0, since its overlap makes it foreground"
            )
        count = warping.share_of(options.batch_size, options.fg_fraction)
        pools = {
            f"background window, with an overlap below {options.bg_threshold:g}": (
                background,
                options.batch_size - count,
            ),
            f"foreground window, with an overlap of at least {options.fg_threshold:g}": (foreground, count),
        }
        for kind, (pool, needed) in pools.items():
            if needed and not len(pool):
                raise WrongFileError(f"{options.source} has no {kind}, but each batch needs {needed}")
        return [(pool, needed) for pool, needed in pools.values() if needed]

    def batches(self, place: Place) -> Batches:
        size = self._transform.crop_size
        for first in place.own(itertools.count(place.samples, self._options.batch_size)):
            random = place.random(FOR_BATCH, first)
            windows = np.concatenate([pool[random.integers(len(pool), size=count)] for pool, count in self._pools])
            batch = np.zeros((len(windows), 3, size, size), np.float32)
            for window, canvas in zip(windows, batch, strict=True):
                self._draw(window, canvas, mirrored=self._transform.mirror and bool(random.integers(2)))
                yield None
            yield batch, windows["label"].astype(np.float32)

    def _draw(self, window: Any, canvas: Array, mirrored: bool) -> None:
        options, origin = self._options, self._origin(window)
        content = self._read_file(self._prefix + self._pictures[window["picture"]].name, origin)
        picture = bgr_pictures.decode(content, 3, origin)
        box, square = warping.Box(*window["box"].tolist()), options.crop_mode == "square"
        try:
            pixels, place = warping.warped(picture, box, canvas.shape[1], options.context_pad, square, mirrored)
        except RangeError as error:
            raise WrongFileError(f"window {window['number']} of {origin}: {error}") from None
        warping.paste(canvas, pixels, place, self._mean, options.scale)

    def _origin(self, window: Any) -> str:
        name, line = self._pictures[window["picture"]]
        return f"the picture {self._prefix}{name} ({self._options.source}, line {line})"


def _cropped_mean(transform: Any) -> Array | None:
    mean, size = read_mean(transform), transform.crop_size
    if mean is None:
        return None
    if transform.mean_value:
        if len(mean) not in (1, 3):
            raise DefinitionError(f"got {len(mean)} mean_values, but needs 1 or 3")
        return mean
    start = max(mean.shape[2] - size, 0) // 2  # Caffe takes the offset of both axes from the width
    middle = mean[:, start : start + size, start : start + size]
    if middle.shape != (3, size, size):
        raise WrongFileError(
            f"the mean {transform.mean_file} has the shape {mean.shape}, but needs 3 channels, "
            f"and to be square and at least as large as crop_size: {size}"
        )
    return middle
