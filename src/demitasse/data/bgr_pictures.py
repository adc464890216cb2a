"""Picture files to and from C, H, W arrays of bytes, with the pixels that OpenCV gives: blue first, opacity dropped."""

import io
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from demitasse.core.errors import ArgumentError, DataError, MissingFileError
from demitasse.data import decoding
from demitasse.data.blocks import Array

if TYPE_CHECKING:
    from PIL.Image import Image

# By file extension: Pillow's format, and its options that come nearest to OpenCV's defaults.
ENCODINGS: dict[str, tuple[str, dict[str, Any]]] = {
    **dict.fromkeys(("jpg", "jpeg", "jpe"), ("JPEG", {"quality": 95})),
    "png": ("PNG", {"compress_level": 1}),
    "bmp": ("BMP", {}),
    **dict.fromkeys(("tif", "tiff"), ("TIFF", {"compression": "tiff_lzw"})),
    **dict.fromkeys(("ppm", "pgm", "pnm"), ("PPM", {})),
    "webp": ("WEBP", {"lossless": True}),
    "jp2": ("JPEG2000", {}),
}

# The weights of red, green and blue in grey, out of 2 ** 15. libpng has its own.
_GREY, _PNG_GREY = (9798, 19234, 3736), (9797, 19234, 3737)
_HALF = 1 << 14
_SRGB_GAMMA = 0.45455
_JPEG_START = b"\xff\xd8"


def read_file(path: str, origin: str) -> bytes:
    """Return the content of a picture's file. `origin` names it in errors."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        start = "" if os.path.isabs(path) else f"; relative paths start at {os.getcwd()}"
        raise MissingFileError(f"{origin} does not exist{start}") from None
    except (OSError, ValueError) as error:  # a name may hold a zero byte
        raise DataError(f"cannot read {origin}: {getattr(error, 'strerror', error)}") from error


def decode(content: bytes, channels: int | None, origin: str) -> Array:
    """Return a picture as grey (1) or BGR (3). A JPEG is turned upright as its EXIF tag says.

    With `channels` None it is grey, BGR or BGRA, whichever is stored, and is not turned.
    """
    from PIL import UnidentifiedImageError

    try:
        return _decoded(content, channels)
    except UnidentifiedImageError:
        raise DataError(f"cannot read {origin}: {decoding.why_no_picture(io.BytesIO(content))}") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise DataError(f"cannot read {origin}: {error}") from error


def _decoded(content: bytes, channels: int | None) -> Array:
    from PIL import Image, ImageOps

    with Image.open(io.BytesIO(content), formats=decoding._formats()) as image:
        if channels is not None and content.startswith(_JPEG_START):
            image.draft("L" if channels == 1 else None, None)  # a JPEG holds its grey
            ImageOps.exif_transpose(image, in_place=True)
        return _pixels(image, channels or _stored_channels(image))


def _is_grey(image: "Image") -> bool:
    return image.mode in ("1", "L", "F") or image.mode.startswith("I")


def _stored_channels(image: "Image") -> int:
    return 1 if _is_grey(image) else 4 if image.has_transparency_data else 3


def _pixels(image: "Image", channels: int) -> Array:
    if image.mode == "F":
        raise ValueError("its pixels are real numbers, but need to have 8 or 16 bits")
    if _is_grey(image):
        deep = image.mode.startswith("I")
        grey = (np.asarray(image) >> 8).astype(np.uint8) if deep else np.asarray(image.convert("L"))
        return np.broadcast_to(grey, (channels, *grey.shape))
    # By way of RGBA, since Pillow warns when it drops a palette's opacity itself.
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if image.format == "TIFF" and image.mode == "RGBA":
        mode = "RGBa"  # libtiff multiplies the colours by their opacity
    planes = np.asarray(image if image.mode == mode else image.convert(mode)).transpose(2, 0, 1)
    if channels == 1:
        return (_png_grey(planes, image.info) if image.format == "PNG" else _weighed(planes, _GREY, _HALF))[None]
    return np.asarray(planes[2::-1] if channels == 3 else planes[[2, 1, 0, 3]])


def _png_grey(planes: Array, info: dict[Any, Any]) -> Array:
    """If the file states a gamma, libpng mixes the colours in linear light, and leaves grey pixels as they are."""
    gamma = _SRGB_GAMMA if "srgb" in info else info.get("gamma") or 1
    if abs(gamma - 1) < 0.05:
        return _weighed(planes, _PNG_GREY, 0)
    to_linear, from_linear = (np.rint(255 * np.linspace(0, 1, 256) ** p).astype(np.uint8) for p in (1 / gamma, gamma))
    red, green, blue = planes[:3]
    mixed = from_linear[_weighed(to_linear[planes], _PNG_GREY, _HALF)]
    return np.asarray(np.where((red == green) & (red == blue), red, mixed))


def _weighed(planes: Array, weights: tuple[int, int, int], rounding: int) -> Array:
    total = sum((plane * np.int32(weight) for plane, weight in zip(planes, weights, strict=False)), rounding)
    return np.asarray(total >> 15, np.uint8)


def encode(picture: Array, extension: str) -> bytes:
    """Return the content of a file with this extension, for a grey or BGR picture."""
    from PIL import Image

    if extension not in ENCODINGS:
        raise ArgumentError(f"cannot encode as {extension!r}; the types are {', '.join(ENCODINGS)}")
    name, options = ENCODINGS[extension]
    content = io.BytesIO()
    try:
        Image.fromarray(picture[0] if len(picture) == 1 else picture[::-1].transpose(1, 2, 0)).save(
            content, name, **options
        )
    except (OSError, KeyError, ValueError) as error:
        raise DataError(f"cannot encode a picture of the shape {picture.shape} as {extension}: {error}") from error
    return content.getvalue()
