"""The layers of Fast R-CNN (Girshick, 2015)."""

import math

from demitasse import ops
from demitasse.caffe.catalog.checks import listed_shapes, require_pictures
from demitasse.caffe.catalog.forks.fields import require_at_least
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.tensor import Tensor
from demitasse.ops.region_pool import region_max_pool


@register_layer("ROIPooling", tops=1, labels=[1])
def roi_pooling(
    layer: FunctionLayer, x: Tensor, regions: Tensor, *, pooled_h: int, pooled_w: int, spatial_scale: float = 1
) -> Tensor:
    """The maxima of a grid of bins over each region, a row of (image, x1, y1, x2, y2)."""
    require_pictures(x)
    require_at_least(1, pooled_h=pooled_h, pooled_w=pooled_w)
    if math.prod(regions.shape[1:]) != 5:
        raise ShapeError(f"got regions of shape {regions.shape}, but needs rows of five: image, x1, y1, x2, y2")
    return region_max_pool(x, regions.flatten(1), (pooled_h, pooled_w), spatial_scale)


@register_layer("SmoothL1Loss", param="smooth_l1_loss_param", bottoms=(2, 4), tops=1, loss=True, labels=[2, 3])
def smooth_l1_loss(layer: FunctionLayer, x: Tensor, target: Tensor, *weights: Tensor, sigma: float = 1) -> Tensor:
    """Squared for differences below 1 / sigma^2, and linear beyond. Weights multiply the difference, then the loss."""
    if not sigma:
        raise DefinitionError("got sigma: 0, but needs another number")
    others = [target, *weights]
    if not x.ndim or any(y.shape[:1] != x.shape[:1] or y.size != x.size for y in others):
        raise ShapeError(f"got bottoms of shape {listed_shapes([x, *others])}, but needs them all equal")
    factors = [ops.stop_gradient(each).reshape(x.shape) for each in weights]
    difference = x - target.reshape(x.shape)
    distance, bend = ops.abs(difference * factors[0] if factors else difference), 1 / sigma**2
    losses = ops.where(distance < bend, distance * distance * (0.5 / bend), distance - 0.5 * bend)
    return (losses * factors[1] if len(factors) == 2 else losses).sum() / max(x.shape[0], 1)
