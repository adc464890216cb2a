"""Layers that give one blob another shape."""

import math

from demitasse import ops
from demitasse.caffe.catalog.checks import (
    axis_of,
    listed_shapes,
    positive,
    refuse_in_place,
)
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.tensor import Tensor

_COPIED, _INFERRED = 0, -1  # Reshape's special sizes


@register_layer("Reshape", shares_data=True)
def reshape(layer: FunctionLayer, x: Tensor) -> Tensor:
    """Replaces `num_axes` axes from `axis` on. A size of 0 copies the bottom's, and -1 takes what is left."""
    options = layer.layer_param.reshape_param
    refuse_in_place(layer)
    start = options.axis if options.axis >= 0 else x.ndim + 1 + options.axis
    stop = x.ndim if options.num_axes == -1 else start + options.num_axes
    if not 0 <= start <= stop <= x.ndim:
        problem = f"got axis: {options.axis} and num_axes: {options.num_axes}"
        raise ShapeError(f"{problem}, but needs a range of axes within the bottom's shape {x.shape}")
    given = tuple(options.shape.dim)
    if given.count(_INFERRED) > 1 or any(size < _INFERRED for size in given):
        raise DefinitionError(f"got the shape {given}, but needs sizes of at least 0, and at most one -1")
    if _COPIED in given[x.ndim - start :]:
        raise ShapeError(f"got the shape {given}, but a 0 needs an axis of the bottom {x.shape} to copy")
    sizes = [x.shape[axis] if size == _COPIED else size for axis, size in enumerate(given, start)]
    shape = [*x.shape[:start], *sizes, *x.shape[stop:]]
    if _INFERRED in shape and 0 in shape:  # an empty batch, whose other axes still tell
        rest, others = (math.prod(size for size in each if size > 0) for each in (x.shape, shape))
        shape[shape.index(_INFERRED)] = rest // others
    return x.reshape(shape)


@register_layer("Flatten", shares_data=True)
def flatten(layer: FunctionLayer, x: Tensor) -> Tensor:
    """Merges the axes from `axis` to `end_axis`, both included."""
    options = layer.layer_param.flatten_param
    refuse_in_place(layer)
    start, stop = axis_of(x, options.axis), axis_of(x, options.end_axis, "end_axis") + 1
    if start > stop:
        problem = f"got axis: {options.axis} and end_axis: {options.end_axis} for a bottom of shape {x.shape}"
        raise ShapeError(f"{problem}, but needs axis to come first")
    return x.reshape(*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])


@register_layer("Tile")
def tile(layer: FunctionLayer, x: Tensor) -> Tensor:
    """`tiles` copies of the bottom, one after another along an axis."""
    options = layer.layer_param.tile_param
    axis, tiles = axis_of(x, options.axis), positive(options, "tiles")
    copies = ops.broadcast_to(ops.expand_dims(x, axis), (*x.shape[:axis], tiles, *x.shape[axis:]))
    return copies.reshape(*x.shape[:axis], tiles * x.shape[axis], *x.shape[axis + 1 :])


@register_layer("Crop")
def crop(layer: FunctionLayer, x: Tensor, like: Tensor) -> Tensor:
    """Cuts the first bottom to the second's sizes, on the axes from `axis` on."""
    options = layer.layer_param.crop_param
    axis = axis_of(x, options.axis)
    count, offsets = x.ndim - axis, tuple(options.offset) or (0,)
    if len(offsets) not in (1, count):
        raise DefinitionError(f"got {len(offsets)} offsets, but needs one, or one for each of the {count} cropped axes")
    if like.ndim < x.ndim:
        raise ShapeError(f"got bottoms of shape {listed_shapes([x, like])}, but needs {x.ndim} axes in the second")
    offsets, sizes = offsets * (count // len(offsets)), like.shape[axis : x.ndim]
    kept = [slice(offset, offset + size) for offset, size in zip(offsets, sizes, strict=True)]
    if any(part.stop > length for part, length in zip(kept, x.shape[axis:], strict=True)):
        problem = f"got a crop of size {sizes} at the offsets {offsets}"
        raise ShapeError(f"{problem}, but needs one that fits in the last axes of the bottom {x.shape}")
    return x[(..., *kept)]
