"""Boxes, as (left, top, right, bottom) along the last axis: a detector's priors, and offsets from them.

`inclusive` coordinates count pixels, so that a box is right - left + 1 wide.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import differ, float32, is_known
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops import elementwise as e
from demitasse.ops.shape import concatenate, zeros

Pair = tuple[float, float]
# What four offsets mean: a shift of the centre in the prior's sizes and the logarithm of the growth;
# or shifts of the corners, as they are or in the prior's sizes.
Coding = Literal["centre", "corners", "scaled_corners"]


def prior_sizes(
    min_sizes: Sequence[float], max_sizes: Sequence[float], ratios: Sequence[float], *, flip: bool, squares_first: bool
) -> list[Pair]:
    """The (height, width) of each prior of a cell.

    Each least size m gives a square, and a box of its area for each other ratio of width to height, followed by its
    inverse if `flip`. Its greatest size M adds a square of side sqrt(m M): second if `squares_first`, or else last.
    """
    if not min_sizes or min(min_sizes) <= 0 or min(ratios, default=1) <= 0:
        problem = f"got the least sizes {list(min_sizes)} and the aspect ratios {list(ratios)}"
        raise ArgumentError(f"{problem}, but needs at least one size, and all of them above 0")
    if max_sizes and (len(max_sizes) != len(min_sizes) or min(max_sizes) <= 0):
        problem = f"got the greatest sizes {list(max_sizes)} for the least sizes {list(min_sizes)}"
        raise ArgumentError(f"{problem}, but needs none, or one above 0 for each")
    distinct = [1.0]
    for ratio in ratios:
        if all(abs(ratio - other) >= 1e-6 for other in distinct):
            distinct += [ratio, 1 / ratio] if flip else [ratio]
    sizes = []
    for place, least in enumerate(min_sizes):
        square, *oblongs = [(least / math.sqrt(ratio), least * math.sqrt(ratio)) for ratio in distinct]
        large = [(side := math.sqrt(least * most), side) for most in max_sizes[place : place + 1]]
        sizes += [square, *large, *oblongs] if squares_first else [square, *oblongs, *large]
    return sizes


def prior_boxes(
    grid: Sequence[int],
    picture: Sequence[int],
    sizes: Sequence[Pair],
    *,
    step: Pair = (0, 0),
    offset: float | Sequence[Pair] = 0.5,
    clip: bool = False,
) -> Tensor:
    """A constant of (rows, columns, priors of a cell, 4), in fractions of the picture. All pairs are (height, width).

    Cell i is centred at (i + offset) * step, and a step of 0 is picture / grid. With a list of offsets, each size
    comes once at each of them.
    """
    offsets = np.array(offset if isinstance(offset, Sequence) else [(offset, offset)], float)
    shape = (*grid, len(sizes) * len(offsets), 4)
    if not is_known((*grid, *picture)):
        return zeros(shape)
    if min(picture) < 1:
        raise ShapeError(f"got a picture of size {tuple(picture)}, but needs one with pixels")
    steps = [given or length / max(cells, 1) for given, length, cells in zip(step, picture, grid, strict=True)]
    centres = (np.moveaxis(np.indices(grid), 0, -1)[:, :, None, None] + offsets) * steps
    halves = np.array(sizes, float).reshape(-1, 1, 2) / 2
    corners = [((centres + sign * halves) / picture)[..., ::-1] for sign in (-1, 1)]
    boxes = np.concatenate(corners, -1).reshape(shape)
    return tensor((boxes.clip(0, 1) if clip else boxes).astype(float32))


def decode_boxes(offsets: Tensor, priors: Tensor, coding: Coding = "centre", *, inclusive: bool = False) -> Tensor:
    """The boxes that offsets, already multiplied by any variances, make of priors. The two broadcast."""
    _require_boxes(offsets, priors)
    size = _size(priors, inclusive)
    if coding != "centre":
        return priors + (offsets if coding == "corners" else offsets * concatenate([size, size], -1))
    centre, half = priors[..., :2] + size / 2 + offsets[..., :2] * size, e.exp(offsets[..., 2:]) * size / 2
    return concatenate([centre - half, centre + half - 1 if inclusive else centre + half], -1)


def encode_boxes(boxes: Tensor, priors: Tensor, *, inclusive: bool = False) -> Tensor:
    """The offsets of the coding "centre" that lead from priors to boxes. The two broadcast."""
    _require_boxes(boxes, priors)
    size = _size(priors, inclusive)
    shift = (boxes[..., :2] + boxes[..., 2:]) / 2 - (priors[..., :2] + size / 2)
    return concatenate([shift / size, e.log(e.abs(_size(boxes, inclusive) / size))], -1)


def _size(boxes: Tensor, inclusive: bool) -> Tensor:
    size = boxes[..., 2:] - boxes[..., :2]
    return size + 1 if inclusive else size


def _require_boxes(*tensors: Tensor) -> None:
    if any(not x.ndim or differ(x.shape[-1], 4) for x in tensors):
        shapes = " and ".join(str(x.shape) for x in tensors)
        raise ShapeError(f"got the shapes {shapes}, but needs four numbers for each box along the last axis")
