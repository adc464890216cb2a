"""How a picture becomes a model's input. Testing and `predict` share this, so they cannot drift apart."""

from dataclasses import dataclass, replace

import numpy as np

from demitasse.data import Pipeline
from demitasse.models.imagenet import CROP_SHARE, IMAGENET_MEAN, IMAGENET_STD

LARGE = 96  # from this side on, a part of a picture still shows what it is


@dataclass(frozen=True)
class Preprocessing:
    """With a `short_side`, a picture is resized to that and its middle kept. Without, all of it becomes the square."""

    channels: int
    size: int
    short_side: int | None
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def measured(cls, pictures: Pipeline, channels: int, size: int, typical_side: int) -> "Preprocessing":
        unscaled = cls(channels, size, _short_side(size, typical_side), (0.0,), (1.0,))
        mean, std = unscaled.squared(pictures).mean_and_std()
        return replace(unscaled, mean=mean, std=std)

    @classmethod
    def of_imagenet(cls, size: int, typical_side: int) -> "Preprocessing":
        """Pretrained weights need the colours that they were trained on, whatever the data's own are."""
        return cls(3, size, _short_side(size, typical_side), IMAGENET_MEAN, IMAGENET_STD)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.size, self.size

    def __call__(self, pictures: Pipeline) -> Pipeline:
        return self.normalized(self.squared(pictures))

    def squared(self, pictures: Pipeline) -> Pipeline:
        pictures = pictures.to_channels(self.channels)
        if self.short_side is None:
            return pictures.resize((self.size, self.size))
        return pictures.resize(self.short_side).center_crop(self.size)

    def normalized(self, pictures: Pipeline) -> Pipeline:
        return pictures.normalize(self.mean, self.std)


def _short_side(size: int, typical_side: int) -> int | None:
    return round(size / CROP_SHARE) if min(size, typical_side) >= LARGE else None


def typical_side(pictures: Pipeline) -> int:
    """The median short side of a few pictures."""
    return int(np.median([min(picture.shape[1:]) for picture, _ in pictures.shuffle(0).take(15)]))
