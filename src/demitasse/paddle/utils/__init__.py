"""Helpers that belong to no one API."""

from demitasse.paddle.unsupported import refusing
from demitasse.paddle.v2.plot import Ploter, plot

__all__ = ["Ploter", "plot"]
__getattr__ = refusing(__name__, __all__)
