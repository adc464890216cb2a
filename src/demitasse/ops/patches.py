"""What a sliding window covers, laid out along an axis of its own."""

import math
from dataclasses import dataclass
from typing import Any

from demitasse.core.context import locating
from demitasse.core.op import Gradients, Op
from demitasse.core.spec import Array, Shape, Spec
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops.window import Padding, Sizes, Window


@dataclass(frozen=True)
class Patches(Op):
    window: Window

    def shape(self, x: Spec) -> Spec:
        return Spec((*x.shape[:2], math.prod(self.window.size), *self.window.output(x)), x.dtype)

    def reference(self, xp: Any, x: Array) -> Array:
        padded, output = self.window.padded(xp, x), self.window.output(Spec(x.shape, x.dtype))
        return xp.concatenate([padded[met][:, :, None] for _, met in self.window.taps(output)], 2)

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [lambda: SumPatches(self.window, x.shape[2:])(g)]


@dataclass(frozen=True)
class SumPatches(Op):
    """Adds each patch at the place that it came from."""

    window: Window
    spatial: Shape

    def shape(self, g: Spec) -> Spec:
        return Spec((*g.shape[:2], *self.spatial), g.dtype)

    def reference(self, xp: Any, g: Array) -> Array:
        canvas, place = self.window.canvas(xp, self.shape(Spec(g.shape, g.dtype)))
        for tap, (_, met) in enumerate(self.window.taps(g.shape[3:])):
            canvas[met] += g[:, :, tap]
        return canvas[place]

    def gradient(self, seed: Tensor, y: Tensor, g: Tensor) -> Gradients:
        return [lambda: Patches(self.window)(seed)]


def patches(
    x: TensorLike,
    size: Sizes,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """Make (batch, channels, spatial...) into (batch, channels, taps, windows...). Beyond the edges lie zeros."""
    x = tensor(x)
    with locating("patches"):
        window = Window.of(max(x.ndim - 2, 0), size, stride, padding, dilation, ceil_mode)
    return Patches(window)(x)
