"""What a pipeline does to each sample."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from demitasse.core.errors import DataError, ShapeError
from demitasse.data.blocks import Array, Block, Item, merged, standard, unit_range
from demitasse.data.resizing import resized
from demitasse.data.sampling import uniform

Draw = Callable[[int], Array]
"""Gives that many rows of numbers in [0, 1), with a column for each picture."""


@dataclass(frozen=True, kw_only=True)
class Stage(ABC):
    """One step of a pipeline. It is random if it has a seed."""

    seed: int | None = None

    @abstractmethod
    def apply(self, block: Block, epoch: int) -> Iterable[Block]:
        """Give the same samples, changed, in the same order."""

    def enough_pixels(self, for_next_stage: int | None) -> int | None:
        """Return a short side beyond which more pixels add nothing to the result, or None if each one counts."""
        return None


@dataclass(frozen=True)
class Map(Stage):
    function: Callable[..., Any]

    def apply(self, block: Block, epoch: int) -> Iterable[Block]:
        results = (called(self.function, item) for item in block.finished().items())
        return merged(
            Block(block.source, ids, tuple(np.array(part)[None] for part in result))
            for ids, result in zip(block.ids[:, None], results, strict=True)
        )


def called(function: Callable[..., Any], item: Item) -> Item:
    """Return what a user's function makes of an item, as a tuple."""
    result = function(*item)
    parts = result if isinstance(result, tuple) else (result,)
    if not parts or any(part is None for part in parts):
        name = getattr(function, "__name__", function)
        raise DataError(f"the map function {name} returned {result!r}, but needs to return the new item")
    return parts


class PictureStage(Stage):
    """A stage that changes the first part of each item, which it sees as N, H, W, C."""

    name: ClassVar[str]

    def apply(self, block: Block, epoch: int) -> Iterable[Block]:
        pictures, *others = block.columns
        try:
            if pictures.ndim != 4 or not pictures.size:
                raise ShapeError("needs a picture: (channels, height, width)")
            if pictures.dtype != np.uint8:
                pictures = pictures.astype(np.float32, copy=False)
            draw = partial(uniform, self.name, self.seed or 0, epoch, block.ids)
            pictures = self.change(pictures.transpose(0, 2, 3, 1), draw)
        except ShapeError as need:
            raise ShapeError(f"{block.name} has the shape {block.shapes[0]}, but {self.name} {need}") from None
        return [Block(block.source, block.ids, (pictures.transpose(0, 3, 1, 2), *others))]

    @abstractmethod
    def change(self, pictures: Array, draw: Draw) -> Array:
        """Return new pictures, or raise a ShapeError that says what is needed."""


@dataclass(frozen=True)
class RandomCrop(PictureStage):
    name = "random_crop"
    size: tuple[int, int]
    padding: int

    def change(self, pictures: Array, draw: Draw) -> Array:
        if self.padding:
            pictures = np.pad(pictures, [(0, 0), (self.padding,) * 2, (self.padding,) * 2, (0, 0)])
        top, left = (draw(2) * (_room(pictures, self.size)[:, None] + 1)).astype(int)
        windows = sliding_window_view(pictures, (1, *self.size, pictures.shape[3]))
        crops: Array = windows[np.arange(len(pictures)), top, left, 0, 0]
        return crops


@dataclass(frozen=True)
class CenterCrop(PictureStage):
    name = "center_crop"
    size: tuple[int, int]

    def change(self, pictures: Array, draw: Draw) -> Array:
        top, left = _room(pictures, self.size) // 2
        return pictures[:, top : top + self.size[0], left : left + self.size[1]]


def _room(pictures: Array, size: tuple[int, int]) -> Array:
    """Count the rows and columns that a crop leaves over."""
    room: Array = np.subtract(pictures.shape[1:3], size)
    if room.min() < 0:
        raise ShapeError(f"needs a height and width of at least {size}; put resize() before it")
    return room


@dataclass(frozen=True)
class RandomFlip(PictureStage):
    name = "random_flip"

    def change(self, pictures: Array, draw: Draw) -> Array:
        chosen = draw(1)[0] < 0.5
        pictures = pictures.copy()
        pictures[chosen] = pictures[chosen].take(np.arange(pictures.shape[2])[::-1], axis=2)
        return pictures

    def enough_pixels(self, for_next_stage: int | None) -> int | None:
        return for_next_stage


@dataclass(frozen=True)
class Resize(PictureStage):
    name = "resize"
    size: int | tuple[int, int]

    def change(self, pictures: Array, draw: Draw) -> Array:
        if isinstance(self.size, tuple):
            return resized(pictures, *self.size)
        _, height, width, _ = pictures.shape
        factor = self.size / min(height, width)
        return resized(pictures, round(height * factor), round(width * factor))

    def enough_pixels(self, for_next_stage: int | None) -> int | None:
        # With twice the pixels, the decoder's cruder filter leaves no trace after ours.
        return 2 * (max(self.size) if isinstance(self.size, tuple) else self.size)


@dataclass(frozen=True)
class RandomResizedCrop(PictureStage):
    """The crop of Szegedy et al., "Going Deeper with Convolutions"."""

    name = "random_resized_crop"
    tries: ClassVar[int] = 10
    size: tuple[int, int]
    area: tuple[float, float]
    ratio: tuple[float, float]

    def change(self, pictures: Array, draw: Draw) -> Array:
        _, height, width, _ = pictures.shape
        crops = []
        for picture, (down, across, *numbers) in zip(pictures, draw(2 + 2 * self.tries).T.tolist(), strict=True):
            rows, columns = self._crop_size(height, width, numbers)
            top, left = int(down * (height - rows + 1)), int(across * (width - columns + 1))
            crops.append(resized(picture[None, top : top + rows, left : left + columns], *self.size))
        return np.concatenate(crops)

    def _crop_size(self, height: int, width: int, numbers: list[float]) -> tuple[int, int]:
        (smallest, largest), (narrowest, widest) = self.area, self.ratio
        for for_area, for_ratio in zip(numbers[::2], numbers[1::2], strict=True):
            area = height * width * (smallest + for_area * (largest - smallest))
            ratio = narrowest * (widest / narrowest) ** for_ratio
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                return rows, columns
        return min(height, math.ceil(width / narrowest)), min(width, math.ceil(height * widest))

    def enough_pixels(self, for_next_stage: int | None) -> int | None:
        shortest_share = math.sqrt(min(self.area[0], 1) * min(self.ratio[0], 1 / self.ratio[1]))
        return math.ceil(max(self.size) / shortest_share)


@dataclass(frozen=True)
class ToChannels(PictureStage):
    name = "to_channels"
    channels: int

    def change(self, pictures: Array, draw: Draw) -> Array:
        if pictures.shape[3] == self.channels:
            return pictures
        if pictures.shape[3] == 1:
            return np.concatenate([pictures] * 3, axis=3)
        if pictures.shape[3] != 3:
            raise ShapeError("needs 1 or 3 channels")
        # ITU-R 601 luma, in the fixed point of Pillow's decoder, so that files and arrays give the same grey.
        red, green, blue = np.split(standard(pictures), 3, axis=3)
        luma: Array = 19595 * red + 38470 * green + 7471 * blue
        return ((luma + 32768) >> 16).astype(np.uint8) if pictures.dtype == np.uint8 else luma / 65536

    def enough_pixels(self, for_next_stage: int | None) -> int | None:
        return for_next_stage


@dataclass(frozen=True)
class Normalize(PictureStage):
    name = "normalize"
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def change(self, pictures: Array, draw: Draw) -> Array:
        _, _, width, channels = pictures.shape
        if {len(self.mean), len(self.std)} - {1, channels}:
            raise ShapeError(f"got {len(self.mean)} means and {len(self.std)} deviations, and needs one per channel")
        # Spread over a row, or NumPy's inner loop would be as short as the channels.
        mean, std = (np.full((width, channels), values, np.float32) for values in (self.mean, self.std))
        result = unit_range(pictures) if pictures.dtype == np.uint8 else pictures.copy()
        result -= mean
        result /= std
        return result

    def enough_pixels(self, for_next_stage: int | None) -> int | None:
        return for_next_stage
