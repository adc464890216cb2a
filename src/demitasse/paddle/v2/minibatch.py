"""Where v2 keeps `batch`."""

from demitasse.paddle.reader import batch
from demitasse.paddle.unsupported import refusing

__all__ = ["batch"]
__getattr__ = refusing(__name__, __all__)
