"""The sliding window of convolution and pooling, over any number of spatial axes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import Array, Shape, Spec
from demitasse.ops.rules import per_axis

Sizes = int | Sequence[int]
Padding = int | str | Sequence[int | tuple[int, int]]
_LARGEST = 2**24


@dataclass(frozen=True)
class Window:
    size: Shape
    stride: Shape
    dilation: Shape
    before: Shape  # padding
    after: Shape
    ceil_mode: bool = False  # keep a last window that overhangs the padding, if it starts within the input

    @classmethod
    def of(
        cls, axes: int, size: Sizes, stride: Sizes, padding: Padding, dilation: Sizes = 1, ceil_mode: bool = False
    ) -> "Window":
        """Padding is "same", "valid", a number, or for each axis a number or a pair."""
        sizes, dilations = per_axis(size, axes, "size"), per_axis(dilation, axes, "dilation")
        named = padding if isinstance(padding, str) else None
        if named == "same":
            totals = [gap * (taps - 1) for taps, gap in zip(sizes, dilations, strict=True)]
            padding = [(total // 2, total - total // 2) for total in totals]
        elif named == "valid":
            padding = 0
        each = padding if isinstance(padding, Sequence) else [padding] * axes
        if isinstance(each, str) or len(each) != axes:
            raise ArgumentError(f"got padding={padding!r}, but needs 'same', 'valid', a number, or {axes} of them")
        pairs = [per_axis(pair, 2, "padding", least=0) for pair in each]
        before, after = tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)
        strides = per_axis(stride, axes, "stride")
        if (largest := max((*strides, *dilations, *before, *after), default=0)) > _LARGEST:
            raise ArgumentError(f"got a stride, dilation or padding of {largest}, but needs at most {_LARGEST}")
        return cls(sizes, strides, dilations, before, after, bool(ceil_mode))

    @property
    def extent(self) -> Shape:
        return tuple(gap * (taps - 1) + 1 for taps, gap in zip(self.size, self.dilation, strict=True))

    def output(self, x: Spec) -> Shape:
        """The spatial sizes of the output, for an input of (batch, channels, spatial...)."""
        if x.ndim != len(self.size) + 2:
            needed = f"{len(self.size) + 2} axes: batch, channels and {len(self.size)} spatial"
            raise ShapeError(f"got an input of shape {x.shape}, but needs {needed}")
        sizes = []
        for axis, length in enumerate(x.shape[2:]):
            stride, before = self.stride[axis], self.before[axis]
            room = length + before + self.after[axis] - self.extent[axis]
            count = room // stride + 1
            if self.ceil_mode and room % stride and count * stride < length + before:
                count += 1
            if count < 1:
                raise ShapeError(f"got an input of shape {x.shape}, but needs room for a window of {self.extent}")
            sizes.append(count)
        return tuple(sizes)

    def canvas(self, xp: Any, x: Spec, fill: float = 0) -> tuple[Array, tuple[Any, ...]]:
        """Return an array that every window fits in, and the index of the input's place in it."""
        starts = [(count - 1) * stride for count, stride in zip(self.output(x), self.stride, strict=True)]
        place = [slice(before, before + length) for before, length in zip(self.before, x.shape[2:], strict=True)]
        sizes = [max(s + extent, p.stop) for s, extent, p in zip(starts, self.extent, place, strict=True)]
        return xp.full((*x.shape[:2], *sizes), fill, x.dtype), (..., *place)

    def padded(self, xp: Any, x: Array, fill: float = 0) -> Array:
        canvas, place = self.canvas(xp, Spec(x.shape, x.dtype), fill)
        canvas[place] = x
        return canvas

    def taps(self, output: Shape) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
        """Yield each tap's index in a weight, and the index of the canvas's elements that it meets."""
        for tap in itertools.product(*map(range, self.size)):
            axes = zip(tap, self.dilation, self.stride, output, strict=True)
            met = (slice(t * gap, t * gap + (n - 1) * step + 1, step) for t, gap, step, n in axes)
            yield (..., *tap), (..., *met)
