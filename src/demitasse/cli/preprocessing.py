"""How a picture becomes a model's input. Testing and `predict` share this, so they cannot drift apart."""

from dataclasses import dataclass, replace

import numpy as np

from demitasse.data import Pipeline

LARGE = 96  # from this side on, a part of a picture still shows what it is
CROP_SHARE = 224 / 256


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
        short_side = round(size / CROP_SHARE) if min(size, typical_side) >= LARGE else None
        unscaled = cls(channels, size, short_side, (0.0,), (1.0,))
        mean, std = unscaled.squared(pictures).mean_and_std()
        return replace(unscaled, mean=mean, std=std)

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


def typical_side(pictures: Pipeline) -> int:
    """The median short side of a few pictures."""
    return int(np.median([min(picture.shape[1:]) for picture, _ in pictures.shuffle(0).take(15)]))
