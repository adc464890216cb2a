"""The settings of a picture's preprocessing, each with where it came from."""

import math
import os
from dataclasses import dataclass, fields
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from demitasse.cli.prediction.arrays import is_array_file, read_array
from demitasse.core.errors import ArgumentError, DataError
from demitasse.core.spec import Array

T = TypeVar("T")
DEFAULT = "default"
OWN_SIZE = "picture"
LARGEST_SIDE = 16384


class Size(NamedTuple):
    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


@dataclass(frozen=True)
class Setting(Generic[T]):
    value: T
    origin: str = DEFAULT


@dataclass(frozen=True)
class Stated:
    """What one source says. A `size` whose value is None keeps each picture's own."""

    size: Setting[Size | None] | None = None
    resize: Setting[Size | int | None] | None = None
    order: Setting[str] | None = None
    white: Setting[float] | None = None
    mean: Setting[Array] | None = None
    scale: Setting[Array] | None = None
    std: Setting[Array] | None = None

    def __bool__(self) -> bool:
        return any(getattr(self, field.name) for field in fields(self))

    def over(self, other: "Stated") -> "Stated":
        return Stated(*(getattr(self, field.name) or getattr(other, field.name) for field in fields(self)))


def from_flags(
    size: str | None,
    resize: str | None,
    order: str | None,
    white: float | None,
    mean: str | None,
    scale: str | None,
    std: str | None,
) -> Stated:
    return Stated(
        None if size is None else Setting(_input_size(size), "--size"),
        None if resize is None else Setting(_sides(resize, "--resize"), "--resize"),
        None if order is None else Setting(order.upper(), "--order"),
        None if white is None else Setting(white, "--range"),
        None if mean is None else _mean(mean),
        None if scale is None else _factors(scale, "--scale"),
        None if std is None else _factors(std, "--std"),
    )


def read_mean(path: str) -> Array:
    """Return the mean picture in a .binaryproto or .npy file as C, H, W, or its mean values as C, 1, 1."""
    from demitasse.caffe.files.blobs import read_blob

    stored = read_array(path) if is_array_file(path) else read_blob(path).data
    mean = np.asarray(stored[0] if stored.ndim == 4 and len(stored) == 1 else stored, np.float32)
    if mean.ndim == 3 and len(mean) not in (1, 3):
        mean = mean.transpose(2, 0, 1)
    mean = mean[None] if mean.ndim == 2 else mean.reshape(-1, 1, 1) if mean.ndim < 2 else mean
    if mean.ndim != 3 or len(mean) not in (1, 3) or not mean.size:
        raise DataError(f"the mean {path} has the shape {stored.shape}, but needs 1 or 3 channels, as in (C, H, W)")
    if not np.isfinite(mean).all():
        raise DataError(f"the mean {path} has values that are not finite")
    return mean


def per_channel(values: list[float]) -> Array:
    return np.array(values, np.float32).reshape(-1, 1, 1)


def _input_size(text: str) -> Size | None:
    if text == OWN_SIZE:
        return None
    sides = _sides(text, "--size")
    return sides if isinstance(sides, Size) else Size(sides, sides)


def _sides(text: str, flag: str) -> Size | int:
    parts = text.lower().split("x")
    if len(parts) > 2 or not all(
        part.isdecimal() and len(part) < 9 and 0 < int(part) <= LARGEST_SIDE for part in parts
    ):
        raise ArgumentError(f"{flag} is '{text}', but needs to be N or WIDTHxHEIGHT, from 1 to {LARGEST_SIDE}")
    return int(text) if len(parts) == 1 else Size(int(parts[1]), int(parts[0]))


def _mean(text: str) -> Setting[Array]:
    if (values := _numbers(text)) is not None:
        return Setting(per_channel(values), "--mean")
    if not os.path.exists(os.path.expanduser(text)):
        raise ArgumentError(f"--mean is '{text}', but needs to be numbers such as 104,117,123, or a file that exists")
    return Setting(read_mean(os.path.expanduser(text)), f"--mean {text}")


def _factors(text: str, flag: str) -> Setting[Array]:
    values = _numbers(text)
    if values is None or not per_channel(values).all():
        raise ArgumentError(f"{flag} is '{text}', but needs numbers other than 0, such as 1/255 or 0.2,0.3,0.2")
    return Setting(per_channel(values), flag)


def _numbers(text: str) -> list[float] | None:
    """Read numbers or fractions between commas. Brackets are allowed, as pasted from a script."""
    try:
        fractions = [part.partition("/") for part in text.strip("()[] ").split(",")]
        values = [float(above) / float(below if slash else 1) for above, slash, below in fractions]
    except (ValueError, ZeroDivisionError):
        return None
    return values if all(math.fabs(value) < 1e30 for value in values) else None
