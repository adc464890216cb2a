"""Layers of a line or two."""

from collections.abc import Sequence

from demitasse import ops
from demitasse.caffe.catalog.checks import listed_shapes, require_one_shape
from demitasse.caffe.catalog.forks.fields import Engine, require_at_least
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.spec import shapes_differ
from demitasse.core.tensor import Tensor


@register_layer("Permute", tops=1)
def permute(layer: FunctionLayer, x: Tensor, *, order: Sequence[int] = ()) -> Tensor:
    """Axis i of the top is axis order[i] of the bottom. The axes that are not named follow, in their old order."""
    if len(set(order)) < len(order) or not set(order) <= set(range(x.ndim)):
        raise ShapeError(f"got the order {list(order)}, but needs axes of the bottom {x.shape}, each at most once")
    return x.transpose([*order, *(axis for axis in range(x.ndim) if axis not in order)])


@register_layer("ShuffleChannel", tops=1)
def shuffle_channel(layer: FunctionLayer, x: Tensor, *, group: int = 1) -> Tensor:
    """Channel j of group i becomes channel j * group + i (Zhang et al., 2018)."""
    require_at_least(1, group=group)
    if x.ndim < 2 or x.shape[1] % group:
        raise ShapeError(f"got group: {group}, but needs a divisor of the channels of the bottom {x.shape}")
    groups = x.reshape(x.shape[0], group, x.shape[1] // group, *x.shape[2:])
    return ops.moveaxis(groups, 1, 2).reshape(x.shape)


@register_layer("ReLU6", param="relu6_param", tops=1)
def relu6(layer: FunctionLayer, x: Tensor, *, negative_slope: float = 0, engine: Engine | None = None) -> Tensor:
    """A ReLU that stops at 6."""
    return ops.where(x > 6, 6, ops.leaky_relu(x, negative_slope)) if negative_slope else ops.clip(x, 0, 6)


@register_layer("Axpy", tops=1)
def axpy(layer: FunctionLayer, a: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """a * x + y, where `a` has one number for each channel of each item (Hu et al., 2018)."""
    require_one_shape([x, y])
    if x.ndim < 2 or shapes_differ(a.shape, x.shape[:2] + (1,) * (a.ndim - 2)):
        problem = f"got bottoms of shape {listed_shapes([a, x, y])}"
        raise ShapeError(f"{problem}, but needs (num, channels) or (num, channels, 1, 1) for the first")
    return a.reshape(*x.shape[:2], *[1] * (x.ndim - 2)) * x + y
