"""Batch normalisation, and response normalisation across channels."""

from collections.abc import Sequence

from demitasse import ops
from demitasse.core.context import record
from demitasse.core.errors import ArgumentError
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.ops.response_norm import response_norm_across_channels
from demitasse.ops.rules import real_number, whole_number
from demitasse.paddle.unsupported import NotSupportedError
from demitasse.paddle.v2.attr import Extra, Param
from demitasse.paddle.v2.catalog.draft import Act, Bias, Draft, activation_name, require_layer
from demitasse.paddle.v2.catalog.frames import channels_of, frame_of, picture
from demitasse.paddle.v2.evaluation import Run, computes
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output


def batch_norm(
    input: Node,
    act: Act = None,
    name: str | None = None,
    img3D: bool = False,
    num_channels: int | None = None,
    bias_attr: Bias = None,
    param_attr: Param | None = None,
    layer_attr: Extra | None = None,
    batch_norm_type: str | None = None,
    epsilon: float = 1e-5,
    moving_average_fraction: float = 0.9,
    use_global_stats: bool | None = None,
    mean_var_names: Sequence[str] | None = None,
) -> Node:
    """Normalises each channel, or each column of what is no picture. The default activation is ReLU.

    Training uses the batch's mean and biased variance, and a test their moving averages, unless `use_global_stats` is
    False. Both averages start at 0. `batch_norm_type` has no effect.

        act((x - mean) / sqrt(variance + epsilon) * w0 + bias)

    The parameters w1 and w2 are the averages, of which each batch keeps the share `moving_average_fraction`.
    """
    with Draft(name, "batch_norm") as layer:
        if img3D:
            raise NotSupportedError("img3D is not supported")
        if mean_var_names is not None and (isinstance(mean_var_names, str) or len(mean_var_names) != 2):
            raise ArgumentError(f"got mean_var_names={mean_var_names!r}, but needs two names")
        require_layer(input)
        channels = channels_of(input, (input.num_filters or input.size) if num_channels is None else num_channels)
        options = {
            "epsilon": real_number(epsilon, "epsilon", 0),
            "kept": real_number(moving_average_fraction, "moving_average_fraction", 0, 1),
            "tests_on_batch": not (use_global_stats is None or use_global_stats),
        }
        parameters = {"scale": layer.weight("w0", param_attr or Param(initial_mean=1, initial_std=0), (), (channels,))}
        for role, suffix, given in zip(("mean", "variance"), ("w1", "w2"), mean_var_names or (None, None), strict=True):
            parameters[role] = layer.weight(suffix, Param(given, True, initial_std=0), (1, channels), (channels,))
        parameters |= layer.bias(bias_attr, channels, default=True)
        fields = {"num_filters": channels, "height": input.height, "width": input.width, "options": options}
        act_name = activation_name(act, "relu")
        return layer.finish(
            "batch_norm", input.size, [input], layer_attr, activation=act_name, parameters=parameters, **fields
        )


@computes("batch_norm")
def _batch_norm(
    run: Run,
    node: Node,
    x: Output,
    epsilon: float,
    kept: float,
    tests_on_batch: bool,
    scale: Tensor,
    mean: Variable,
    variance: Variable,
    bias: Tensor | None = None,
) -> Output:
    channels = scale.size
    values = x.dense if x.dense.shape[1] == channels else x.dense.reshape(x.rows, channels, node.size // channels)
    centre, spread = ops.moments(values) if run.training or tests_on_batch else (mean, variance)
    if run.training:
        with record(False):
            for moving, current in (mean, centre), (variance, spread):
                moving.assign(kept * moving + (1 - kept) * current)
    y = ops.batch_norm(values, centre, spread, scale, bias, epsilon=epsilon)
    return x.holding(y if y.shape == x.dense.shape else y.reshape(x.dense.shape))


def img_cmrnorm(
    input: Node,
    size: int,
    scale: float = 0.0128,
    power: float = 0.75,
    name: str | None = None,
    num_channels: int | None = None,
    layer_attr: Extra | None = None,
) -> Node:
    """x * (1 + scale / size * the sum of x^2 over `size` neighbouring channels)^-power"""
    with Draft(name, "crmnorm") as layer:
        frame, size = frame_of(input, num_channels), whole_number(size, "size", 1)
        options = {"frame": frame, "size": size, "power": real_number(power, "power")}
        options["scale"] = real_number(scale, "scale") / size
        fields = dict(zip(("num_filters", "height", "width"), frame, strict=True))
        return layer.finish("norm", input.size, [input], layer_attr, options=options, **fields)


@computes("norm", row_wise=True)
def _response_norm(run: Run, node: Node, x: Output, frame: list[int], size: int, scale: float, power: float) -> Output:
    return x.holding(response_norm_across_channels(picture(x, frame), size, scale=scale, shift=1, power=power))
