"""Making batches of sequences."""

from demitasse.paddle.fluid.running.lod_tensor import create_lod_tensor, create_random_int_lodtensor
from demitasse.paddle.unsupported import refusing

__all__ = ["create_lod_tensor", "create_random_int_lodtensor"]
__getattr__ = refusing(__name__, __all__)
