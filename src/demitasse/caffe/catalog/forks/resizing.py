"""Layers that change a picture's size."""

from demitasse import ops
from demitasse.caffe.catalog.checks import require_one_shape, require_pictures
from demitasse.caffe.catalog.forks.fields import given_names, pair_of, require_at_least
from demitasse.caffe.catalog.labels import as_indices
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.spec import Shape
from demitasse.core.tensor import Tensor
from demitasse.ops.placing import Spread
from demitasse.ops.resampling import resample


@register_layer("Upsample", tops=1, labels=[1])
def upsample(
    layer: FunctionLayer,
    x: Tensor,
    mask: Tensor | None = None,
    *,
    scale: int | None = None,
    scale_h: int | None = None,
    scale_w: int | None = None,
    pad_out_h: bool = False,
    pad_out_w: bool = False,
    upsample_h: int | None = None,
    upsample_w: int | None = None,
) -> Tensor:
    """Two layers of one name. YOLO's repeats each pixel; SegNet's undoes the max pooling whose mask it gets."""
    require_pictures(x)
    sizes = {"scale_h": scale_h, "scale_w": scale_w, "upsample_h": upsample_h, "upsample_w": upsample_w}
    require_at_least(1, scale=scale, **sizes)
    if mask is None:
        if given := given_names(**sizes, pad_out_h=pad_out_h or None, pad_out_w=pad_out_w or None):
            raise DefinitionError(f"got {given[0]}, which is SegNet's and needs a pooling mask as the second bottom")
        return _repeated(x, scale or 1)
    require_one_shape([x, mask])
    if upsample_h is not None and upsample_w is not None:
        height, width = upsample_h, upsample_w
    elif upsample_h or upsample_w:
        raise DefinitionError("got only one of upsample_h and upsample_w, but needs both or neither")
    else:
        down, across = map(int, pair_of(2, scale=scale, scale_h=scale_h, scale_w=scale_w))
        height, width = x.shape[2] * down - pad_out_h, x.shape[3] * across - pad_out_w
    places = as_indices(ops.stop_gradient(mask), height * width)
    return Spread(height * width)(x.flatten(2), places.flatten(2)).reshape(*x.shape[:2], height, width)


def _repeated(x: Tensor, times: int) -> Tensor:
    num, channels, height, width = x.shape
    copies = ops.broadcast_to(x[:, :, :, None, :, None], (num, channels, height, times, width, times))
    return copies.reshape(num, channels, height * times, width * times)


@register_layer("Interp", tops=1, labels=[1])
def interp(
    layer: FunctionLayer,
    x: Tensor,
    like: Tensor | None = None,
    *,
    height: int | None = None,
    width: int | None = None,
    zoom_factor: int | None = None,
    shrink_factor: int | None = None,
    pad_beg: int = 0,
    pad_end: int = 0,
) -> Tensor:
    """PSPNet's bilinear resizing, with the corners aligned. A second bottom can give the size.

    One factor alone beats `height` and `width`, which beat both factors together.
    """
    require_pictures(x)
    if pad_beg > 0 or pad_end > 0:
        raise DefinitionError(f"got pad_beg: {pad_beg} and pad_end: {pad_end}, but they crop, so each needs 0 or less")
    if min(x.shape[2:]) + pad_beg + pad_end < 1:
        raise ShapeError(f"got pad_beg: {pad_beg} and pad_end: {pad_end}, which leave nothing of the bottom {x.shape}")
    if pad_beg or pad_end:
        x = x[:, :, -pad_beg : pad_end or None, -pad_beg : pad_end or None]
    if like is None:
        size = _interpolated_size(x.shape[2:], height, width, zoom_factor, shrink_factor)
    elif given := given_names(height=height, width=width, zoom_factor=zoom_factor, shrink_factor=shrink_factor):
        raise DefinitionError(f"got both {given[0]} and a second bottom, but needs only one of them for its size")
    else:
        require_pictures(like)
        size = like.shape[2:]
    return resample(resample(x, 3, size[1], "ends", linear=True), 2, size[0], "ends", linear=True)


def _interpolated_size(
    old: Shape, height: int | None, width: int | None, zoom: int | None, shrink: int | None
) -> Shape:
    """One factor alone beats a height and a width, which beat both factors together."""
    require_at_least(1, zoom_factor=zoom, shrink_factor=shrink)
    if (zoom is None) == (shrink is None) and height is not None and width is not None:
        require_at_least(1, height=height, width=width)
        return height, width
    if zoom is None and shrink is None:
        raise DefinitionError("got no size, but needs zoom_factor, shrink_factor, or height and width")
    return tuple((length - 1) // (shrink or 1) * (zoom or 1) + 1 for length in old)
