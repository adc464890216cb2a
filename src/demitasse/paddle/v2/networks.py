"""Common arrangements of layers."""

from demitasse.paddle.unsupported import refusing
from demitasse.paddle.v2.catalog.picture_networks import img_conv_group, simple_img_conv_pool, small_vgg, vgg_16_network
from demitasse.paddle.v2.catalog.sequence_networks import (
    bidirectional_lstm,
    sequence_conv_pool,
    simple_attention,
    simple_gru,
    simple_lstm,
)

text_conv_pool = sequence_conv_pool

__all__ = [
    "bidirectional_lstm",
    "img_conv_group",
    "sequence_conv_pool",
    "simple_attention",
    "simple_gru",
    "simple_img_conv_pool",
    "simple_lstm",
    "small_vgg",
    "text_conv_pool",
    "vgg_16_network",
]
__getattr__ = refusing(__name__, __all__)
