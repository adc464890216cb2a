"""Fillers give parameters their first values. Each type chooses one of the engine's initializers."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.caffe.errors import DefinitionError, suggestion
from demitasse.caffe.proto import caffe_pb2
from demitasse.core.errors import ShapeError
from demitasse.core.spec import Array, Shape, float32
from demitasse.core.tensor import Tensor
from demitasse.core.wording import with_article
from demitasse.nn import init
from demitasse.nn.init import Initializer

_DENSE = -1  # the default of `sparse`


def filled(shape: Sequence[int], filler: Any, seed: int) -> Array:
    """Return a new float32 array, filled as a FillerParameter says."""
    shape = tuple(shape)
    if filler.type not in _TYPES:
        hint = suggestion(filler.type, _TYPES)
        raise DefinitionError(f"got the filler type {filler.type!r}, but needs one of {', '.join(_TYPES)}{hint}")
    if filler.sparse != _DENSE and filler.type != "gaussian":
        raise DefinitionError(
            f"got sparse: {filler.sparse} in {with_article(filler.type)} filler, but only gaussian takes it"
        )
    if 0 in shape:
        return np.zeros(shape, float32)
    return np.asarray(_TYPES[filler.type](shape, filler)(shape, np.random.default_rng(seed)), float32)


def drawn(shape: Shape, filler: Any, stream: ops.RandomStream) -> Tensor | None:
    """Likewise from the engine's random numbers, if the filler is a plain uniform or gaussian one."""
    if filler.type == "uniform":
        return ops.uniform(shape, stream) * float(filler.max - filler.min) + float(filler.min)
    if filler.type == "gaussian" and filler.sparse == _DENSE:
        return ops.normal(shape, stream) * float(filler.std) + float(filler.mean)
    return None


def _constant(shape: Shape, filler: Any) -> Initializer:
    return lambda shape, _: np.full(shape, filler.value, float32)


def _uniform(shape: Shape, filler: Any) -> Initializer:
    if not filler.min <= filler.max:
        raise DefinitionError(f"got a filler with min: {filler.min:g} and max: {filler.max:g}, but needs min <= max")
    return init.uniform(filler.min, filler.max)


def _gaussian(shape: Shape, filler: Any) -> Initializer:
    if not filler.std > 0:
        raise DefinitionError(f"got a filler with std: {filler.std:g}, but needs more than 0, or the type constant")
    dense, outputs = init.normal(filler.std, mean=filler.mean), _size(shape, 0)
    if filler.sparse == _DENSE:
        return dense
    if not 0 <= filler.sparse <= outputs:
        raise DefinitionError(f"got a filler with sparse: {filler.sparse}, but needs 0 to {outputs} for {shape}")
    return functools.partial(init._sparse, dense, filler.sparse / outputs)


def _positive_unitball(shape: Shape, filler: Any) -> Initializer:
    return init._unit_sums


def _xavier(shape: Shape, filler: Any) -> Initializer:
    bound = math.sqrt(3 / _fan(shape, filler))
    return init.uniform(-bound, bound)


def _msra(shape: Shape, filler: Any) -> Initializer:
    return init.normal(math.sqrt(2 / _fan(shape, filler)))


def _bilinear(shape: Shape, filler: Any) -> Initializer:
    if len(shape) != 4 or shape[2] != shape[3]:
        raise ShapeError(f"got a bilinear filler for the shape {shape}, but needs four axes, the last two equal")
    # Caffe 1.0's peak. It is the kernel's middle for the sizes that upsample: 2 * factor - factor % 2.
    factor = math.ceil(shape[3] / 2)
    return functools.partial(init._tent, factor, (2 * factor - 1 - factor % 2) / 2)


def _size(shape: Shape, axis: int) -> int:
    return shape[axis] if axis < len(shape) else 1


def _fan(shape: Shape, filler: Any) -> float:
    fan_in, fan_out = (math.prod(shape) / _size(shape, axis) for axis in (0, 1))
    if filler.variance_norm == caffe_pb2.FillerParameter.AVERAGE:
        return (fan_in + fan_out) / 2
    return fan_out if filler.variance_norm == caffe_pb2.FillerParameter.FAN_OUT else fan_in


_TYPES: dict[str, Callable[[Shape, Any], Initializer]] = {
    "constant": _constant,
    "uniform": _uniform,
    "gaussian": _gaussian,
    "positive_unitball": _positive_unitball,
    "xavier": _xavier,
    "msra": _msra,
    "bilinear": _bilinear,
}
