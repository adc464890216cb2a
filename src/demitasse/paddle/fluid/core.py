"""What was PaddlePaddle's C++ module."""

from demitasse.core.errors import DemitasseError
from demitasse.paddle.fluid.dygraph.backward_strategy import BackwardStrategy
from demitasse.paddle.fluid.dygraph.variables import VarBase
from demitasse.paddle.fluid.graph import dtypes
from demitasse.paddle.fluid.predicting.config import AnalysisConfig
from demitasse.paddle.fluid.predicting.predictor import AnalysisPredictor, create_paddle_predictor
from demitasse.paddle.fluid.predicting.tensors import PaddleBuf, PaddleDType, PaddleTensor, ZeroCopyTensor
from demitasse.paddle.fluid.running.lod_tensor import LoDTensor
from demitasse.paddle.fluid.running.places import CPUPlace, CUDAPlace, get_cuda_device_count, is_compiled_with_cuda
from demitasse.paddle.fluid.running.scope import Held as Variable
from demitasse.paddle.fluid.running.scope import Scope
from demitasse.paddle.unsupported import refusing

__all__ = [
    "AnalysisConfig",
    "AnalysisPredictor",
    "BackwardStrategy",
    "CPUPlace",
    "CUDAPlace",
    "EOFException",
    "EnforceNotMet",
    "LoDTensor",
    "PaddleBuf",
    "PaddleDType",
    "PaddleTensor",
    "Scope",
    "VarBase",
    "VarDesc",
    "Variable",
    "ZeroCopyTensor",
    "create_paddle_predictor",
    "get_cuda_device_count",
    "is_compiled_with_cuda",
]
__getattr__ = refusing(__name__, __all__)

EnforceNotMet = DemitasseError


class EOFException(Exception):
    """A reader that was started has no more batches."""


class VarDesc:
    """Its `VarType` has the types of elements, such as `FP32` and `INT64`, and the kinds of variable."""

    VarType = dtypes.VarType
