"""Imperative mode: layers compute at once, and `backward()` goes back through what they did."""

from demitasse.paddle.fluid.dygraph import backward_strategy, base, container, layers, nn, parallel
from demitasse.paddle.fluid.dygraph.backward_strategy import BackwardStrategy
from demitasse.paddle.fluid.dygraph.base import (
    disable_dygraph,
    enable_dygraph,
    enabled,
    grad,
    guard,
    no_grad,
    to_variable,
)
from demitasse.paddle.fluid.dygraph.compiling import compile
from demitasse.paddle.fluid.dygraph.container import LayerList, ParameterList, Sequential
from demitasse.paddle.fluid.dygraph.layers import Layer
from demitasse.paddle.fluid.dygraph.nn import (
    FC,
    BatchNorm,
    Conv2D,
    Conv2DTranspose,
    Conv3D,
    Dropout,
    Embedding,
    GRUUnit,
    LayerNorm,
    Linear,
    Pool2D,
)
from demitasse.paddle.fluid.dygraph.parallel import DataParallel, ParallelEnv, prepare_context
from demitasse.paddle.unsupported import refusing

__all__ = [
    "FC",
    "BackwardStrategy",
    "BatchNorm",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "DataParallel",
    "Dropout",
    "Embedding",
    "GRUUnit",
    "Layer",
    "LayerList",
    "LayerNorm",
    "Linear",
    "ParallelEnv",
    "ParameterList",
    "Pool2D",
    "Sequential",
    "backward_strategy",
    "base",
    "compile",
    "container",
    "disable_dygraph",
    "enable_dygraph",
    "enabled",
    "grad",
    "guard",
    "layers",
    "nn",
    "no_grad",
    "parallel",
    "prepare_context",
    "to_variable",
]
__getattr__ = refusing(__name__, __all__)
