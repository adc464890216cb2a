"""`paddle.reader.creator`, under its name in v2."""

from demitasse.paddle.reader.creator import np_array, text_file
from demitasse.paddle.unsupported import refusing

__all__ = ["np_array", "text_file"]
__getattr__ = refusing(__name__, __all__)
