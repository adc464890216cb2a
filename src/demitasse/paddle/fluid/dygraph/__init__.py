"""Imperative mode: layers compute at once, and `backward()` goes back through what they did."""

from demitasse.paddle.fluid.dygraph import base
from demitasse.paddle.fluid.dygraph.base import (
    disable_dygraph,
    enable_dygraph,
    enabled,
    grad,
    guard,
    no_grad,
    to_variable,
)
from demitasse.paddle.unsupported import refusing

__all__ = [
    "base",
    "disable_dygraph",
    "enable_dygraph",
    "enabled",
    "grad",
    "guard",
    "no_grad",
    "to_variable",
]
__getattr__ = refusing(__name__, __all__)
