"""Resizing: many pictures in few calls with antialiasing, or one without."""

import numpy as np

from demitasse.data.blocks import Array

_WEIGHT_ONE = 2048


def resized(pictures: Array, height: int, width: int) -> Array:
    """Resize N, H, W, C pictures of uint8 or float32, bilinearly and with antialiasing."""
    count, old_height, old_width, channels = pictures.shape
    if (old_height, old_width) == (height, width):
        return pictures
    if count == 1:
        return _resampled(pictures[0], height, width)[None]
    # The filter runs across and then down. Stacked for the first pass and side by side for the second,
    # the pictures never mix, and each comes out as it would alone.
    stack = _resampled(pictures.reshape(-1, old_width, channels), count * old_height, width)
    row = stack.reshape(count, old_height, -1).swapaxes(0, 1).reshape(old_height, -1, channels)
    return _resampled(row, height, count * width).reshape(height, count, width, channels).swapaxes(0, 1)


def _resampled(picture: Array, height: int, width: int) -> Array:
    from PIL import Image

    def resample(pixels: Array) -> Array:
        # Two calls, since in one Pillow chooses the order of the passes by the shape.
        wide = Image.fromarray(pixels).resize((width, len(pixels)), Image.Resampling.BILINEAR)
        return np.array(wide.resize((width, height), Image.Resampling.BILINEAR))

    if picture.dtype == np.uint8 and picture.shape[2] == 3:
        return resample(picture)
    return np.stack([resample(plane) for plane in np.moveaxis(picture, 2, 0)], axis=2)


def resized_by_four_neighbours(picture: Array, height: int, width: int) -> Array:
    """Resize a C, H, W picture of uint8 bilinearly, with no antialiasing.

    The arithmetic is the fixed point of OpenCV's INTER_LINEAR, so that trained nets see the very same pixels.
    """
    channels, old_height, old_width = picture.shape
    if (old_height, old_width) == (height, width):
        return picture
    if not height or not width:
        return np.empty((channels, height, width), np.uint8)
    rows, (upper, lower) = _neighbours(old_height, height)
    (lefts, rights), (left, right) = _neighbours(old_width, width)
    needed, places = np.unique(rows.ravel(), return_inverse=True)
    band = picture[:, needed]
    wide = (band.take(lefts, axis=2) * left + band.take(rights, axis=2) * right) >> 4
    above, below = wide[:, places[:height]] * upper[:, None], wide[:, places[height:]] * lower[:, None]
    return np.asarray(((above >> 16) + (below >> 16) + 2) >> 2, np.uint8)


def _neighbours(old: int, new: int) -> tuple[Array, Array]:
    """The two old pixels around the centre of each new one, and their weights."""
    centres = ((np.arange(new) + 0.5) * (1 / (new / old)) - 0.5).astype(np.float32)
    first = np.floor(centres)
    weights = np.rint(np.stack([1 - (centres - first), centres - first]) * _WEIGHT_ONE).astype(np.int32)
    return np.stack([first, first + 1]).astype(np.intp).clip(0, old - 1), weights


def resized_bicubically(picture: Array, height: int, width: int) -> Array:
    """Resize the first two axes of a picture as OpenCV's INTER_CUBIC does, with no antialiasing. Its type is kept."""
    result = picture
    for size in height, width:
        places, weights = _four_neighbours(len(result), size, fixed_point=picture.dtype == np.uint8)
        weights = weights.reshape(4, size, *[1] * (picture.ndim - 1))
        result = np.ascontiguousarray((result[places] * weights).sum(0).swapaxes(0, 1))
    if picture.dtype.kind in "iu":
        result = np.rint(result).clip(np.iinfo(picture.dtype).min, np.iinfo(picture.dtype).max)
    return result.astype(picture.dtype, copy=False)


def _four_neighbours(old: int, new: int, fixed_point: bool) -> tuple[Array, Array]:
    """The four old pixels around the centre of each new one, and their weights in Keys' kernel with a = -3/4."""
    centres = ((np.arange(new) + 0.5) * (old / new) - 0.5).astype(np.float32)
    places = np.floor(centres) + np.arange(-1, 3, dtype=np.float32)[:, None]
    d = np.abs(places - centres)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, ((3.75 - 0.75 * d) * d - 6) * d + 3)
    if fixed_point:
        weights = np.rint(weights * _WEIGHT_ONE) / _WEIGHT_ONE
    return places.astype(np.intp).clip(0, old - 1), weights
