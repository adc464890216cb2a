"""Making one float32 batch of C, H, W pictures."""

from collections.abc import Sequence

import numpy as np

from demitasse.data.blocks import Array

Crop = tuple[slice, slice, slice]

_ALL = slice(None)


def crops(pictures: Sequence[Array], size: int, random: np.random.Generator | None) -> list[Crop] | None:
    """Return a square of each picture: anywhere, or in the middle if there is no `random`. Size 0 crops nothing."""
    if not size:
        return None
    room = np.array([picture.shape[1:] for picture in pictures]) - size
    corners = room // 2 if random is None else random.integers(room + 1)
    return [(_ALL, slice(top, top + size), slice(left, left + size)) for top, left in corners.tolist()]


def batch_of(
    pictures: Sequence[Array],
    crops: Sequence[Crop] | None,
    mirrored: Sequence[int] | None,
    mean: Array | None,
    scale: float,
) -> Array:
    """Return (picture - mean) * scale for each, cropped and then mirrored. The mean is C, 1, 1, or a picture."""
    batch = np.array(_views(pictures, crops, mirrored), np.float32)
    if mean is not None and (mean.shape[1:] == (1, 1) or not (crops or mirrored)):
        batch -= mean
    elif mean is not None:
        for picture, its_mean in zip(batch, _views([mean] * len(batch), crops, mirrored), strict=True):
            picture -= its_mean
    if scale != 1:
        batch *= np.float32(scale)
    return batch


def _views(pictures: Sequence[Array], crops: Sequence[Crop] | None, mirrored: Sequence[int] | None) -> Sequence[Array]:
    if crops:
        pictures = [picture[crop] for picture, crop in zip(pictures, crops, strict=True)]
    if mirrored:
        pictures = [picture[:, :, ::-1] if flip else picture for picture, flip in zip(pictures, mirrored, strict=True)]
    return pictures
