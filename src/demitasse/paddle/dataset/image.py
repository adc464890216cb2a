"""Loading, resizing and cropping pictures, as Paddle did with OpenCV.

A picture is an array of (height, width, 3) in the order blue, green, red, or of (height, width) if it is grey. The
functions that are given one tell which by its shape, so for them `is_color` changes nothing. `np.random.seed` fixes
the random choices.
"""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from demitasse.core.errors import DTypeError, ShapeError
from demitasse.core.wording import a_type
from demitasse.data import bgr_pictures, checks
from demitasse.data.blocks import Array
from demitasse.data.resizing import resized_bicubically
from demitasse.paddle.reader import draws
from demitasse.paddle.unsupported import refusing

__all__ = [
    "center_crop",
    "left_right_flip",
    "load_and_transform",
    "load_image",
    "load_image_bytes",
    "random_crop",
    "resize_short",
    "simple_transform",
    "to_chw",
]
__getattr__ = refusing(__name__, __all__)


class _Content(bytes):
    """The bytes of a picture file, which know where they came from, for errors."""

    origin: str


def load_image(file: str | os.PathLike[str], is_color: bool = True) -> Array:
    """Read a picture file as uint8."""
    origin = f"the picture {os.fsdecode(file)}"
    return _decoded(bgr_pictures.read_file(os.fsdecode(file), origin), is_color, origin)


def load_image_bytes(bytes: bytes, is_color: bool = True) -> Array:
    """Decode the content of a picture file, as uint8."""
    if isinstance(bytes, str):
        raise DTypeError("load_image_bytes got text, but needs bytes: open the file with 'rb', or use load_image")
    origin = bytes.origin if isinstance(bytes, _Content) else "the bytes given to load_image_bytes"
    return _decoded(memoryview(bytes).tobytes(), is_color, origin)


def resize_short(im: Array, size: int) -> Array:
    """Resize bicubically, so that the short side has `size` pixels and the proportions stay."""
    height, width = _sides(im, "resize_short")
    size, short = checks.whole_number(size, "resize_short's size"), min(height, width)
    resized = resized_bicubically(im, size * height // short, size * width // short)
    return resized[:, :, 0] if resized.shape[2:] == (1,) else resized  # as OpenCV drops a lone channel


def center_crop(im: Array, size: int, is_color: bool = True) -> Array:
    """Return the middle `size` by `size` pixels."""
    top, left = (room // 2 for room in _room(im, size, "center_crop"))
    return im[top : top + size, left : left + size]


def random_crop(im: Array, size: int, is_color: bool = True) -> Array:
    """Return `size` by `size` pixels from a random place."""
    top, left = (draws.below(room + 1) for room in _room(im, size, "random_crop"))
    return im[top : top + size, left : left + size]


def left_right_flip(im: Array, is_color: bool = True) -> Array:
    """Return the mirror image."""
    _sides(im, "left_right_flip")
    return im[:, ::-1]


def to_chw(im: Array, order: Sequence[int] = (2, 0, 1)) -> Array:
    """Put the channels first."""
    if np.ndim(im) != len(order):
        raise ShapeError(f"to_chw got the shape {np.shape(im)}, but the order {order} needs {len(order)} axes")
    return np.transpose(im, order)


def simple_transform(
    im: Array, resize_size: int, crop_size: int, is_train: bool, is_color: bool = True, mean: Any = None
) -> Array:
    """Resize the short side and crop; return float32 with the channels first, less `mean`.

    In training the crop is random, and mirrored half of the time. `mean` has a value for each channel or each pixel.
    """
    im = (random_crop if is_train else center_crop)(resize_short(im, resize_size), crop_size)
    if is_train and draws.below(2) == 0:
        im = left_right_flip(im)
    result = (to_chw(im) if im.ndim == 3 else im).astype(np.float32, order="C")
    if mean is not None:
        mean = np.asarray(mean, np.float32)
        try:
            planes = result if result.ndim == 3 else result[None]
            planes -= mean[:, None, None] if mean.ndim == 1 else mean
        except ValueError:
            needed = f"a value for each channel, or the result's shape {result.shape}"
            raise ShapeError(f"simple_transform's mean has the shape {mean.shape}, but needs {needed}") from None
    return result


def load_and_transform(
    filename: str | os.PathLike[str],
    resize_size: int,
    crop_size: int,
    is_train: bool,
    is_color: bool = True,
    mean: Any = None,
) -> Array:
    """`simple_transform` of a picture file."""
    return simple_transform(load_image(filename, is_color), resize_size, crop_size, is_train, is_color, mean)


def _decoded(content: bytes, is_color: bool, origin: str) -> Array:
    planes = bgr_pictures.decode(content, 3 if is_color else 1, origin)
    return np.array(planes.transpose(1, 2, 0) if is_color else planes[0], order="C")


def _sides(picture: Array, who: str) -> tuple[int, int]:
    if not isinstance(picture, np.ndarray) or picture.ndim not in (2, 3) or not picture.size:
        got = f"the shape {picture.shape}" if isinstance(picture, np.ndarray) else a_type(picture)
        raise ShapeError(f"{who} got {got}, but needs an array of (height, width) or (height, width, channels)")
    return picture.shape[0], picture.shape[1]


def _room(picture: Array, size: int, who: str) -> tuple[int, int]:
    """Count the rows and columns that a crop leaves over."""
    height, width = _sides(picture, who)
    if checks.whole_number(size, f"{who}'s size") > min(height, width):
        raise ShapeError(f"{who} cannot cut {size} by {size} pixels from {height} by {width}; use resize_short first")
    return height - size, width - size
