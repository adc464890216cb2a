"""PaddlePaddle's v2 API, as of release 0.11."""

from demitasse.paddle.unsupported import loading
from demitasse.paddle.v2 import (
    activation,
    attr,
    data_type,
    evaluator,
    event,
    inference,
    layer,
    minibatch,
    networks,
    optimizer,
    parameters,
    pooling,
    reader,
    topology,
    trainer,
)
from demitasse.paddle.v2.graph import reset_graph
from demitasse.paddle.v2.inference import infer
from demitasse.paddle.v2.log import show as _show_log
from demitasse.paddle.v2.minibatch import batch
from demitasse.paddle.v2.settings import init

__all__ = [
    "activation",
    "attr",
    "batch",
    "data_type",
    "dataset",
    "evaluator",
    "event",
    "image",
    "infer",
    "inference",
    "init",
    "layer",
    "minibatch",
    "networks",
    "optimizer",
    "parameters",
    "plot",
    "pooling",
    "reader",
    "reset_graph",
    "topology",
    "trainer",
]
__getattr__ = loading(__name__, __all__)

_show_log()
