"""Resizing many pictures in few calls."""

import numpy as np

from demitasse.data.blocks import Array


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
