"""Pooling over any number of spatial axes."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from demitasse.core.context import located, locating
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.op import Gradients, Op
from demitasse.core.spec import Array, Shape, Spec, int32, is_known
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops.index import take_along_axis
from demitasse.ops.rules import float_type
from demitasse.ops.shape import flatten, reshape
from demitasse.ops.window import Padding, Sizes, Window


def _positions(xp: Any, window: Window, x: Spec) -> Array:
    """Each canvas element's flat position in its image, and -1 for padding."""
    numbers = xp.arange(math.prod(x.shape[2:]), dtype=xp.int32).reshape(1, 1, *x.shape[2:])
    return window.padded(xp, numbers, -1)


@dataclass(frozen=True)
class MaxPool(Op):
    """Gives the maxima and their positions. The first maximum wins, and not-a-number beats every number."""

    window: Window

    def shape(self, x: Spec) -> list[Spec]:
        shape = (*x.shape[:2], *self.window.output(x))
        return [Spec(shape, float_type(x)), Spec(shape, int32)]

    def reference(self, xp: Any, x: Array) -> list[Array]:
        spec = Spec(x.shape, x.dtype)
        padded, positions = self.window.padded(xp, x, -math.inf), _positions(xp, self.window, spec)
        shape = self.shape(spec)[0].shape
        best, chosen = xp.full(shape, -math.inf, x.dtype), xp.full(shape, -1, xp.int32)
        for _, met in self.window.taps(shape[2:]):
            better = ~(padded[met] <= best) & (best == best)
            best, chosen = xp.where(better, padded[met], best), xp.where(better, positions[met], chosen)
        return [best, chosen]

    def gradient(self, g: list[Tensor], y: list[Tensor], x: Tensor) -> Gradients:
        return [lambda: MaxUnpool(self.window, x.shape[2:])(g[0], y[1])]


@dataclass(frozen=True)
class MaxUnpool(Op):
    """Adds each value at its position, which lies in its window or is -1."""

    window: Window
    spatial: Shape

    def shape(self, g: Spec, chosen: Spec) -> Spec:
        return Spec((*g.shape[:2], *self.spatial), g.dtype)

    def reference(self, xp: Any, g: Array, chosen: Array) -> Array:
        x = Spec((*g.shape[:2], *self.spatial), g.dtype)
        (canvas, place), positions = self.window.canvas(xp, x), _positions(xp, self.window, x)
        for _, met in self.window.taps(g.shape[2:]):
            canvas[met] += xp.where(positions[met] == chosen, g, 0)
        return canvas[place]

    def gradient(self, seed: Tensor, y: Tensor, g: Tensor, chosen: Tensor) -> Gradients:
        found = chosen >= 0
        return [lambda: found * reshape(take_along_axis(flatten(seed, 2), flatten(chosen * found, 2), 2), g.shape)]


@dataclass(frozen=True)
class SumPool(Op):
    window: Window

    def shape(self, x: Spec) -> Spec:
        return Spec((*x.shape[:2], *self.window.output(x)), float_type(x))

    def reference(self, xp: Any, x: Array) -> Array:
        padded = self.window.padded(xp, x)
        return sum(padded[met] for _, met in self.window.taps(self.window.output(Spec(x.shape, x.dtype))))

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [lambda: SumUnpool(self.window, x.shape[2:])(g)]


@dataclass(frozen=True)
class SumUnpool(Op):
    window: Window
    spatial: Shape

    def shape(self, g: Spec) -> Spec:
        return Spec((*g.shape[:2], *self.spatial), g.dtype)

    def reference(self, xp: Any, g: Array) -> Array:
        canvas, place = self.window.canvas(xp, Spec((*g.shape[:2], *self.spatial), g.dtype))
        for _, met in self.window.taps(g.shape[2:]):
            canvas[met] += g
        return canvas[place]

    def gradient(self, seed: Tensor, y: Tensor, g: Tensor) -> Gradients:
        return [lambda: SumPool(self.window)(seed)]


def _window(x: Tensor, size: Sizes, stride: Sizes | None, padding: Padding, dilation: Sizes, ceil_mode: bool) -> Window:
    if x.ndim < 3:
        raise located(ShapeError(f"got an input of shape {x.shape}, but needs (batch, channels, spatial...)"), "pool")
    with locating("pool"):
        window = Window.of(x.ndim - 2, size, size if stride is None else stride, padding, dilation, ceil_mode)
    if any(max(ends) >= extent for extent, *ends in zip(window.extent, window.before, window.after, strict=True)):
        raise located(ArgumentError(f"got padding={padding!r}, but needs less than the window's {size}"), "pool")
    return window


def max_pool_with_positions(
    x: TensorLike,
    size: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    """Like `max_pool`, but also give each maximum's flat position in its image: -1 if the window is all -inf."""
    x = tensor(x)
    maxima, positions = MaxPool(_window(x, size, stride, padding, dilation, ceil_mode)).apply(x)
    return maxima, positions


def max_pool(
    x: TensorLike,
    size: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The greatest in each window of (batch, channels, spatial...); the first of equals gets the gradient.

        a size s becomes (s + both paddings - dilation * (size - 1) - 1) // stride + 1

    The stride is the size by default. `padding` is as for `conv`, and never wins. `ceil_mode` keeps a last window that
    overhangs the edge.
    """
    return max_pool_with_positions(x, size, stride=stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode)[0]


def avg_pool(
    x: TensorLike,
    size: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_padding: bool = False,
) -> Tensor:
    """The mean of each window. `count_padding` counts the padding as zeros, but never an overhang beyond it.

    The sizes and the other options are those of `max_pool`.
    """
    x = tensor(x)
    window = _window(x, size, stride, padding, 1, ceil_mode)
    sums = SumPool(window)(x)
    if not is_known(x.shape[2:]):
        return sums
    counts = []
    for axis, length in enumerate(x.shape[2:]):
        starts = np.arange(sums.shape[2 + axis]) * window.stride[axis] - window.before[axis]
        low, high = (-window.before[axis], length + window.after[axis]) if count_padding else (0, length)
        counts.append(np.minimum(starts + window.size[axis], high) - np.maximum(starts, low))
    shares = 1 / np.maximum(functools.reduce(np.multiply.outer, counts), 1)
    return sums * (float(shares.flat[0]) if (shares == shares.flat[0]).all() else tensor(shares, x.dtype))
