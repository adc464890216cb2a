"""Curves that grow while a net trains."""

from demitasse.paddle.unsupported import refusing
from demitasse.paddle.v2.plot import plot
from demitasse.paddle.v2.plot.plot import Ploter

__all__ = ["Ploter", "plot"]
__getattr__ = refusing(__name__, __all__)
