"""Max pooling of regions of interest, each to one size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from demitasse.core.errors import RangeError, ShapeError
from demitasse.core.op import Gradients, Op
from demitasse.core.spec import Array, Spec, differ, float32, int64
from demitasse.core.tensor import Tensor
from demitasse.ops.elementwise import maximum, where
from demitasse.ops.index import ScatterAdd
from demitasse.ops.rules import float_type, per_axis
from demitasse.ops.shape import reshape

Bin = tuple[tuple[int, slice, int, int], int, slice, slice]  # its place in the output; its picture, rows and columns


@dataclass(frozen=True)
class _RegionOp(Op):
    size: tuple[int, ...]
    scale: float

    def shape(self, x: Spec, regions: Spec) -> Spec:
        if x.ndim != 4 or regions.ndim != 2 or differ(regions.shape[1], 5):
            problem = f"got features of shape {x.shape} and regions of shape {regions.shape}"
            raise ShapeError(f"{problem}, but needs (batch, channels, height, width) and (regions, 5)")
        return Spec((regions.shape[0], x.shape[1], *self.size), float_type(x))

    def _bins(self, xp: Any, x: Array, regions: Array) -> Iterator[Bin]:
        """Those that hold a pixel."""
        scaled = (regions[:, 1:].astype(float32) * self.scale).astype(xp.float64)
        if not xp.isfinite(scaled).all():
            raise RangeError("got a region whose corners are not finite")
        corners = xp.sign(scaled) * xp.floor(xp.abs(scaled) + 0.5)
        for region, (picture, (left, top, right, bottom)) in enumerate(zip(regions[:, 0], corners, strict=True)):
            if not 0 <= picture < len(x):
                raise RangeError(f"got a region of picture {float(picture):g}, but the batch has {len(x)}")
            columns = _spans(xp, left, right, self.size[1], x.shape[3])
            for i, rows in _spans(xp, top, bottom, self.size[0], x.shape[2]):
                for j, span in columns:
                    yield (region, slice(None), i, j), int(picture), rows, span


def _spans(xp: Any, first: float, last: float, count: int, length: int) -> list[tuple[int, slice]]:
    """Rounding decides which bin gets a pixel, so the edges are in float32."""
    edges = xp.arange(count + 1, dtype=float32) * (xp.float32(max(last - first + 1, 1)) / xp.float32(count))
    starts, stops = ((ends + first).clip(0, length).tolist() for ends in (xp.floor(edges[:-1]), xp.ceil(edges[1:])))
    return [(i, slice(int(a), int(b))) for i, (a, b) in enumerate(zip(starts, stops, strict=True)) if a < b]


class RegionMaxPool(_RegionOp):
    def reference(self, xp: Any, x: Array, regions: Array) -> Array:
        y, pixels = xp.zeros((len(regions), x.shape[1], *self.size), x.dtype), xp.moveaxis(x, 1, -1).copy()
        for place, picture, rows, columns in self._bins(xp, x, regions):
            y[place] = pixels[picture, rows, columns].max((0, 1))
        return y

    def gradient(self, g: Tensor, y: Tensor, x: Tensor, regions: Tensor) -> Gradients:
        def to_the_maxima() -> Tensor:
            positions = RegionMaxPositions(self.size, self.scale)(x, regions)
            return reshape(ScatterAdd(x.size)(where(positions >= 0, g, 0), maximum(positions, 0)), x.shape)

        return [to_the_maxima]


class RegionMaxPositions(_RegionOp):
    """The flat position in `x` of each bin's first maximum, and -1 for an empty bin."""

    def shape(self, x: Spec, regions: Spec) -> Spec:
        return Spec(super().shape(x, regions).shape, int64)

    def reference(self, xp: Any, x: Array, regions: Array) -> Array:
        channels, height, width = x.shape[1:]
        y = xp.full((len(regions), channels, *self.size), -1, int64)
        for place, picture, rows, columns in self._bins(xp, x, regions):
            patch = x[picture, :, rows, columns]
            down, across = divmod(patch.reshape(channels, patch.shape[1] * patch.shape[2]).argmax(1), patch.shape[2])
            planes = picture * channels + xp.arange(channels)
            y[place] = (planes * height + rows.start + down) * width + columns.start + across
        return y


def region_max_pool(x: Tensor, regions: Tensor, size: int | tuple[int, int], scale: float = 1.0) -> Tensor:
    """Cut each region, a row of (picture, left, top, right, bottom), into `size` bins, and take each bin's maximum.

    The corners are multiplied by `scale` and rounded, halves away from 0, and both belong to the region. A bin takes
    every pixel that it touches; one that lies outside the picture gives 0.
    """
    return RegionMaxPool(per_axis(size, 2, "size"), scale)(x, regions)
