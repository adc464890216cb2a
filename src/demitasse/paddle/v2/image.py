"""`paddle.dataset.image`, under its name in v2."""

from demitasse.paddle.dataset.image import (
    center_crop,
    left_right_flip,
    load_and_transform,
    load_image,
    load_image_bytes,
    random_crop,
    resize_short,
    simple_transform,
    to_chw,
)
from demitasse.paddle.unsupported import refusing

__all__ = [
    "center_crop",
    "left_right_flip",
    "load_and_transform",
    "load_image",
    "load_image_bytes",
    "random_crop",
    "resize_short",
    "simple_transform",
    "to_chw",
]
__getattr__ = refusing(__name__, __all__)
