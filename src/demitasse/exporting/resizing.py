"""The engine resizes a picture by picking along one axis at a time. Where that is ONNX's Resize, it is written so."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from demitasse.core.graph import Value
from demitasse.core.spec import Array, float32
from demitasse.exporting.table import Found, idiom, matches
from demitasse.exporting.writer import Wire, Writer

_PICKED = "transpose", ("take", ("transpose:moved", "x"), "indices")
_BLENDED = "add", ("multiply", "low", "low_share"), ("multiply", "high", "high_share")


def _places(old: int, new: int) -> dict[str, Array]:
    """Where each new sample lies among the old, under each of ONNX's ways to transform coordinates."""
    steps = np.arange(new)
    return {
        "asymmetric": steps * old / new,
        "align_corners": steps * (old - 1) / max(new - 1, 1),
        "half_pixel": (steps + 0.5) * old / new - 0.5,
    }


def _picks(w: Writer, y: Value) -> tuple[Value, int, Array] | None:
    """The picture, axis and indices, if `y` is picked along a spatial axis by constants."""
    for found in matches(w, _PICKED, y, {}):
        x, indices = found["x"], found["indices"]
        moves: list[Any] = [w.producers[value].op for value in (found["moved"], y)]
        there, back = moves[0].axes, moves[1].axes
        is_picture = len(x.shape) == 4 and x.dtype == float32 and there[0] > 1
        if is_picture and indices.array is not None and len(indices.shape) == 1 and tuple(np.argsort(there)) == back:
            return x, there[0], indices.array
    return None


def _nearest(w: Writer, y: Value) -> Iterator[tuple[Value, int, str]]:
    # Only for whole factors: otherwise rounding decides between neighbours, and differently in each runtime.
    if picks := _picks(w, y):
        x, axis, indices = picks
        if len(indices) > x.shape[axis] and np.array_equal(
            indices, np.arange(x.shape[axis]).repeat(len(indices) // x.shape[axis])
        ):
            yield x, axis, "asymmetric"


def _linear(w: Writer, y: Value) -> Iterator[tuple[Value, int, str]]:
    for found in matches(w, _BLENDED, y, {}):
        low, high = _picks(w, found["low"]), _picks(w, found["high"])
        if low and high and low[:2] == high[:2] and (shares := _shares(found, low[1], len(low[2]))) is not None:
            (x, axis, below), above = low, high[2]
            if np.isin(above - below, (0, 1)).all():
                for mode, places in _places(x.shape[axis], len(below)).items():
                    if np.allclose(below + shares * (above - below), places.clip(0, x.shape[axis] - 1), 0, 1e-4):
                        yield x, axis, mode


def _shares(found: Found, axis: int, size: int) -> Array | None:
    low, high = found["low_share"], found["high_share"]
    if low.array is None or high.array is None or not low.shape == high.shape == (size, *[1] * (3 - axis)):
        return None
    is_blend = np.allclose(low.array + high.array, 1) and (low.array >= 0).all() and (high.array >= 0).all()
    return high.array.reshape(-1) if is_blend else None


def _resized(w: Writer, y: Value, mode: str, ways: Any) -> Wire | None:
    found = list(ways(w, y))
    if not found:
        return None
    both = [
        (x, how) for middle, axis, how in found for x, other, too in ways(w, middle) if other != axis and too == how
    ]
    x, how = both[0] if both else found[0][::2]
    if mode == "linear":
        return w.add("Resize", x, None, None, w.sizes(y.shape), mode=mode, coordinate_transformation_mode=how)
    return _repeated(w, x, y.shape[2] // x.shape[2], y.shape[3] // x.shape[3])


def _repeated(w: Writer, x: Value | Wire, down: int, across: int) -> Wire:
    options = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    return w.add("Resize", x, None, np.array([1, 1, down, across], float32), **options)


@idiom(_PICKED)
def nearest(w: Writer, y: Value, **_: Value) -> Wire | None:
    return _resized(w, y, "nearest", _nearest)


@idiom(("reshape", ("broadcast_to:copies", ("reshape:spaced", "source"))))
def repeated(w: Writer, y: Value, copies: Value, spaced: Value, source: Value) -> Wire | None:
    if len(copies.shape) != 6 or y.dtype != float32:
        return None
    batch, channels, height, down, width, across = copies.shape
    shape = batch, channels, height, width
    if spaced.shape != (*shape[:3], 1, width, 1) or y.shape != (batch, channels, height * down, width * across):
        return None
    return _repeated(w, w.reshape(source, source.shape, shape), down, across)


@idiom(_BLENDED)
def linear(w: Writer, y: Value, **_: Value) -> Wire | None:
    return _resized(w, y, "linear", _linear)
