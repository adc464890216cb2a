"""What an old program gets as `scipy.misc`: the functions on pictures that SciPy dropped in 1.3.

Their trap is kept, since results depend on it: an array that is not uint8 is first stretched to fill 0 to 255.
"""

from typing import Any

import numpy as np
from PIL import Image

from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import Array

__all__ = ["bytescale", "fromimage", "imread", "imresize", "imrotate", "imsave", "toimage"]

_CHANNELS = {"L": 1, "F": 1, "RGB": 3, "YCbCr": 3, "RGBA": 4, "CMYK": 4}  # the first of a count is its default
_FILTERS = {name: Image.Resampling[name.upper()] for name in ("nearest", "lanczos", "bilinear", "bicubic")}
_FILTERS["cubic"] = _FILTERS["bicubic"]


def bytescale(data: Array, cmin: Any = None, cmax: Any = None, high: int = 255, low: int = 0) -> Array:
    """Map cmin to cmax, by default the whole range of the data, onto low to high."""
    if data.dtype == np.uint8:
        return data
    least, most = float(data.min() if cmin is None else cmin), float(data.max() if cmax is None else cmax)
    if most < least or not 0 <= low <= high <= 255:
        raise ArgumentError(f"cannot map [{least}, {most}] onto [{low}, {high}]: both must rise, and bytes be 0 to 255")
    stretched = (data - least) * ((high - low) / (most - least or 1)) + low
    return (stretched.clip(low, high) + 0.5).astype(np.uint8)


def toimage(
    arr: Any,
    high: int = 255,
    low: int = 0,
    cmin: Any = None,
    cmax: Any = None,
    *,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Image.Image:
    """The channels are on the first axis of size 3, or else of size 4, unless told."""
    pixels = np.asarray(arr)
    shape, channels = pixels.shape, 1 if pixels.ndim == 2 else 0
    if pixels.ndim == 3 and {3, 4} & set(shape):
        axis = shape.index(3 if 3 in shape else 4) if channel_axis is None else channel_axis
        pixels, channels = np.moveaxis(pixels, axis, 2), shape[axis] if shape[axis] > 1 else 0
    modes = [name for name, count in _CHANNELS.items() if count == channels]
    if not modes:
        raise ShapeError(f"got an array of shape {shape}, but needs a grey picture, or one of 3 or 4 channels")
    if (mode := mode or modes[0]) not in modes:
        raise ArgumentError(f"got mode={mode!r} for an array of shape {shape}, but needs {' or '.join(modes)}")
    pixels = pixels.astype(np.float32) if mode == "F" else bytescale(pixels, cmin, cmax, high, low)
    return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels.tobytes())


def fromimage(im: Image.Image, flatten: bool = False, mode: str | None = None) -> Array:
    """A palette gives its colours unless the mode is "P". `flatten` gives grey, as float32."""
    colours = "RGBA" if "transparency" in im.info else "RGB"
    im = im.convert(mode or (colours if im.mode == "P" else im.mode))
    return np.array(im.convert("F" if flatten else "L" if im.mode == "1" else im.mode))


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> Array:
    try:
        with Image.open(name) as picture:
            return fromimage(picture, flatten, mode)
    except OSError as error:
        if error.filename:
            raise
        # Not a DataError, since old programs pass over bad files with `except IOError`.
        raise OSError(f"cannot read the picture {name}: {error}") from error


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: str | None = None) -> Array:
    """`size` is (height, width, ...), or a factor, which is in percent if it is an integer."""
    picture = toimage(arr, mode=mode)
    if np.ndim(size) == 0:
        factor = size / 100 if isinstance(size, int | np.integer) else size
        size = int(picture.height * factor), int(picture.width * factor)
    return fromimage(picture.resize((size[1], size[0]), _filter(interp)))


def imrotate(arr: Any, angle: float, interp: str = "bilinear") -> Array:
    return fromimage(toimage(arr).rotate(angle, _filter(interp)))


def _filter(name: str) -> Image.Resampling:
    if name not in _FILTERS:
        raise ArgumentError(f"got interp={name!r}, but needs one of {', '.join(_FILTERS)}")
    return _FILTERS[name]
