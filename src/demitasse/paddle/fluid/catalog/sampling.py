"""Layers that draw random numbers."""

import math
from collections.abc import Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import DTypeError, ShapeError
from demitasse.core.tensor import Tensor
from demitasse.ops.elementwise import erfinv
from demitasse.paddle.fluid.catalog.amounts import passed
from demitasse.paddle.fluid.catalog.creation import batch_shape, given_shape
from demitasse.paddle.fluid.graph.dtypes import engine_type, var_type
from demitasse.paddle.fluid.graph.lowering import Long, lowers
from demitasse.paddle.fluid.graph.randomness import random_stream
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = ["gaussian_random", "gaussian_random_batch_size_like", "uniform_random", "uniform_random_batch_size_like"]


def _stretched(draws: Tensor, dtype: int, scale: float, shift: float) -> Tensor:
    if engine_type(dtype).kind != "f":
        raise DTypeError(f"got the type {engine_type(dtype)}, but needs float32 or float64")
    return ops.cast(draws, engine_type(dtype)) * scale + shift


def _drawn(kind: str, shape: Any, dtype: Any, **attrs: Any) -> Var:
    helper = LayerHelper(kind)
    inputs, sizes = passed(helper, shape, "ShapeTensor", "ShapeTensorList")
    return helper._apply(kind, inputs, shape=sizes, dtype=var_type(dtype), **attrs)


def _normal_within(limit: float, shape: Sequence[int], seed: int) -> Tensor:
    """Normal numbers less than `limit` from 0, each from one draw, by inverting the distribution function."""
    draws = ops.uniform(shape, random_stream(seed)) * 2 - (1 - 2**-24)  # never -1 or 1
    return erfinv(draws * math.erf(limit / math.sqrt(2))) * math.sqrt(2)


def uniform_random(shape: Any, dtype: Any = "float32", min: float = -1.0, max: float = 1.0, seed: int = 0) -> Var:
    """Numbers from `min` up to `max`. With a seed other than 0, every run draws the same."""
    return _drawn("uniform_random", shape, dtype, min=min, max=max, seed=seed)


@lowers("uniform_random", lod=None, random=True)
def _uniform_random(
    ShapeTensor: Tensor | None = None,
    ShapeTensorList: list[Tensor] | None = None,
    *,
    shape: Sequence[Long] = (),
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
    diag_num: int = 0,
    diag_step: int = 0,
    diag_val: float = 1.0,
    dtype: int = 5,
) -> Tensor:
    shape = given_shape(shape, ShapeTensor, ShapeTensorList)
    y = _stretched(ops.uniform(shape, random_stream(seed)), dtype, max - min, min)
    if diag_num < 1:
        return y
    if (last := (diag_num - 1) * (diag_step + 1)) >= math.prod(shape):
        raise ShapeError(f"got diag_num={diag_num} and diag_step={diag_step}, which lead out of the shape {shape}")
    place = ops.reshape(ops.arange(math.prod(shape)), shape)
    return ops.where((place % (diag_step + 1) == 0) & (place <= last), diag_val, y)


def uniform_random_batch_size_like(
    input: Var,
    shape: Sequence[int],
    dtype: Any = "float32",
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
) -> Var:
    """Like `uniform_random`, with one size taken from `input`."""
    attrs = {"shape": shape, "dtype": var_type(dtype), "input_dim_idx": input_dim_idx, "output_dim_idx": output_dim_idx}
    return apply("uniform_random_batch_size_like", {"Input": input}, min=min, max=max, seed=seed, **attrs)


@lowers("uniform_random_batch_size_like", lod=None, random=True)
def _uniform_random_batch_size_like(
    Input: Tensor,
    *,
    shape: Sequence[int],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
    diag_num: int = 0,
    diag_step: int = 0,
    diag_val: float = 1.0,
    dtype: int = 5,
) -> Tensor:
    shape = batch_shape(Input, shape, input_dim_idx, output_dim_idx)
    return _uniform_random(
        shape=shape, min=min, max=max, seed=seed, diag_num=diag_num, diag_step=diag_step, diag_val=diag_val, dtype=dtype
    )


def gaussian_random(shape: Any, mean: float = 0.0, std: float = 1.0, seed: int = 0, dtype: Any = "float32") -> Var:
    """Normally distributed numbers. With a seed other than 0, every run draws the same."""
    return _drawn("gaussian_random", shape, dtype, mean=mean, std=std, seed=seed)


@lowers("gaussian_random", lod=None, random=True)
def _gaussian_random(
    ShapeTensor: Tensor | None = None,
    ShapeTensorList: list[Tensor] | None = None,
    *,
    shape: Sequence[Long] = (),
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: int = 5,
) -> Tensor:
    shape = given_shape(shape, ShapeTensor, ShapeTensorList)
    # ops.normal needs two different draws, which a seed's stream does not give.
    draws = _normal_within(math.inf, shape, seed) if seed else ops.normal(shape, random_stream())
    return _stretched(draws, dtype, std, mean)


def gaussian_random_batch_size_like(
    input: Var,
    shape: Sequence[int],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: Any = "float32",
) -> Var:
    """Like `gaussian_random`, with one size taken from `input`."""
    attrs = {"shape": shape, "dtype": var_type(dtype), "input_dim_idx": input_dim_idx, "output_dim_idx": output_dim_idx}
    return apply("gaussian_random_batch_size_like", {"Input": input}, mean=mean, std=std, seed=seed, **attrs)


@lowers("gaussian_random_batch_size_like", lod=None, random=True)
def _gaussian_random_batch_size_like(
    Input: Tensor,
    *,
    shape: Sequence[int],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: int = 5,
) -> Tensor:
    shape = batch_shape(Input, shape, input_dim_idx, output_dim_idx)
    return _gaussian_random(shape=shape, mean=mean, std=std, seed=seed, dtype=dtype)


@lowers("truncated_gaussian_random", random=True)
def _truncated_gaussian_random(
    *, shape: Sequence[int], mean: float = 0.0, std: float = 1.0, seed: int = 0, dtype: int = 5
) -> Tensor:
    return _stretched(ops.clip(_normal_within(2, given_shape(shape), seed), -2, 2), dtype, std, mean)
