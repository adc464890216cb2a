"""Batch normalisation, and the fixed scale and shift that stand in for it."""

from typing import Any

from demitasse import ops
from demitasse.core.context import record
from demitasse.core.errors import ArgumentError
from demitasse.core.tensor import Tensor
from demitasse.ops.norm import samples_per_channel, scale_channels
from demitasse.ops.rules import real_number
from demitasse.paddle.fluid.catalog.windows import channels_first, channels_of, in_format
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.initializer import Constant
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var
from demitasse.paddle.fluid.param_attr import ParamAttr

__all__ = ["affine_channel", "batch_norm"]


def scale_and_shift(helper: LayerHelper, size: int, dtype: Any, scale: Any = True, shift: Any = True) -> dict[str, Var]:
    """A norm's inputs Scale and Bias, which start at 1 and 0, as far as they are asked for."""
    if (scale and helper.param_attr is False) or (shift and helper.bias_attr is False):
        with helper._blamed():
            raise ArgumentError("got False for a parameter that it needs; ParamAttr(trainable=False) keeps one fixed")
    return {
        "Scale": helper.create_parameter(helper.param_attr, [size], dtype, False, Constant(1.0)) if scale else None,
        "Bias": helper.create_parameter(helper.bias_attr, [size], dtype, is_bias=True) if shift else None,
    }


def batch_norm(
    input: Var,
    act: str | None = None,
    is_test: bool = False,
    momentum: Any = 0.9,
    epsilon: float = 1e-05,
    param_attr: Any = None,
    bias_attr: Any = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Var:
    """Normalises each channel by the batch's mean and biased variance, and in a test by their moving averages.

    Those keep `momentum` of their old values. With `use_global_stats`, training uses them too, and leaves them alone.

        act((x - mean) / sqrt(variance + epsilon) * scale + bias)

    The input is (N, C, ...). The scale and the moving variance start at 1. A program cloned `for_test` sets `is_test`
    by itself.
    """
    helper = LayerHelper("batch_norm", name=name, param_attr=param_attr, bias_attr=bias_attr, act=act)
    with helper._blamed():
        channels = channels_of(input, data_layout)
    inputs = {"X": input, **scale_and_shift(helper, channels, input.dtype)}
    for slot, given, start in ("Mean", moving_mean_name, 0.0), ("Variance", moving_variance_name, 1.0):
        attr = ParamAttr(given, Constant(start), trainable=False, do_model_average=do_model_average_for_mean_and_var)
        inputs[slot] = helper.create_parameter(attr, [channels], input.dtype, stop_gradient=True)
    outputs = {"MeanOut": inputs["Mean"], "VarianceOut": inputs["Variance"]}
    if not in_dygraph_mode():  # in this order, the result has 1.8's name
        for slot in "SavedMean", "SavedVariance":
            outputs[slot] = helper.create_variable_for_type_inference(input.dtype, stop_gradient=True)
        outputs["Y"] = input if in_place else None
    attrs = {"epsilon": epsilon, "is_test": is_test, "data_layout": data_layout, "use_global_stats": use_global_stats}
    if hasattr(momentum, "stop_gradient"):
        inputs["MomentumTensor"] = momentum
    else:
        attrs["momentum"] = momentum
    return helper.append_activation(helper._apply("batch_norm", inputs, outputs, **attrs))


@lowers("batch_norm", outputs="Y MeanOut VarianceOut SavedMean SavedVariance", state="MeanOut VarianceOut")
def _batch_norm(
    X: Tensor,
    Scale: Tensor,
    Bias: Tensor,
    Mean: Tensor,
    Variance: Tensor,
    MomentumTensor: Tensor | None = None,
    *,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_layout: str = "NCHW",
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
) -> tuple[Any, ...]:
    x, epsilon = channels_first(X, data_layout), real_number(epsilon, "epsilon", 0)
    mean, variance = Mean, Variance
    moved: list[Tensor | None] = [None, None]
    if not (use_global_stats or (is_test and not trainable_statistics)):
        if samples_per_channel(x) == 1:  # 1.8 passes a lone value on, which would otherwise become the shift
            return X, None, None, lambda: Mean, lambda: Variance
        mean, variance = ops.moments(x)
        with record(False):
            kept = momentum if MomentumTensor is None else MomentumTensor.astype(x.dtype)
            moved = [kept * old + (1 - kept) * new for old, new in ((Mean, mean), (Variance, variance))]
    y = in_format(ops.batch_norm(x, mean, variance, Scale, Bias, epsilon=epsilon), data_layout)
    return y, *moved, lambda: mean, lambda: 1 / ops.sqrt(variance + epsilon)


def affine_channel(
    x: Var,
    scale: Var = None,
    bias: Var = None,
    data_layout: str = "NCHW",
    name: str | None = None,
    act: str | None = None,
) -> Var:
    """x * scale + bias, with one of each for a channel."""
    helper = LayerHelper("affine_channel", name=name, act=act)
    y = helper._apply("affine_channel", {"X": x, "Scale": scale, "Bias": bias}, data_layout=data_layout)
    return helper.append_activation(y)


@lowers("affine_channel")
def _affine_channel(X: Tensor, Scale: Tensor, Bias: Tensor, *, data_layout: str = "AnyLayout") -> Tensor:
    return in_format(scale_channels(channels_first(X, data_layout), Scale, Bias), data_layout)
