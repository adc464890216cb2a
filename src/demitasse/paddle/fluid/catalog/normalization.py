"""Norms that treat each sample alone."""

import math
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import differ, is_whole
from demitasse.core.tensor import Tensor
from demitasse.ops.norm import scale_channels
from demitasse.ops.response_norm import response_norm_across_channels
from demitasse.ops.rules import real_number, whole_number
from demitasse.paddle.fluid.catalog.batch_norm import scale_and_shift
from demitasse.paddle.fluid.catalog.windows import channels_first, channels_of, in_format, shape_of
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = ["group_norm", "instance_norm", "layer_norm", "lrn"]


def _standardized(x: Tensor, parts: int, length: int, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Each part of so many elements, by its own mean and variance, which are returned too."""
    as_channels = x.reshape(1, parts, length)
    mean, variance = ops.moments(as_channels)
    y = ops.batch_norm(as_channels, mean, variance, epsilon=real_number(epsilon, "epsilon", 0))
    return y.reshape(x.shape), mean, variance


def _rescaled(x: Tensor, scale: Tensor | None, shift: Tensor | None) -> Tensor:
    if scale is None and shift is None:
        return x
    return scale_channels(x, ops.ones(x.shape[1:2], x.dtype) if scale is None else scale, shift)


def _first_normalised_axis(axis: int, ndim: int) -> int:
    if not is_whole(axis) or not 0 < axis < ndim:
        raise ArgumentError(f"got begin_norm_axis={axis!r}, but an input of {ndim} axes needs 1 to {ndim - 1}")
    return axis


def layer_norm(
    input: Var,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-05,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Var:
    """Normalises over all axes from `begin_norm_axis` on. The scale and the shift have a value for each element.

    (x - mean) / sqrt(variance + epsilon) * scale + bias
    """
    helper = LayerHelper("layer_norm", name=name, param_attr=param_attr, bias_attr=bias_attr, act=act)
    with helper._blamed():
        shape = shape_of(input)
        normalised = shape[_first_normalised_axis(begin_norm_axis, len(shape)) :]
        if min(normalised) < 0 and (scale or shift):
            raise ShapeError(f"got an input of shape {shape}, but needs known sizes from the axis {begin_norm_axis} on")
    inputs = {"X": input, **scale_and_shift(helper, math.prod(normalised), input.dtype, scale, shift)}
    y = helper._apply("layer_norm", inputs, epsilon=epsilon, begin_norm_axis=begin_norm_axis)
    return helper.append_activation(y)


@lowers("layer_norm", outputs="Y Mean Variance")
def _layer_norm(
    X: Tensor,
    Scale: Tensor | None = None,
    Bias: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    begin_norm_axis: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    axis = _first_normalised_axis(begin_norm_axis, X.ndim)
    rows = X.reshape(math.prod(X.shape[:axis]), math.prod(X.shape[axis:]))
    y, mean, variance = _standardized(rows, rows.shape[0], rows.shape[1], epsilon)
    scale, shift = (None if given is None else given.reshape(given.size) for given in (Scale, Bias))
    return _rescaled(y, scale, shift).reshape(X.shape), mean, variance


def group_norm(
    input: Var,
    groups: int,
    epsilon: float = 1e-05,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
) -> Var:
    """Normalises each group of channels. As in 1.8, it has a scale or a shift only if that one's attr is given.

    (x - mean) / sqrt(variance + epsilon), over each group's channels and pixels in each sample
    """
    helper = LayerHelper("group_norm", name=name, param_attr=param_attr, bias_attr=bias_attr, act=act)
    with helper._blamed():
        channels = channels_of(input, data_layout)
    inputs = {"X": input, **scale_and_shift(helper, channels, input.dtype, param_attr, bias_attr)}
    y = helper._apply("group_norm", inputs, epsilon=epsilon, groups=groups, data_layout=data_layout)
    return helper.append_activation(y)


@lowers("group_norm", outputs="Y Mean Variance")
def _group_norm(
    X: Tensor,
    Scale: Tensor | None = None,
    Bias: Tensor | None = None,
    *,
    groups: int,
    epsilon: float = 1e-5,
    data_layout: str = "NCHW",
) -> tuple[Any, ...]:
    x = channels_first(X, data_layout)
    batch, channels = x.shape[:2]
    if differ(channels % whole_number(groups, "groups", 1), 0):
        raise ShapeError(f"got groups={groups}, but needs a divisor of its {channels} channels")
    y, mean, variance = _standardized(x, batch * groups, math.prod(x.shape[1:]) // groups, epsilon)
    y = in_format(_rescaled(y, Scale, Bias), data_layout)
    return y, lambda: mean.reshape(batch, groups), lambda: variance.reshape(batch, groups)


def instance_norm(
    input: Var, epsilon: float = 1e-05, param_attr: Any = None, bias_attr: Any = None, name: str | None = None
) -> Var:
    """Normalises each channel of each sample, then scales and shifts it.

    (x - mean) / sqrt(variance + epsilon) * scale + bias
    """
    helper = LayerHelper("instance_norm", name=name, param_attr=param_attr, bias_attr=bias_attr)
    with helper._blamed():
        channels = channels_of(input, "NCHW")
    inputs = {"X": input, **scale_and_shift(helper, channels, input.dtype)}
    return helper._apply("instance_norm", inputs, epsilon=epsilon)


@lowers("instance_norm", outputs="Y SavedMean SavedVariance")
def _instance_norm(X: Tensor, Scale: Tensor, Bias: Tensor, *, epsilon: float = 1e-5) -> tuple[Any, ...]:
    y, mean, variance = _standardized(X, math.prod(X.shape[:2]), math.prod(X.shape[2:]), epsilon)
    return scale_channels(y, Scale, Bias), mean, lambda: 1 / ops.sqrt(variance + epsilon)


def lrn(
    input: Var,
    n: int = 5,
    k: float = 1.0,
    alpha: float = 0.0001,
    beta: float = 0.75,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Var:
    """x * (k + alpha * the sum of x^2 over `n` neighbouring channels)^-beta"""
    return apply("lrn", {"X": input}, name, n=n, k=k, alpha=alpha, beta=beta, data_format=data_format)


@lowers("lrn", outputs="Out MidOut")
def _lrn(
    X: Tensor, *, n: int = 5, k: float = 2.0, alpha: float = 1e-4, beta: float = 0.75, data_format: str = "AnyLayout"
) -> Tensor:
    if whole_number(n, "n", 1) % 2 == 0:
        raise ArgumentError(f"got n={n}, but needs an odd number")
    x = channels_first(X, data_format, 4)
    return in_format(response_norm_across_channels(x, n, scale=alpha, shift=k, power=beta), data_format)
