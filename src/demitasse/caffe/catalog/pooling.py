"""Pooling, and pyramids of it."""

import math
from typing import Any, NamedTuple

from demitasse import ops
from demitasse.caffe.catalog.checks import (
    positive,
    require_pictures,
    require_tops,
)
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.spec import Shape, float32
from demitasse.core.tensor import Tensor
from demitasse.ops.stochastic_pool import expected_stochastic_pool, stochastic_pool

_LOWEST_FLOAT = -3.4028234663852886e38


class _Geometry(NamedTuple):
    """Each pair is for the height and the width."""

    kernel: Shape
    stride: Shape
    pad: Shape
    rounds_up: bool = True


@register_layer("Pooling", tops=(1, 2))
def pooling(layer: FunctionLayer, x: Tensor, *, ceil_mode: bool | None = None) -> list[Tensor]:
    """The maximum, the mean or a random element of each window. MAX can give each maximum's position too."""
    options = layer.layer_param.pooling_param
    method = caffe_pb2.PoolingParameter.PoolMethod.Name(options.pool)
    if method != "MAX":
        require_tops(layer, 1, "only pool: MAX has a second")
    require_pictures(x)
    geometry = _geometry(options, x.shape[2:])
    if ceil_mode is not None:
        if options.HasField("round_mode") and ceil_mode != geometry.rounds_up:
            raise DefinitionError("got a ceil_mode and a round_mode that disagree, but needs only one of them")
        geometry = geometry._replace(rounds_up=ceil_mode)
    return _pooled(layer, x, method, geometry)


@register_layer("SPP")
def spatial_pyramid(layer: FunctionLayer, x: Tensor) -> Tensor:
    """Pooling into 1x1, 2x2, 4x4... bins, whatever the picture's size (He et al., 2014)."""
    options = layer.layer_param.spp_param
    method = caffe_pb2.SPPParameter.PoolMethod.Name(options.pool)
    require_pictures(x)
    levels = []
    for level in range(positive(options, "pyramid_height")):
        bins = 2**level
        kernel = tuple(math.ceil(length / bins) for length in x.shape[2:])
        pad = tuple((size * bins - length + 1) // 2 for size, length in zip(kernel, x.shape[2:], strict=True))
        if any(margin >= size for margin, size in zip(pad, kernel, strict=True)):
            problem = f"got pictures of size {x.shape[2:]}, but needs larger ones to fill {bins}x{bins} bins"
            raise ShapeError(f"{problem}; or lower pyramid_height")
        levels += _pooled(layer, x, method, _Geometry(kernel, kernel, pad))
    return levels[0] if len(levels) == 1 else ops.concatenate([y.flatten(1) for y in levels], 1)


def _geometry(options: Any, spatial: Shape) -> _Geometry:
    stride, pad = _pair(options, "stride"), _pair(options, "pad")
    sized = [field for field in ("kernel_size", "kernel_h", "kernel_w") if options.HasField(field)]
    if options.global_pooling:
        if sized:
            raise DefinitionError(f"got {sized[0]} with global_pooling, but needs only one of them")
        if stride != (1, 1) or any(pad):
            raise DefinitionError(f"got a stride of {stride} and a pad of {pad}, but global_pooling needs 1 and 0")
    elif not sized:
        raise DefinitionError("got no size, but needs kernel_size, or kernel_h and kernel_w, or global_pooling")
    kernel = spatial if options.global_pooling else _pair(options, "kernel_size")
    if 0 in kernel or 0 in stride:
        raise DefinitionError(f"got a kernel of {kernel} and a stride of {stride}, but needs at least 1 for each")
    if any(margin >= size for margin, size in zip(pad, kernel, strict=True)):
        raise DefinitionError(f"got a pad of {pad}, but needs less than the kernel's {kernel}")
    return _Geometry(kernel, stride, pad, options.round_mode == caffe_pb2.PoolingParameter.CEIL)


def _pair(options: Any, field: str) -> Shape:
    stem = field.removesuffix("_size")
    height, width = f"{stem}_h", f"{stem}_w"
    given = [name for name in (field, height, width) if options.HasField(name)]
    if given == [height, width]:
        return getattr(options, height), getattr(options, width)
    if given not in ([], [field]):
        raise DefinitionError(f"got {' and '.join(given)}, but needs either {field}, or {height} and {width}")
    return (getattr(options, field),) * 2


def _output_size(geometry: _Geometry, spatial: Shape) -> Shape:
    counts = []
    for length, size, step, margin in zip(spatial, geometry.kernel, geometry.stride, geometry.pad, strict=True):
        count = (length + 2 * margin - size + (step - 1) * geometry.rounds_up) // step + 1
        starts_outside = (count - 1) * step >= length + margin
        counts.append(count - 1 if starts_outside and any(geometry.pad) else count)
    if min(*counts, *spatial) < 1:
        problem = f"got pictures of size {spatial} with a pad of {geometry.pad}"
        raise ShapeError(f"{problem}, but needs room for a kernel of {geometry.kernel}")
    return tuple(counts)


def _pooled(layer: FunctionLayer, x: Tensor, method: str, geometry: _Geometry) -> list[Tensor]:
    size, (kernel, stride, pad, rounds_up) = _output_size(geometry, x.shape[2:]), geometry
    window: dict[str, Any] = {"stride": stride, "ceil_mode": rounds_up}
    if method == "MAX":
        maxima, positions = ops.max_pool_with_positions(x, kernel, padding=pad, **window)
        rest = [_extended(ops.cast(positions, float32), size, -1)] if layer.top_count == 2 else []
        return [_extended(maxima, size, _LOWEST_FLOAT), *rest]
    if method == "STOCHASTIC":
        if any(pad):
            raise DefinitionError(f"got a pad of {pad}, but pool: STOCHASTIC needs none")
        if layer.training:
            y = stochastic_pool(x, kernel, layer.random, **window)
        else:
            y = expected_stochastic_pool(x, kernel, **window)
    elif kernel == x.shape[2:] and not any(pad):
        y = x.mean((2, 3), keepdims=True)
    else:
        y = ops.avg_pool(x, kernel, padding=pad, count_padding=True, **window)
    return [_extended(y, size, 0)]


def _extended(y: Tensor, size: Shape, fill: float) -> Tensor:
    """With no pad and a stride beyond the kernel, Caffe keeps a last window that lies wholly outside the picture."""
    if y.shape[2:] == size:
        return y
    return ops.pad(y, [(0, wanted - made) for wanted, made in zip(size, y.shape[2:], strict=True)], fill)
