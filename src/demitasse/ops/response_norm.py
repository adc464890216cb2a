"""Local response normalisation (Krizhevsky et al., 2012), as a pooling with a formula on either side."""

import math

from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops import elementwise as e
from demitasse.ops.pool import SumPool
from demitasse.ops.shape import moveaxis, reshape
from demitasse.ops.slopes import with_slope
from demitasse.ops.window import Sizes, Window


def response_norm_across_channels(x: TensorLike, size: int, *, scale: float, shift: float, power: float) -> Tensor:
    """x * (shift + scale * the sum of x^2 over `size` neighbouring channels)^-power"""
    # Kernels keep channels last, so this view of them as the rows of a picture moves nothing.
    pixels = moveaxis(x, 1, -1)
    rows = reshape(pixels, (pixels.shape[0], 1, math.prod(pixels.shape[1:-1]), pixels.shape[-1]))
    normalised = response_norm_within_channels(rows, (1, size), scale=scale, shift=shift, power=power)
    return moveaxis(reshape(normalised, pixels.shape), -1, 1)


def response_norm_within_channels(x: TensorLike, size: Sizes, *, scale: float, shift: float, power: float) -> Tensor:
    """x * (shift + scale * the sum of x^2 over a window of `size` about each pixel)^-power"""
    x = tensor(x)
    base = SumPool(Window.of(x.ndim - 2, size, 1, "same"))(x * x) * scale + shift
    if power == 0.75:  # nearly every net's. Square roots are single instructions, and a general power is not.
        root = e.sqrt(base)
        factor = 1 / (root * e.sqrt(root))
    else:
        factor = base**-power
    return e.multiply(x, with_slope(factor, base, -power * factor / base))
