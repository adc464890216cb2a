"""From a picture to a net's input, and from a place in that input back to the picture."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demitasse.cli.prediction.settings import DEFAULT, Setting, Size, Stated, per_channel
from demitasse.core.errors import ArgumentError, DataError
from demitasse.core.spec import Array
from demitasse.core.warning import warn
from demitasse.data.resizing import resized_by_four_neighbours

Row = tuple[str, str, str]  # a setting's name, value and origin
MOST_PIXELS = 1 << 28  # after resizing; a picture of one row would otherwise fill the memory


class Window(NamedTuple):
    """The part of a picture that the net sees, in the picture's pixels."""

    left: float
    top: float
    width: float
    height: float


@dataclass(frozen=True)
class Preparation:
    """Resize, keep the middle, and compute (pixel - mean) * scale / std, where a pixel runs from 0 to `white`."""

    channels: int
    size: Setting[Size | None]
    resize: Setting[Size | int | None]
    order: Setting[str]
    white: Setting[float]
    mean: Setting[Array]
    scale: Setting[Array]
    std: Setting[Array]

    @classmethod
    def settled(cls, stated: Stated, channels: int, usual_order: str) -> "Preparation":
        """Fill in the defaults, and check that the settings fit each other."""
        size = stated.size or Setting(None)
        mean = stated.mean or Setting(per_channel([0]))
        resize = stated.resize or Setting(None)
        mean_size = Size(*mean.value.shape[1:])
        if (
            not stated.resize
            and size.value
            and mean_size not in ((1, 1), size.value)
            and _covers(mean_size, size.value)
        ):
            resize = Setting(mean_size, "the size of the mean picture")  # which is that of the training pictures
        if mean_size not in ((1, 1), size.value, resize.value):
            averages = mean.value.mean((1, 2), keepdims=True)
            mean = Setting(averages, f"{mean.origin}, averaged since it is {mean_size}")
        one = Setting(per_channel([1]))
        order, white = stated.order or Setting(usual_order), stated.white or Setting(255.0)
        preparation = cls(channels, size, resize, order, white, mean, stated.scale or one, stated.std or one)
        preparation._check()
        return preparation

    def _check(self) -> None:
        for name, setting in ("mean", self.mean), ("scale", self.scale), ("deviation", self.std):
            if len(setting.value) not in (1, self.channels):
                needed = "grey pictures" if self.channels == 1 else "3 channels"
                raise ArgumentError(
                    f"the {name} ({setting.origin}) has {len(setting.value)} channels, but the net takes {needed}"
                )
        resize, size = self.resize.value, self.size.value
        if resize and size and not (_covers(resize, size) if isinstance(resize, Size) else resize >= min(size)):
            raise ArgumentError(
                f"pictures resized to {resize} ({self.resize.origin}) are too small "
                f"to cut {size} from ({self.size.origin})"
            )
        if self.white.origin == DEFAULT and 0 < self.mean.value.max() < 1:
            message = "the mean is below 1, but pixels run from 0 to 255; add --range 1 if they should run to 1"
            warn(message)

    def __call__(self, picture: Array, name: str) -> tuple[Array, Window]:
        """Prepare a C, H, W picture of bytes, in RGB or grey."""
        whole = Size(*picture.shape[1:])
        resized = self._resized(whole)
        size = self.size.value or resized
        if resized.height * resized.width > MOST_PIXELS:
            raise DataError(f"{name} is {whole}, and would be resized to {resized}, which is too large")
        top, left = (resized.height - size.height) // 2, (resized.width - size.width) // 2
        middle = np.s_[:, top : top + size.height, left : left + size.width]
        pixels = resized_by_four_neighbours(picture[::-1] if self.order.value == "BGR" else picture, *resized)[middle]
        mean = self.mean.value[middle] if self.mean.value.shape[1:] == resized else self.mean.value
        values = (pixels * np.float32(self.white.value / 255) - mean) * (self.scale.value / self.std.value)
        across, down = whole.width / resized.width, whole.height / resized.height
        return values, Window(left * across, top * down, size.width * across, size.height * down)

    def _resized(self, whole: Size) -> Size:
        resize, size = self.resize.value, self.size.value
        if not isinstance(resize, int):
            return resize or size or whole
        least = size or Size(1, 1)
        factor = max(resize / min(whole), least.height / whole.height, least.width / whole.width)
        return Size(round(whole.height * factor), round(whole.width * factor))

    def rows(self) -> Iterator[Row]:
        size, resize = self.size.value, self.resize.value
        yield "size", str(size or "each picture's own"), self.size.origin
        if resize or size:
            yield "resize", describe_resize(resize, cropped=size not in (None, resize)), self.resize.origin
        yield ("order", self.order.value, self.order.origin) if self.channels == 3 else ("order", "grey", "the net")
        yield "range", f"0 to {self.white.value:g}", self.white.origin
        for name, setting in ("mean", self.mean), ("scale", self.scale), ("std", self.std):
            values = describe_values(setting.value.mean((1, 2)))
            sides = Size(*setting.value.shape[1:])
            yield name, values if sides == (1, 1) else f"a {sides} picture, about {values}", setting.origin


def describe_resize(resize: Size | int | None, cropped: bool) -> str:
    if resize is None:
        return "the whole picture to that size"
    return f"{'the short side ' * isinstance(resize, int)}to {resize}{', then the middle' * cropped}"


def describe_values(values: Array) -> str:
    return ", ".join(f"{value:.6g}" for value in values)


def _covers(outer: Size, inner: Size) -> bool:
    return outer.height >= inner.height and outer.width >= inner.width
