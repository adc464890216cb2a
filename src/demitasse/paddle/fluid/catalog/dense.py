"""The fully connected layer, and the layers that often follow it: dropout and PReLU."""

import math
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import differ, is_whole
from demitasse.core.tensor import Tensor
from demitasse.ops.random import Dropout
from demitasse.ops.rules import real_number, whole_number
from demitasse.paddle.fluid.catalog.windows import channels_of, require_choice, shape_of
from demitasse.paddle.fluid.graph.defaults import mode as running
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.graph.operators import as_list
from demitasse.paddle.fluid.graph.randomness import random_stream
from demitasse.paddle.fluid.initializer import Constant
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = ["dropout", "fc", "prelu"]


def fc(
    input: Any,
    size: int,
    num_flatten_dims: int = 1,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Var:
    """act(input @ weight + bias). Several inputs have a weight each, and are added.

    The first `num_flatten_dims` axes stay, and all others are joined. So [N, 5, 8] gives [N, size] by default, and
    [N, 5, size] with 2 or -1, as a dense layer of other frameworks does.
    """
    helper = LayerHelper("fc", input=input, name=name, param_attr=param_attr, bias_attr=bias_attr, act=act)
    inputs, attrs = as_list(input), as_list(helper.param_attr)
    with helper._blamed():
        shapes, size = [shape_of(x, least=2) for x in inputs], whole_number(size, "size", 1)
        dtype = helper.input_dtype()
        if len(attrs) not in (1, len(inputs)) or False in attrs:
            raise ArgumentError(f"got param_attr={param_attr!r}, but needs one, or one for each of its inputs")
        kept = len(shapes[0]) - 1 if num_flatten_dims == -1 else num_flatten_dims
        widths = [_joined_width(shape, kept) for shape in shapes]
    products = []
    for x, width, attr in zip(inputs, widths, attrs * len(inputs), strict=False):
        weight = helper.create_parameter(attr, [width, size], dtype)
        products.append(helper._apply("mul", {"X": x, "Y": weight}, x_num_col_dims=kept, y_num_col_dims=1))
    total = products[0] if len(products) == 1 else helper._apply("sum", {"X": products})
    return helper.append_activation(helper.append_bias_op(total, kept))


def _joined_width(shape: list[int], kept: int) -> int:
    if not is_whole(kept) or not 0 < kept < len(shape):
        raise ArgumentError(f"got num_flatten_dims={kept!r}, but the input {shape} needs 1 to {len(shape) - 1}, or -1")
    if min(shape[kept:]) < 0:
        problem = f"num_flatten_dims={kept} joins the axes {shape[kept:]} of the input {shape}, and one is unknown"
        last_alone = f"give num_flatten_dims={len(shape) - 1} to apply the layer to the last axis alone"
        raise ShapeError(f"{problem}; {last_alone if shape[-1] > 0 else 'give it a size with layers.reshape'}")
    return math.prod(shape[kept:])


def dropout(
    x: Var,
    dropout_prob: float,
    is_test: bool = False,
    seed: int | None = None,
    name: str | None = None,
    dropout_implementation: str = "downgrade_in_infer",
) -> Var:
    """Sets elements to 0 at random, and in a test multiplies by 1 - dropout_prob.

    "upscale_in_train" divides by that in training instead. With a `seed`, every run drops the same elements.
    """
    attrs = {"dropout_prob": dropout_prob, "dropout_implementation": dropout_implementation}
    is_test = is_test or (running.tracer is not None and not running.tracer._train_mode)
    return apply("dropout", {"X": x}, name, is_test=is_test, fix_seed=seed is not None, seed=seed or 0, **attrs)


@lowers("dropout", outputs="Out Mask", random=True)
def _dropout(
    X: Tensor,
    *,
    dropout_prob: float = 0.5,
    is_test: bool = False,
    fix_seed: bool = False,
    seed: int = 0,
    dropout_implementation: str = "downgrade_in_infer",
) -> tuple[Tensor, Any]:
    require_choice(dropout_implementation, "dropout_implementation", "downgrade_in_infer", "upscale_in_train")
    rate, upscale = real_number(dropout_prob, "dropout_prob", 0, 1), dropout_implementation == "upscale_in_train"
    if is_test or rate == 0:
        return X if upscale or rate == 0 else X * (1 - rate), lambda: ops.ones(X.shape, "int32")
    stream = random_stream((seed or -1) if fix_seed else 0)
    state = stream.value
    y = ops.dropout(X, rate, stream, rescale=upscale)
    return y, lambda: Dropout(rate, 1.0)(ops.ones(X.shape), state).astype("int32")


def prelu(x: Var, mode: str, param_attr: Any = None, name: str | None = None) -> Var:
    """x where x > 0, else alpha * x. One alpha is learnt for "all", or for each "channel" or "element".

    Each alpha starts at 0.25.
    """
    helper = LayerHelper("prelu", name=name)
    with helper._blamed():
        require_choice(mode, "mode", "all", "channel", "element")
        shape = [1, channels_of(x, "NCHW"), 1, 1] if mode == "channel" else [1, *shape_of(x)[1:]]
    alpha = helper.create_parameter(param_attr, [1] if mode == "all" else shape, x.dtype, False, Constant(0.25))
    return helper._apply("prelu", {"X": x, "Alpha": alpha}, mode=mode)


@lowers("prelu")
def _prelu(X: Tensor, Alpha: Tensor, *, mode: str = "all") -> Tensor:
    require_choice(mode, "mode", "all", "channel", "element")
    shape = {"all": (1,), "channel": (*X.shape[1:2], *[1] * (X.ndim - 2)), "element": X.shape[1:]}[mode]
    if differ(Alpha.size, math.prod(shape)):
        raise ShapeError(f"got {Alpha.size} slopes, but mode={mode!r} needs {math.prod(shape)} for the shape {X.shape}")
    return ops.leaky_relu(X, Alpha.reshape(shape))
