"""Warping a box of a picture, with some of its surroundings, onto a square, as R-CNN does.

The geometry is in float32, since its rounding decides which pixels are taken.
"""

import math
from typing import NamedTuple

import numpy as np

from demitasse.core.errors import RangeError
from demitasse.data.blocks import Array
from demitasse.data.resizing import resized_by_four_neighbours

Place = tuple[slice, slice, slice]


class Box(NamedTuple):
    """The first and last column and row of a window."""

    left: int
    top: int
    right: int
    bottom: int


def share_of(count: int, fraction: float) -> int:
    """Return a fraction of a count, rounded down in float32, where 10 * 0.7 is 7."""
    return int(np.float32(count) * np.float32(fraction))


def warped(picture: Array, box: Box, size: int, margin: int, square: bool, mirrored: bool) -> tuple[Array, Place]:
    """Return the pixels of a box of a C, H, W picture, and their place on a square of `size`.

    The box is first made `square`, and grown so that it will have `margin` pixels around it. What then lies outside
    the picture is left out.
    """
    _, height, width = picture.shape
    across, down = (box.left, box.right), (box.top, box.bottom)
    grows = margin > 0 or square
    if grows:
        longer = max(box.right - box.left, box.bottom - box.top) + 1
        factor = np.float32(size) / np.float32(size - 2 * margin)
        across, down = (_grown(*ends, longer if square else ends[1] - ends[0] + 1, factor) for ends in (across, down))
    for (first, last), length in (across, width), (down, height):
        if max(first, 0) > min(last, length - 1) or (not grows and (first < 0 or last >= length)):
            raise RangeError(
                f"{box} is empty or lies outside the picture, which ends at column {width - 1} and row {height - 1}"
            )
    columns, new_columns = _fitted(*across, width, size, mirrored)
    rows, new_rows = _fitted(*down, height, size, False)
    new_size = (max(span.stop - span.start, 0) for span in (new_rows, new_columns))
    pixels = resized_by_four_neighbours(picture[:, rows, columns], *new_size)
    return pixels[:, :, ::-1] if mirrored else pixels, (slice(None), new_rows, new_columns)


def paste(canvas: Array, pixels: Array, place: Place, mean: Array | None, scale: float) -> None:
    """Write (pixels - mean) * scale to a place on a canvas. The mean broadcasts to the whole canvas."""
    canvas[place] = pixels
    if mean is not None:
        canvas[place] -= np.broadcast_to(mean, canvas.shape)[place]
    canvas[place] *= np.float32(scale)


def _grown(first: int, last: int, length: int, factor: np.float32) -> tuple[int, int]:
    centre, reach = np.float32((first + last + 1) / 2), np.float32(length / 2) * factor
    return _rounded(centre - reach), _rounded(centre + reach)


def _fitted(first: int, last: int, length: int, size: int, mirrored: bool) -> tuple[slice, slice]:
    """Along one axis, the pixels that the picture has, and where they land."""
    scale = np.float32(size) / np.float32(last - first + 1)
    before, after = max(-first, 0), max(last - length + 1, 0)
    taken = slice(first + before, last - after + 1)
    start = _rounded(np.float32(after if mirrored else before) * scale)
    return taken, slice(start, min(start + _rounded(np.float32(taken.stop - taken.start) * scale), size))


def _rounded(value: np.float32) -> int:
    """Halves go away from zero."""
    return int(math.copysign(math.floor(abs(float(value)) + 0.5), value))
