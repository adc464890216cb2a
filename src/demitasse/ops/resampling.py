"""Changing the length of an axis: by interpolation, or by a border that continues the values."""

from typing import Literal

import numpy as np

from demitasse.core.errors import ShapeError
from demitasse.core.spec import Array, float32, int64, is_known
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops.index import take
from demitasse.ops.shape import broadcast_to, concatenate, zeros

# What the old and the new grid have in common: their first and last samples, their first, or their outer edges.
Alignment = Literal["ends", "start", "edges"]


def resample(x: Tensor, axis: int, size: int, alignment: Alignment, linear: bool) -> Tensor:
    """Give an axis `size` samples, each between the two old ones around it, or else a copy of one.

    That one is the last at or before its place if the alignment is "start", and otherwise the nearest.
    """
    old = x.shape[axis]
    if not is_known((old, size)):
        return zeros((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype)
    if size < 1 or old < 1:
        raise ShapeError(f"cannot resample axis {axis} of the shape {x.shape} to the size {size}")
    if size == old:
        return x
    places = _places(old, size, alignment)
    before = np.minimum((places if linear or alignment == "start" else places + 0.5).astype(int64), old - 1)
    if not linear:
        return take(x, before, axis)
    weights = tensor((places - before).reshape(-1, *[1] * (x.ndim - axis - 1)), x.dtype)
    return take(x, before, axis) * (1 - weights) + take(x, np.minimum(before + 1, old - 1), axis) * weights


def _places(old: int, size: int, alignment: Alignment) -> Array:
    """Where each new sample lies among the old. Rounding decides between neighbours, so the step is a float32."""
    spans = (old - 1, size - 1) if alignment == "ends" else (old, size)
    step = np.float32(spans[0]) / np.float32(spans[1]) if size > 1 else np.float32(0)
    if alignment == "edges":
        return np.maximum(float(step) * (np.arange(size) + 0.5) - 0.5, 0)
    return (step * np.arange(size, dtype=float32)).astype(float)


def extend(x: Tensor, axis: int, before: int, after: int, mirror: bool) -> Tensor:
    """Add a border that repeats the end values, or that mirrors the values next to them."""
    size = x.shape[axis]
    if min(before, after) < 0 or size < 1 or (mirror and max(before, after) >= size):
        limit = f"from 0 to {size - 1}" if mirror else "of at least 0"
        raise ShapeError(f"got borders of {before} and {after} for axis {axis} of {x.shape}, but needs widths {limit}")

    def part(start: int | None, stop: int | None, step: int, width: int) -> Tensor:
        picked = x[(*[slice(None)] * axis, slice(start, stop, step))]
        return broadcast_to(picked, (*x.shape[:axis], width, *x.shape[axis + 1 :]))

    first = part(before, 0, -1, before) if mirror else part(0, 1, 1, before)
    last = part(-2, -2 - after, -1, after) if mirror else part(-1, None, 1, after)
    return concatenate([first, x, last], axis)
