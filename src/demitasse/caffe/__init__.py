"""BVLC Caffe's Python module, on our engine. Scripts import it as `caffe`."""

from demitasse.caffe import catalog, coord_map, draw, feeding, io, proto, python_layers  # noqa: F401 (three add layers)
from demitasse.caffe.blob import Blob
from demitasse.caffe.classifier import Classifier
from demitasse.caffe.detector import Detector
from demitasse.caffe.layer import FunctionLayer, Layer
from demitasse.caffe.log import init_log
from demitasse.caffe.nccl import NCCL
from demitasse.caffe.net import Net
from demitasse.caffe.net_spec import NetSpec, layers, params, to_proto
from demitasse.caffe.proto.caffe_pb2 import TEST, TRAIN
from demitasse.caffe.registry import layer_type_list, register_layer
from demitasse.caffe.settings import (
    has_nccl,
    set_device,
    set_mode_cpu,
    set_mode_gpu,
    set_multiprocess,
    set_random_seed,
    set_solver_count,
    set_solver_rank,
    solver_count,
    solver_rank,
)
from demitasse.caffe.solver import (
    AdaDeltaSolver,
    AdaGradSolver,
    AdamSolver,
    NesterovSolver,
    RMSPropSolver,
    SGDSolver,
    Solver,
    get_solver,
)
from demitasse.caffe.timer import Timer

__version__ = "1.0.0"  # Caffe's, which scripts compare
__all__ = [
    "NCCL",
    "TEST",
    "TRAIN",
    "AdaDeltaSolver",
    "AdaGradSolver",
    "AdamSolver",
    "Blob",
    "Classifier",
    "Detector",
    "FunctionLayer",
    "Layer",
    "NesterovSolver",
    "Net",
    "NetSpec",
    "RMSPropSolver",
    "SGDSolver",
    "Solver",
    "Timer",
    "coord_map",
    "draw",
    "get_solver",
    "has_nccl",
    "init_log",
    "io",
    "layer_type_list",
    "layers",
    "params",
    "proto",
    "register_layer",
    "set_device",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_multiprocess",
    "set_random_seed",
    "set_solver_count",
    "set_solver_rank",
    "solver_count",
    "solver_rank",
    "to_proto",
]
