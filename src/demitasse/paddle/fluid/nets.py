"""Common groups of layers."""

from collections.abc import Sequence
from typing import Any

from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid import layers
from demitasse.paddle.fluid.catalog.windows import shape_of
from demitasse.paddle.fluid.layer_helper import Var, blaming
from demitasse.paddle.unsupported import refusing

__all__ = ["glu", "img_conv_group", "scaled_dot_product_attention", "sequence_conv_pool", "simple_img_conv_pool"]
__getattr__ = refusing(__name__, __all__)


def simple_img_conv_pool(
    input: Var,
    num_filters: int,
    filter_size: Any,
    pool_size: Any,
    pool_stride: Any,
    pool_padding: Any = 0,
    pool_type: str = "max",
    global_pooling: bool = False,
    conv_stride: Any = 1,
    conv_padding: Any = 0,
    conv_dilation: Any = 1,
    conv_groups: int = 1,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    use_cudnn: bool = True,
) -> Var:
    """`conv2d` with the activation `act`, by default none, and then `pool2d`, by default the maximum."""
    window = conv_stride, conv_padding, conv_dilation, conv_groups
    x = layers.conv2d(input, num_filters, filter_size, *window, param_attr, bias_attr, use_cudnn, act)
    return layers.pool2d(x, pool_size, pool_type, pool_stride, pool_padding, global_pooling, use_cudnn)


def img_conv_group(
    input: Var,
    conv_num_filter: Sequence[int],
    pool_size: Any,
    conv_padding: Any = 1,
    conv_filter_size: Any = 3,
    conv_act: str | None = None,
    param_attr: Any = None,
    conv_with_batchnorm: Any = False,
    conv_batchnorm_drop_rate: Any = 0.0,
    pool_stride: Any = 1,
    pool_type: str = "max",
    use_cudnn: bool = True,
) -> Var:
    """A `conv2d` for each entry of `conv_num_filter`, and then one `pool2d`.

        for each entry: conv2d, then batch_norm and dropout if conv_with_batchnorm
        at the end:     pool2d of pool_size, by default the maximum, with a stride of 1

    So a VGG block needs `pool_stride=2` to halve the picture. `conv_act` comes after the batch norm if there is one,
    and is none by default. The other `conv_*` arguments and `param_attr` are one value for all, or a list.
    """
    settings = {
        "conv_padding": conv_padding,
        "conv_filter_size": conv_filter_size,
        "param_attr": param_attr,
        "conv_with_batchnorm": conv_with_batchnorm,
        "conv_batchnorm_drop_rate": conv_batchnorm_drop_rate,
    }
    with blaming("img_conv_group"):
        if not isinstance(conv_num_filter, list | tuple):
            raise ArgumentError(f"got conv_num_filter={conv_num_filter!r}, but needs a list, with one for each layer")
        columns = [_for_each(given, len(conv_num_filter), name) for name, given in settings.items()]
    x = input
    for filters, padding, size, attr, normalised, rate in zip(conv_num_filter, *columns, strict=True):
        act = None if normalised else conv_act
        x = layers.conv2d(x, filters, size, padding=padding, param_attr=attr, use_cudnn=use_cudnn, act=act)
        if normalised:
            x = layers.batch_norm(x, conv_act)
            x = layers.dropout(x, rate) if rate else x
    return layers.pool2d(x, pool_size, pool_type, pool_stride, use_cudnn=use_cudnn)


def _for_each(given: Any, count: int, name: str) -> list[Any]:
    if isinstance(given, str) or not hasattr(given, "__len__"):
        return [given] * count
    if len(given) != count:
        raise ArgumentError(f"got {name}={given!r}, but needs one value, or one for each of {count} convolutions")
    return list(given)


def sequence_conv_pool(
    input: Var,
    num_filters: int,
    filter_size: int,
    param_attr: Any = None,
    act: str | None = "sigmoid",
    pool_type: str = "max",
    bias_attr: Any = None,
) -> Var:
    """`sequence_conv`, by default with a sigmoid, and then `sequence_pool`, which leaves a row for each sequence."""
    x = layers.sequence_conv(input, num_filters, filter_size, bias_attr=bias_attr, param_attr=param_attr, act=act)
    return layers.sequence_pool(x, pool_type)


def glu(input: Var, dim: int = -1) -> Var:
    """The first half along an axis, times the sigmoid of the second."""
    values, gates = layers.split(input, 2, dim)
    return layers.elementwise_mul(values, layers.sigmoid(gates))


def scaled_dot_product_attention(
    queries: Var, keys: Var, values: Var, num_heads: int = 1, dropout_rate: float = 0.0
) -> Var:
    """softmax(Q K^T / sqrt(width)) V, for inputs of [N, steps, width]. Several heads first give each input an `fc`."""
    inputs = [queries, keys, values]
    with blaming("scaled_dot_product_attention"):
        heads, (q, k, v) = whole_number(num_heads, "num_heads", 1), (shape_of(x, 3) for x in inputs)
        if q[2] != k[2] or k[2] < 0 or k[1] != v[1]:
            problem = f"got queries {q}, keys {k} and values {v}"
            raise ShapeError(f"{problem}, but keys need the known width of the queries and the steps of the values")
        if k[2] % heads or v[2] % heads:
            raise ShapeError(f"got num_heads={heads}, but needs a divisor of the widths {k[2]} and {v[2]}")
    if heads > 1:
        inputs = [_by_head(layers.fc(x, x.shape[2], num_flatten_dims=2), heads) for x in inputs]
    scores = layers.matmul(layers.scale(inputs[0], (k[2] // heads) ** -0.5), inputs[1], transpose_y=True)
    weights = layers.softmax(scores)
    mixed = layers.matmul(layers.dropout(weights, dropout_rate) if dropout_rate else weights, inputs[2])
    return layers.reshape(layers.transpose(mixed, [0, 2, 1, 3]), [0, 0, v[2]]) if heads > 1 else mixed


def _by_head(x: Var, heads: int) -> Var:
    """[N, heads, steps, width / heads]"""
    return layers.transpose(layers.reshape(x, [0, 0, heads, x.shape[2] // heads]), [0, 2, 1, 3])
