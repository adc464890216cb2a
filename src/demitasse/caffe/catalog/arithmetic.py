"""Powers, logarithms, sums and products. A factor of 1 or a shift of 0 costs nothing."""

import functools
import math

from demitasse import ops
from demitasse.caffe.catalog.checks import (
    axis_of,
    require_one_shape,
)
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import register_layer
from demitasse.core.tensor import Tensor
from demitasse.ops.slopes import with_fixed_gradient, with_slope

_NATURAL = -1  # the `base` that stands for e


@register_layer("Power")
def power(layer: FunctionLayer, x: Tensor) -> Tensor:
    """(scale * x + shift)^power"""
    options = layer.layer_param.power_param
    if options.power == 0 or options.scale == 0:
        return with_slope(ops.broadcast_to(ops.power(options.shift, options.power), x.shape), x, 0)
    base = _affine(x, options.scale, options.shift)
    if options.power == 1:
        # In place, Caffe writes the slope over the top's diff before it multiplies the two. Recorded results show it.
        in_place = layer.layer_param.top[:1] == layer.layer_param.bottom[:1]
        return with_fixed_gradient(base, x, options.scale**2) if in_place else base
    return base * base if options.power == 2 else ops.sqrt(base) if options.power == 0.5 else base**options.power


@register_layer("Exp")
def exp(layer: FunctionLayer, x: Tensor) -> Tensor:
    """base^(scale * x + shift)"""
    options = layer.layer_param.exp_param
    factor = _log_of_base(options.base)
    return ops.exp(_affine(x, factor * options.scale, factor * options.shift))


@register_layer("Log")
def log(layer: FunctionLayer, x: Tensor) -> Tensor:
    """The logarithm of scale * x + shift, to a base."""
    options = layer.layer_param.log_param
    if options.base == 1:
        raise DefinitionError("got base: 1, but a logarithm needs any other positive base, or -1 for e")
    return _affine(ops.log(_affine(x, options.scale, options.shift)), 1 / _log_of_base(options.base))


@register_layer("Eltwise", bottoms=(2, None))
def eltwise(layer: FunctionLayer, *bottoms: Tensor) -> Tensor:
    """The weighted sum, the product or the maximum of the bottoms."""
    options = layer.layer_param.eltwise_param
    require_one_shape(bottoms)
    if len(options.coeff) not in (0, len(bottoms)):
        raise DefinitionError(f"got {len(options.coeff)} coeff for {len(bottoms)} bottoms, but needs one each or none")
    if options.operation == caffe_pb2.EltwiseParameter.PROD:
        if options.coeff:
            raise DefinitionError("got coeff with operation: PROD, but only SUM takes it")
        return functools.reduce(ops.multiply, bottoms)
    if options.operation == caffe_pb2.EltwiseParameter.MAX:
        # Of equals, the gradient goes to the earliest, except that the second bottom comes before the first.
        first, second, *rest = bottoms
        return functools.reduce(lambda best, x: ops.where(x > best, x, best), [first, *rest], second)
    return functools.reduce(ops.add, map(_affine, bottoms, options.coeff or [1] * len(bottoms)))


@register_layer("Reduction")
def reduction(layer: FunctionLayer, x: Tensor) -> Tensor:
    """coeff times the sum, mean, sum of magnitudes or sum of squares over all axes from `axis` on."""
    options, kinds = layer.layer_param.reduction_param, caffe_pb2.ReductionParameter
    axes = range(axis_of(x, options.axis), x.ndim)
    if options.operation == kinds.MEAN:
        return _affine(x.mean(axes), options.coeff)
    terms = ops.abs(x) if options.operation == kinds.ASUM else x * x if options.operation == kinds.SUMSQ else x
    return _affine(terms.sum(axes), options.coeff)


def _affine(x: Tensor, scale: float, shift: float = 0) -> Tensor:
    scaled = x if scale == 1 else x * scale
    return scaled + shift if shift else scaled


def _log_of_base(base: float) -> float:
    if base == _NATURAL:
        return 1
    if not 0 < base < math.inf:
        raise DefinitionError(f"got base: {base:g}, but needs a positive number, or -1 for e")
    return math.log(base)
