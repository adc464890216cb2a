"""Convolution. It and its two gradients are the three ways to read one trilinear form, so each is the others' gradient.

Inputs are (batch, channels, spatial...), and weights (out channels, in channels / groups, taps...).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from demitasse.core.context import located, locating
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.op import Gradients, Op
from demitasse.core.spec import Array, Shape, Spec, differ, is_whole, shapes_differ
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops.rules import float_type, per_axis
from demitasse.ops.shape import reshape
from demitasse.ops.window import Padding, Sizes, Window


def _by_group(x: Array, groups: int) -> Array:
    """(batch, groups, channels of a group, pixels)"""
    return x.reshape(x.shape[0], groups, x.shape[1] // groups, math.prod(x.shape[2:]))


def _filters(w: Array, tap: tuple[Any, ...], groups: int) -> Array:
    """(groups, out channels of a group, in channels of a group)"""
    return w[tap].reshape(groups, w.shape[0] // groups, w.shape[1])


@dataclass(frozen=True)
class Conv(Op):
    window: Window
    groups: int

    def shape(self, x: Spec, w: Spec) -> Spec:
        spatial = self.window.output(x)
        if differ(x.shape[1], w.shape[1] * self.groups):
            raise ShapeError(f"got an input of shape {x.shape}, but needs {w.shape[1] * self.groups} channels")
        return Spec((x.shape[0], w.shape[0], *spatial), float_type(x, w))

    def reference(self, xp: Any, x: Array, w: Array) -> Array:
        shape = self.shape(Spec(x.shape, x.dtype), Spec(w.shape, w.dtype)).shape
        padded, y = self.window.padded(xp, x), xp.zeros(shape, x.dtype)
        for tap, met in self.window.taps(shape[2:]):
            y += (_filters(w, tap, self.groups) @ _by_group(padded[met], self.groups)).reshape(shape)
        return y

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        return math.prod(outputs[0]) * math.prod(inputs[1][1:])

    def gradient(self, g: Tensor, y: Tensor, x: Tensor, w: Tensor) -> Gradients:
        return [
            lambda: ConvInputGradient(self.window, self.groups, x.shape[2:])(g, w),
            lambda: ConvWeightGradient(self.window, self.groups)(g, x),
        ]


@dataclass(frozen=True)
class ConvInputGradient(Op):
    """Also the transposed convolution."""

    window: Window
    groups: int
    spatial: Shape  # of the result

    def shape(self, g: Spec, w: Spec) -> Spec:
        x = Spec((g.shape[0], w.shape[1] * self.groups, *self.spatial), float_type(g, w))
        if differ(g.shape[1], w.shape[0]):
            raise ShapeError(f"got an input of shape {g.shape}, but needs {w.shape[0]} channels")
        if any(size < 1 for size in self.spatial) or shapes_differ(self.window.output(x), g.shape[2:]):
            raise ShapeError(f"cannot make an output of shape {x.shape} from {g.shape} with this window and padding")
        return x

    def reference(self, xp: Any, g: Array, w: Array) -> Array:
        canvas, place = self.window.canvas(xp, self.shape(Spec(g.shape, g.dtype), Spec(w.shape, w.dtype)))
        grouped = _by_group(g, self.groups)
        for tap, met in self.window.taps(g.shape[2:]):
            canvas[met] += (_filters(w, tap, self.groups).swapaxes(1, 2) @ grouped).reshape(canvas[met].shape)
        return canvas[place]

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        return math.prod(inputs[0]) * math.prod(inputs[1][1:])

    def gradient(self, seed: Tensor, y: Tensor, g: Tensor, w: Tensor) -> Gradients:
        return [
            lambda: Conv(self.window, self.groups)(seed, w),
            lambda: ConvWeightGradient(self.window, self.groups)(g, seed),
        ]


@dataclass(frozen=True)
class ConvWeightGradient(Op):
    window: Window
    groups: int

    def shape(self, g: Spec, x: Spec) -> Spec:
        return Spec((g.shape[1], x.shape[1] // self.groups, *self.window.size), g.dtype)

    def reference(self, xp: Any, g: Array, x: Array) -> Array:
        dw = xp.empty((g.shape[1], x.shape[1] // self.groups, *self.window.size), g.dtype)
        padded, grouped = self.window.padded(xp, x), _by_group(g, self.groups)
        for tap, met in self.window.taps(g.shape[2:]):
            products = grouped @ _by_group(padded[met], self.groups).swapaxes(2, 3)
            dw[tap] = products.sum(0).reshape(dw.shape[:2])
        return dw

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        return math.prod(inputs[0]) * math.prod(outputs[0][1:])

    def gradient(self, seed: Tensor, y: Tensor, g: Tensor, x: Tensor) -> Gradients:
        return [
            lambda: Conv(self.window, self.groups)(x, seed),
            lambda: ConvInputGradient(self.window, self.groups, x.shape[2:])(g, seed),
        ]


def _window(x: Tensor, w: Tensor, stride: Sizes, padding: Padding, dilation: Sizes, groups: int) -> Window:
    if w.ndim < 2 or x.ndim != w.ndim:
        problem = f"got an input of shape {x.shape}, but the weight {w.shape} needs (batch, channels, spatial...)"
        raise located(ShapeError(f"{problem}, with as many axes as it has itself"), "conv")
    if not is_whole(groups) or groups < 1 or w.shape[0] % groups > 0:
        raise located(ArgumentError(f"got groups={groups!r}, but needs a divisor of {w.shape[0]} channels"), "conv")
    with locating("conv"):
        return Window.of(w.ndim - 2, w.shape[2:], stride, padding, dilation)


def per_channel(values: TensorLike, x: Tensor, what: str) -> Tensor:
    """Shape one value for each channel so that it broadcasts against `x`."""
    values = tensor(values)
    if shapes_differ(values.shape, x.shape[1:2]):
        problem = f"got {x.shape[1]} channels, in the shape {x.shape}, but {what} has the shape {values.shape}"
        raise located(ShapeError(problem), what)
    return reshape(values, (*values.shape, *[1] * (x.ndim - 2)))


def conv(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate (batch, in, spatial...) with a weight of (out, in / groups, taps...), over any number of axes.

        y[n, o, p] = bias[o] + the sum over c and t of weight[o, c, t] * x[n, c, p * stride + t * dilation - padding]
        a size s becomes (s + both paddings - dilation * (taps - 1) - 1) // stride + 1

    `padding` is "same", "valid", a number, or for each axis a number or a pair (before, after). "same" adds dilation *
    (taps - 1) zeros, the odd one at the end. With `groups`, each share of the outputs sees only its share of the
    inputs.
    """
    x, weight = tensor(x), tensor(weight)
    y = Conv(_window(x, weight, stride, padding, dilation, groups), groups)(x, weight)
    return y if bias is None else y + per_channel(bias, y, "the bias")


def conv_transpose(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    output_padding: Sizes = 0,
) -> Tensor:
    """The transpose of `conv`, for a weight of (in, out / groups, taps...).

    A size n becomes stride * (n - 1) + dilation * (taps - 1) + 1 - both paddings + output_padding.
    """
    x, weight = tensor(x), tensor(weight)
    window = _window(x, weight, stride, padding, dilation, groups)
    with locating("conv"):
        extra = per_axis(output_padding, x.ndim - 2, "output_padding", least=0)
    axes = zip(x.shape[2:], window.stride, window.extent, window.before, window.after, extra, strict=True)
    spatial = tuple(step * (n - 1) + extent - before - after + more for n, step, extent, before, after, more in axes)
    y = ConvInputGradient(window, groups, spatial)(x, weight)
    return y if bias is None else y + per_channel(bias, y, "the bias")
