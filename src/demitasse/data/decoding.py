"""Turning a picture file of any common kind into 8-bit grey or RGB."""

import functools
import os
from contextlib import suppress
from typing import IO, TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from demitasse.core.errors import DataError, MissingFileError
from demitasse.data import checks
from demitasse.data.blocks import unit_range
from demitasse.io import recognition

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows more, but some of those run other programs or mistake any file for their own. HEIF needs a plug-in.
FORMATS = "JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "JPEG2000", "HEIF", "TGA"
BACKGROUND = "white"


def read_picture(path: str | os.PathLike[str], channels: int = 3) -> NDArray[np.float32]:
    """Return a picture file as float32 of shape (channels, height, width), from 0 to 1.

    It is turned upright as its EXIF tag says, and transparent parts lie on white.
    """
    return unit_range(decode(os.fspath(path), checks.channel_count(channels)))


def decode(path: str, channels: int, enough_pixels: int | None = None) -> NDArray[np.uint8]:
    """Return a picture as C, H, W. A JPEG is shrunk while decoding, if its short side keeps `enough_pixels`."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with Image.open(path, formats=_formats()) as image:
            if enough_pixels:
                image.draft(None, (enough_pixels, enough_pixels))
            ImageOps.exif_transpose(image, in_place=True)
            pixels = np.asarray(_converted(image, "L" if channels == 1 else "RGB"))
    except FileNotFoundError:
        raise MissingFileError(f"there is no picture {path}") from None
    except UnidentifiedImageError:
        raise DataError(f"cannot read the picture {path}: {why_no_picture(path)}") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise DataError(f"cannot read the picture {path}: {error}") from error
    return np.atleast_3d(pixels).transpose(2, 0, 1)


def why_no_picture(file: str | os.PathLike[str] | IO[bytes]) -> str:
    """Say what a file is, once Pillow has found it to be in none of our formats."""
    kind = None
    with suppress(OSError, AttributeError):  # a pipe cannot be read again
        if not isinstance(file, str | bytes | os.PathLike):
            file.seek(0)
            kind = recognition.recognize(file.read(recognition.HEAD_SIZE))
        elif os.path.isfile(file):
            with open(file, "rb") as stream:
                return why_no_picture(stream)
    if kind in (None, recognition.TEXT):
        return f"it {'is text, but ' if kind else ''}needs to be one of {', '.join(_formats())}"
    return f"it is {'damaged or cut short' if kind == 'a picture' else kind}"


def starts_like_a_picture(path: str) -> bool:
    """Tell by its header whether a file is in a format that we decode."""
    from PIL import Image, UnidentifiedImageError

    try:
        Image.open(path, formats=_formats()).close()
    except (UnidentifiedImageError, FileNotFoundError):
        return False
    except Exception:  # it may be a damaged one, which decoding will report
        return True
    return True


@functools.cache
def _formats() -> tuple[str, ...]:
    from PIL import Image

    Image.init()
    return tuple(name for name in FORMATS if name in Image.OPEN)


def _converted(image: "Image", mode: str) -> "Image":
    from PIL import Image

    if image.mode.startswith(("I", "F")):
        image = _eight_bit(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _eight_bit(image: "Image") -> "Image":
    """Scale deep grey down, where Pillow's own conversion would clip it."""
    from PIL import Image

    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values run from {values.min()} to {values.max()}, but need to lie from 0 to {white}")
    grey = Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey
