"""The forms of `embedding` and `one_hot` that add an axis, where those of `layers` replace one."""

from demitasse.paddle.fluid.catalog.indexing import appended_embedding as embedding
from demitasse.paddle.fluid.catalog.indexing import appended_one_hot as one_hot
from demitasse.paddle.unsupported import refusing

__all__ = ["embedding", "one_hot"]
__getattr__ = refusing(__name__, __all__)
