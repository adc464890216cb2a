"""Layers, losses and initializers.

A layer is given only the size of its output, and learns that of its input at the first call. A loss gives the mean,
unless its `reduction` is "sum" or "none"; targets are never broadcast.
"""

from demitasse.io.matching import LoadReport
from demitasse.nn import init
from demitasse.nn.containers import Residual, Sequential
from demitasse.nn.layers import (
    ELU,
    AvgPool2d,
    Dropout,
    Flatten,
    GlobalAvgPool,
    LeakyReLU,
    MaxPool2d,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Tanh,
)
from demitasse.nn.linear import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
    Embedding,
    Linear,
)
from demitasse.nn.losses import binary_cross_entropy, cross_entropy, huber_loss, l1_loss, mse_loss
from demitasse.nn.module import Module
from demitasse.nn.norm import BatchNorm, LayerNorm
from demitasse.nn.parameter import Parameter
from demitasse.nn.recurrent import GRU, LSTM, SequencePool
from demitasse.nn.weights import load_weights, save_weights

__all__ = [
    "ELU",
    "GRU",
    "LSTM",
    "AvgPool2d",
    "BatchNorm",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Dropout",
    "Embedding",
    "Flatten",
    "GlobalAvgPool",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LoadReport",
    "MaxPool2d",
    "Module",
    "Parameter",
    "ReLU",
    "Residual",
    "SequencePool",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "binary_cross_entropy",
    "cross_entropy",
    "huber_loss",
    "init",
    "l1_loss",
    "load_weights",
    "mse_loss",
    "save_weights",
]
