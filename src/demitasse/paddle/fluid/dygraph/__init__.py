"""Imperative mode: layers compute at once, and `backward()` goes back through what they did."""

from demitasse.paddle.fluid.dygraph import (
    backward_strategy,
    base,
    container,
    layers,
    learning_rate_scheduler,
    nn,
    parallel,
)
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
from demitasse.paddle.fluid.dygraph.learning_rate_scheduler import (
    CosineDecay,
    ExponentialDecay,
    InverseTimeDecay,
    LambdaDecay,
    LinearLrWarmup,
    MultiStepDecay,
    NaturalExpDecay,
    NoamDecay,
    PiecewiseDecay,
    PolynomialDecay,
    ReduceLROnPlateau,
    StepDecay,
)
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
    "CosineDecay",
    "DataParallel",
    "Dropout",
    "Embedding",
    "ExponentialDecay",
    "GRUUnit",
    "InverseTimeDecay",
    "LambdaDecay",
    "Layer",
    "LayerList",
    "LayerNorm",
    "Linear",
    "LinearLrWarmup",
    "MultiStepDecay",
    "NaturalExpDecay",
    "NoamDecay",
    "ParallelEnv",
    "ParameterList",
    "PiecewiseDecay",
    "PolynomialDecay",
    "Pool2D",
    "ReduceLROnPlateau",
    "Sequential",
    "StepDecay",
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
    "learning_rate_scheduler",
    "nn",
    "no_grad",
    "parallel",
    "prepare_context",
    "to_variable",
]
__getattr__ = refusing(__name__, __all__)
