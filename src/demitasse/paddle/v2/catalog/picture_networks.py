"""Arrangements of convolution and pooling."""

from collections.abc import Sequence
from typing import Any

from demitasse.core.errors import ArgumentError
from demitasse.core.warning import warn
from demitasse.paddle.v2 import graph
from demitasse.paddle.v2.activation import Linear, Relu, Softmax
from demitasse.paddle.v2.attr import Extra, Param
from demitasse.paddle.v2.catalog.combining import dropout, fc
from demitasse.paddle.v2.catalog.draft import Act, Bias
from demitasse.paddle.v2.catalog.normalization import batch_norm
from demitasse.paddle.v2.catalog.pictures import img_conv, img_pool
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.pooling import BasePool


def simple_img_conv_pool(
    input: Node,
    filter_size: int,
    num_filters: int,
    pool_size: int,
    name: str | None = None,
    pool_type: BasePool | None = None,
    act: Act = None,
    groups: int = 1,
    conv_stride: int = 1,
    conv_padding: int = 0,
    bias_attr: Bias = None,
    num_channel: int | None = None,
    param_attr: Param | None = None,
    shared_bias: bool = True,
    conv_layer_attr: Extra | None = None,
    pool_stride: int = 1,
    pool_padding: int = 0,
    pool_layer_attr: Extra | None = None,
) -> Node:
    """The convolution NAME_conv, by default with ReLU, and then the pooling NAME_pool.

    The pooling is by default the maximum, with a stride of 1. See `layer.img_conv` and `layer.img_pool` for the sizes.
    """
    name = graph.named(name, "conv_pool")
    window: dict[str, Any] = {"groups": groups, "stride": conv_stride, "padding": conv_padding}
    weights: dict[str, Any] = {"bias_attr": bias_attr, "param_attr": param_attr, "shared_biases": shared_bias}
    conv = img_conv(
        input,
        filter_size,
        num_filters,
        f"{name}_conv",
        num_channel,
        act,
        layer_attr=conv_layer_attr,
        **window,
        **weights,
    )
    return img_pool(conv, pool_size, f"{name}_pool", None, pool_type, pool_stride, pool_padding, pool_layer_attr)


def img_conv_group(
    input: Node,
    conv_num_filter: Sequence[int],
    pool_size: int,
    num_channels: int | None = None,
    conv_padding: int | Sequence[int] = 1,
    conv_filter_size: int | Sequence[int] = 3,
    conv_act: Act | Sequence[Act] = None,
    conv_with_batchnorm: bool | Sequence[bool] = False,
    conv_batchnorm_drop_rate: float | Sequence[float] = 0,
    pool_stride: int = 1,
    pool_type: BasePool | None = None,
    param_attr: Param | None = None,
) -> Node:
    """A convolution for each entry of `conv_num_filter`, and then one pooling.

        for each entry: img_conv, then batch_norm with dropout if conv_with_batchnorm
        at the end:     img_pool of pool_size, by default the maximum, with a stride of 1

    So a VGG block needs `pool_stride=2` to halve the picture. The other `conv_*` arguments are one value for all, or a
    list. The activation, by default ReLU, comes after the batch norm if there is one. Only a batch norm can have
    dropout.
    """
    if not isinstance(conv_num_filter, Sequence):
        raise ArgumentError(f"img_conv_group got conv_num_filter={conv_num_filter!r}, but needs a list")
    settings: list[Any] = [conv_filter_size, conv_padding, conv_act, conv_with_batchnorm, conv_batchnorm_drop_rate]
    for setting in settings:
        if isinstance(setting, Sequence) and len(setting) != len(conv_num_filter):
            raise ArgumentError(f"img_conv_group has {len(conv_num_filter)} convolutions, but got the list {setting}")
    for place, filters in enumerate(conv_num_filter):
        size, padding, act, normalised, rate = (x[place] if isinstance(x, Sequence) else x for x in settings)
        channels = None if place else num_channels
        own_act = Linear() if normalised else act
        input = img_conv(
            input, size, filters, num_channels=channels, act=own_act, padding=padding, param_attr=param_attr
        )
        if normalised:
            input = batch_norm(input, act, layer_attr=Extra(drop_rate=rate))
        elif rate:
            message = "img_conv_group ignores conv_batchnorm_drop_rate without conv_with_batchnorm, as PaddlePaddle did"
            warn(message)
    return img_pool(input, pool_size, pool_type=pool_type, stride=pool_stride)


def small_vgg(input_image: Node, num_channels: int, num_classes: int) -> Node:
    """Ten convolutions with batch norm and dropout, for pictures of about 32 x 32. It gives probabilities.

    They are four `img_conv_group`s of 64, 128, 256 and 512 channels, each of which halves the picture. Then come one
    more pooling, dropout, a linear layer of 512 with dropout, batch norm and ReLU, and one with a softmax.
    """
    x, channels = input_image, [num_channels, None, None, None]
    groups = {64: [0.3, 0], 128: [0.4, 0], 256: [0.4, 0.4, 0], 512: [0.4, 0.4, 0]}
    for (filters, rates), given in zip(groups.items(), channels, strict=True):
        x = img_conv_group(
            x, [filters] * len(rates), 2, given, conv_with_batchnorm=True, conv_batchnorm_drop_rate=rates, pool_stride=2
        )
    x = fc(dropout(img_pool(x, 2, stride=2), 0.5), 512, Linear(), layer_attr=Extra(drop_rate=0.5))
    return fc(batch_norm(x), num_classes, Softmax())


def vgg_16_network(input_image: Node, num_channels: int, num_classes: int = 1000) -> Node:
    """Simonyan and Zisserman's VGG-16. It gives probabilities.

    It has 13 convolutions in five `img_conv_group`s, each of which halves the picture, two layers of 4096 with ReLU and
    a dropout of 0.5, and one with a softmax.
    """
    x = img_conv_group(input_image, [64] * 2, 2, num_channels, pool_stride=2)
    for filters in [128] * 2, [256] * 3, [512] * 3, [512] * 3:
        x = img_conv_group(x, filters, 2, pool_stride=2)
    for _ in range(2):
        x = fc(x, 4096, Relu(), layer_attr=Extra(drop_rate=0.5))
    return fc(x, num_classes, Softmax())
