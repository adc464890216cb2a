"""How the pixels of one top of a NetSpec lie over another's, so that a fully convolutional net can crop to match.

A map is (axis, scale, shift). It takes a coordinate x on the axes after `axis` to scale * x + shift. An axis of None
fits any other.
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from demitasse.caffe.net_spec import Function, Top
from demitasse.core.errors import DemitasseError, DTypeError
from demitasse.core.wording import with_article
from demitasse.data.picture_arrays import Coordinates, window_span

__all__ = [
    "PASS_THROUGH_LAYERS",
    "AxisMismatchException",
    "UndefinedMapException",
    "compose",
    "conv_params",
    "coord_map",
    "coord_map_from_to",
    "crop",
    "crop_params",
    "inverse",
]

Map = tuple[int | None, Any, Any]

# The types that move no pixel. A script may add its own.
PASS_THROUGH_LAYERS = [
    *("AbsVal", "BNLL", "Clip", "ELU", "Exp", "Log", "Power", "PReLU", "ReLU", "Sigmoid", "Swish", "TanH", "Threshold"),
    *("BatchNorm", "Bias", "Dropout", "Eltwise", "LRN", "MVN", "Scale", "Split"),
]
_PER_AXIS = {f"{option}_{axis}" for option in ("kernel", "stride", "pad") for axis in "hw"}


class UndefinedMapException(DemitasseError, RuntimeError):
    """No map leads through a layer, or from one top to another."""


class AxisMismatchException(DemitasseError):
    """Two maps are over different axes."""


class ImpossibleCropError(DemitasseError, AssertionError):
    """No Crop layer lays one top over another."""


def conv_params(fn: Function) -> tuple[int, Any, Any, Any]:
    """Return the axis, stride, dilated kernel size and padding of a layer with a sliding window."""
    given = _keywords(fn, "convolution_param", "pooling_param")
    if per_axis := sorted(_PER_AXIS.intersection(given)):
        raise ImpossibleCropError(
            f"coord_map needs kernel_size, stride and pad, but {with_article(fn.type_name)} has {per_axis[0]}"
        )
    if "kernel_size" not in given:
        raise UndefinedMapException(f"{with_article(fn.type_name)} with no kernel_size has no map of coordinates")
    span = window_span(given["kernel_size"], given.get("dilation", 1))
    return given.get("axis", 1), np.atleast_1d(given.get("stride", 1)), span, np.atleast_1d(given.get("pad", 0))


def crop_params(fn: Function) -> tuple[int, Any]:
    """Return the axis and offsets of a Crop layer."""
    given = _keywords(fn, "crop_param")
    return given.get("axis", 2), np.atleast_1d(given.get("offset", 0))


def _keywords(fn: Function, *blocks: str) -> dict[str, Any]:
    return fn.params | {name: value for block in blocks for name, value in fn.params.get(block, {}).items()}


def coord_map(fn: Function) -> Map:
    """Return the map from a layer's bottom to its top."""
    if fn.type_name in PASS_THROUGH_LAYERS:
        return None, 1, 0
    if fn.type_name == "Crop":
        axis, offset = crop_params(fn)
        return axis - 1, *Coordinates.of_crop(offset)
    if fn.type_name in ("Convolution", "Deconvolution", "Im2col", "Pooling"):
        axis, stride, span, pad = conv_params(fn)
        centres = Coordinates.of_windows(span, stride, pad)
        return axis, *(centres if fn.type_name == "Deconvolution" else centres.inverse())
    raise UndefinedMapException(
        f"{with_article(fn.type_name)} has no map; if it moves no pixel, add it to PASS_THROUGH_LAYERS"
    )


def compose(base_map: Map, next_map: Map) -> Map:
    """Return the map that applies `next_map`, and then `base_map`."""
    axes = {base_map[0], next_map[0]} - {None}
    if len(axes) > 1:
        raise AxisMismatchException(f"one map starts after axis {base_map[0]}, but the other after {next_map[0]}")
    return next(iter(axes), None), *Coordinates(*base_map[1:]).after(Coordinates(*next_map[1:]))


def inverse(coord_map: Map) -> Map:
    """Return the map back."""
    return coord_map[0], *Coordinates(*coord_map[1:]).inverse()


def coord_map_from_to(top_from: Top, top_to: Top) -> Map:
    """Return the map from one top to another, by way of a top that both are computed from."""
    to_first = dict(_maps_to(top_from))
    for shared, to_second in _maps_to(top_to):
        if shared in to_first:
            return compose(to_second, inverse(to_first[shared]))
    raise UndefinedMapException(
        "the two tops come from no common one through layers that have maps; "
        "add any type between them that moves no pixel to PASS_THROUGH_LAYERS"
    )


def _maps_to(end: Top) -> Iterator[tuple[Top, Map]]:
    """Yield each top that leads to `end`, nearest first, with the map from it to there."""
    if not isinstance(end, Top):
        raise DTypeError(f"coord_map needs the tops of a NetSpec, but got {type(end).__name__}")
    maps: dict[Top, Map] = {end: (None, 1, 0)}
    waiting = deque([end])
    while waiting:
        top = waiting.popleft()
        yield top, maps[top]
        try:
            through = coord_map(top.fn)
        except UndefinedMapException:
            continue
        # A Crop's second bottom lends only its shape.
        for bottom in top.fn.inputs[: 1 if top.fn.type_name == "Crop" else None]:
            if bottom not in maps:
                maps[bottom] = compose(maps[top], through)
                waiting.append(bottom)


def crop(top_from: Top, top_to: Top) -> Top:
    """Return a Crop of `top_from` whose pixels lie over those of `top_to`."""
    axis, scale, shift = coord_map_from_to(top_from, top_to)
    scales, offsets = np.ravel(scale).tolist(), [-value for value in np.ravel(shift).tolist()]
    if not all(math.isclose(value, 1) for value in scales):
        raise ImpossibleCropError(f"the tops differ in scale by {scales}, which no crop can mend")
    if not all(round(value) >= 0 and math.isclose(value, round(value), abs_tol=1e-9) for value in offsets):
        raise ImpossibleCropError(
            f"the crop would start at {offsets}, but needs whole numbers of at least 0; pad an earlier layer to suit"
        )
    options = {"axis": 2 if axis is None else axis + 1, "offset": [round(value) for value in offsets]}
    return Function("Crop", (top_from, top_to), {"crop_param": options}).tops[0]
