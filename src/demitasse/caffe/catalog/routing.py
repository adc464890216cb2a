"""Layers that join, part and pick blobs."""

import itertools
import math
from typing import Any

from demitasse import ops
from demitasse.caffe.catalog.checks import (
    axis_of,
    listed_shapes,
    refuse_in_place,
    require_tops,
)
from demitasse.caffe.catalog.labels import as_indices
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.tensor import Tensor


@register_layer("Concat", bottoms=(1, None))
def concat(layer: FunctionLayer, *bottoms: Tensor) -> Tensor:
    """The bottoms, one after another along an axis."""
    axis = _axis(layer.layer_param.concat_param, "concat_dim", bottoms[0])
    return ops.concatenate(bottoms, axis) if len(bottoms) > 1 else bottoms[0]


@register_layer("Slice", tops=(1, None))
def slices(layer: FunctionLayer, x: Tensor) -> list[Tensor]:
    """The bottom, cut along an axis at each slice_point, or into equal parts."""
    options, parts = layer.layer_param.slice_param, layer.top_count
    axis = _axis(options, "slice_dim", x)
    length, points = x.shape[axis], list(options.slice_point)
    if not points:
        if length % parts:
            problem = f"got {parts} tops and no slice_point, but needs a number that divides {length}"
            raise ShapeError(f"{problem}, the size of axis {axis} of the bottom {x.shape}")
        return ops.split(x, [length // parts] * parts, axis) if parts > 1 else [x]
    require_tops(layer, len(points) + 1, "one more than there are slice points")
    sizes = [stop - start for start, stop in itertools.pairwise([0, *points, length])]
    if min(sizes) < 1:
        problem = f"got the slice points {points}, but needs them to rise, from 1 to below {length}"
        raise ShapeError(f"{problem}, the size of axis {axis} of the bottom {x.shape}")
    return ops.split(x, sizes, axis)


@register_layer("Split", tops=(1, None), shares_data=True)
def split(layer: FunctionLayer, x: Tensor) -> list[Tensor]:
    """The bottom, once for each reader."""
    refuse_in_place(layer)
    return [x] * layer.top_count


@register_layer("Silence", bottoms=(1, None), tops=0)
def silence(layer: FunctionLayer, *bottoms: Tensor) -> list[Tensor]:
    """Reads blobs, so that they are not outputs of the net."""
    return []


@register_layer("BatchReindex", labels=[1])
def batch_reindex(layer: FunctionLayer, x: Tensor, indices: Tensor) -> Tensor:
    """The items of the first bottom that the second names."""
    if not x.ndim or indices.ndim != 1:
        raise ShapeError(f"got bottoms of shape {listed_shapes([x, indices])}, but needs (num, ...) and (indices,)")
    return ops.take(x, as_indices(ops.floor(indices), x.shape[0]))  # so that -0.5 is out of range


@register_layer("Filter", bottoms=(2, None), tops=(1, None))
def filter_items(layer: FunctionLayer, *bottoms: Tensor) -> list[Tensor]:
    """Of each bottom but the last, the items for which the last is not 0."""
    *blobs, selector = bottoms
    require_tops(layer, len(blobs), "one for each bottom but the selector")
    if not selector.ndim or math.prod(selector.shape[1:]) != 1:
        raise ShapeError(f"got a selector of shape {selector.shape}, but needs one number for each item: (num, 1, ...)")
    if any(x.shape[:1] != selector.shape[:1] for x in blobs):
        raise ShapeError(f"got bottoms of shape {listed_shapes(bottoms)}, but needs one size on their first axis")
    chosen = ops.nonzero(selector)
    return [ops.take(x, chosen) for x in blobs]


def _axis(options: Any, legacy: str, x: Tensor) -> int:
    if not options.HasField(legacy):
        return axis_of(x, options.axis)
    if options.HasField("axis"):
        raise DefinitionError(f"got both axis and {legacy}, but needs only one of them")
    return axis_of(x, getattr(options, legacy), legacy)
