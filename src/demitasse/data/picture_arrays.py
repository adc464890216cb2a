"""Single pictures as H, W, C arrays of real numbers: reading, interpolating, cropping, and their coordinates."""

import math
import os
from collections.abc import Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from demitasse.core.errors import DataError, MissingFileError
from demitasse.data import decoding
from demitasse.data.blocks import Array

LUMINANCE = 0.2125, 0.7154, 0.0721  # of red, green and blue, after ITU-R BT.709
_SPLINE_REACH = 32  # taps on each side, past which the inverse of a spline of order 5 is below 1e-11


def read_as_stored(file: str | os.PathLike[str] | IO[bytes], channels: int) -> Array:
    """Return a picture as float32 from 0 to 1, with all its bits. Opacity and EXIF rotation are ignored."""
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(file, formats=decoding._formats()) as image:
            white = 1 if image.mode == "F" else 65535 if image.mode.startswith("I") else 255
            pixels = np.asarray(_plain(image) if white == 255 else image)
    except FileNotFoundError:
        raise MissingFileError(f"there is no picture {file}") from None
    except UnidentifiedImageError:
        raise DataError(f"cannot read the picture {file}: {decoding.why_no_picture(file)}") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise DataError(f"cannot read the picture {file}: {error}") from error
    picture = np.atleast_3d(pixels).astype(np.float32) / np.float32(white)
    if picture.shape[2] > channels:
        return picture @ np.array(LUMINANCE, np.float32)[:, None]
    return picture if picture.shape[2] == channels else picture.repeat(channels, axis=2)


def _plain(image: Any) -> Any:
    # By way of RGBA, since Pillow warns when it drops a palette's opacity itself.
    image = image.convert("RGBA") if image.mode in ("P", "PA") else image
    return image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")


def interpolated(picture: Array, size: Sequence[int], order: int, *, align_corners: bool) -> Array:
    """Resize to float32 by interpolation of an order from 0 to 5. Past its edges, the picture is mirrored.

    With `align_corners`, the centres of the corner pixels stay in place, and the curve is a B-spline.
    Without, the outer edges do, order 3 is Catmull and Rom's cubic, values keep their range, and an axis that
    shrinks by a factor f is first blurred by a Gaussian of deviation (f - 1) / 2.
    """
    picture = picture.astype(np.float32)
    lengths = list(zip(picture.shape[:2], size, strict=True))
    if picture.shape[:2] == tuple(size):
        return picture
    if align_corners:
        return _mixed(
            picture, [_matrix(old, *_spline_taps(np.linspace(0, old - 1, new), order)) for old, new in lengths]
        )

    blurs = [_gaussian((old / new - 1) / 2) for old, new in lengths]
    matrices = []
    for (old, new), blur in zip(lengths, blurs, strict=True):
        positions = (np.arange(new) + 0.5) * old / new - 0.5
        taps = _cubic_taps(positions) if order == 3 else _spline_taps(positions, order)
        matrices.append(_matrix(old, *_filtered(*taps, blur)))
    bounds = picture
    if order > 1 and any(len(blur) > 1 for blur in blurs):  # the curve may overshoot the blurred picture
        taps_in_place = [_spline_taps(np.arange(old), 0) for old, _ in lengths]
        bounds = _mixed(
            picture,
            [_matrix(len(t[0]), *_filtered(*t, blur)) for t, blur in zip(taps_in_place, blurs, strict=True)],
        )
    return _mixed(picture, matrices).clip(bounds.min(), bounds.max())


# Taps are a pair: for each new pixel, the first old one that it reads, and a row of weights from there on.


def _spline_taps(positions: Array, order: int) -> tuple[Array, Array]:
    first = np.floor(positions - (order - 1) / 2).astype(int)
    if order == 0:
        return first, np.ones((len(first), 1))
    weights = _b_spline(positions[:, None] - first[:, None] - np.arange(order + 1), order)
    if order == 1:
        return first, weights
    # A higher spline passes through the pixels only if they are first divided by its own samples' spectrum.
    samples = _b_spline(np.arange(-_SPLINE_REACH, _SPLINE_REACH + 1), order)
    inverse = np.fft.fftshift(np.fft.ifft(1 / np.fft.fft(np.fft.ifftshift(samples))).real)
    return _filtered(first, weights, inverse)


def _b_spline(x: Array, order: int) -> Array:
    from_edge = (order + 1) / 2 - np.abs(x)
    terms = [(-1) ** k * math.comb(order + 1, k) * np.maximum(from_edge - k, 0) ** order for k in range(order + 1)]
    return np.asarray(np.sum(terms, axis=0) / math.factorial(order))


def _cubic_taps(positions: Array) -> tuple[Array, Array]:
    first = np.floor(positions).astype(int) - 1
    x = np.abs(positions[:, None] - first[:, None] - np.arange(4))
    return first, np.where(x <= 1, (1.5 * x - 2.5) * x**2 + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)


def _gaussian(deviation: float) -> Array:
    reach = int(4 * deviation + 0.5)
    if reach <= 0:
        return np.ones(1)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / deviation) ** 2)
    return np.asarray(bell / bell.sum())


def _filtered(first: Array, weights: Array, kernel: Array) -> tuple[Array, Array]:
    """The taps that read the picture as a symmetric filter would leave it."""
    if len(kernel) == 1:
        return first, weights
    return first - len(kernel) // 2, np.stack([np.convolve(row, kernel) for row in weights])


def _matrix(length: int, first: Array, weights: Array) -> Array:
    period = max(2 * length - 2, 1)
    places = (first[:, None] + np.arange(weights.shape[1])) % period
    matrix = np.zeros((len(first), length), np.float32)
    np.add.at(matrix, (np.arange(len(first))[:, None], np.minimum(places, period - places)), weights.astype(np.float32))
    return matrix


def _mixed(picture: Array, matrices: Sequence[Array]) -> Array:
    down, across = matrices
    mixed = np.tensordot(np.tensordot(down, picture, (1, 0)), across, (1, 1))
    return np.ascontiguousarray(mixed.swapaxes(1, 2))


def centre_crop(picture: Array, height: int, width: int) -> Array:
    """Return a view of the middle. Of an odd margin, the larger part lies below and to the right."""
    top, left = (picture.shape[0] - height) // 2, (picture.shape[1] - width) // 2
    return picture[top : top + height, left : left + width]


def ten_crops(picture: Array, height: int, width: int) -> list[Array]:
    """Return views of the four corners in reading order and of the middle, and then their mirror images."""
    rows, columns = (picture[:height], picture[-height:]), (slice(width), slice(-width, None))
    crops = [*(band[:, side] for band in rows for side in columns), centre_crop(picture, height, width)]
    return crops + [crop[:, ::-1] for crop in crops]


def means_of_runs(rows: Array, length: int) -> Array:
    """Average each run of `length` rows, which are flattened."""
    return np.asarray(rows.reshape(len(rows) // length, length, -1).mean(axis=1))


def centred(values: Array, before: Any, mean: Any, after: Any) -> Array:
    """Return (values * before - mean) * after, as a new array of float32."""
    return np.asarray((values * np.float32(before) - np.asarray(mean, np.float32)) * np.float32(after), np.float32)


def uncentred(values: Array, before: Any, mean: Any, after: Any) -> Array:
    """Undo `centred`."""
    return np.asarray((values / np.float32(after) + np.asarray(mean, np.float32)) / np.float32(before))


def window_span(size: Any, dilation: Any) -> Array:
    """Return how many pixels a dilated window covers along each axis."""
    return np.asarray((np.atleast_1d(size) - 1) * np.atleast_1d(dilation) + 1)


class Coordinates(NamedTuple):
    """The map from x to scale * x + shift. Each is one number, or an array with one for each axis."""

    scale: Any
    shift: Any

    @classmethod
    def of_windows(cls, span: Array, stride: Array, padding: Array) -> "Coordinates":
        """From the number of a sliding window to the pixel at its centre."""
        return cls(stride, (span - 1) / 2 - padding)

    @classmethod
    def of_crop(cls, offset: Any) -> "Coordinates":
        """From a pixel of a picture to that of a crop which starts at `offset`."""
        return cls(1, -np.atleast_1d(offset))

    def after(self, first: "Coordinates") -> "Coordinates":
        """The map that applies `first`, and then this one."""
        return Coordinates(self.scale * first.scale, self.scale * first.shift + self.shift)

    def inverse(self) -> "Coordinates":
        """The map back."""
        return Coordinates(1 / self.scale, -self.shift / self.scale)
