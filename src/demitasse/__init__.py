"""A small deep-learning framework that trains convolutional nets fast on a CPU."""

from typing import TYPE_CHECKING, Any

from demitasse import backends, data, models, nn, ops, optim, ranks, runner, train
from demitasse.backends.devices import get_device, get_precision, set_deterministic, set_device, set_precision
from demitasse.compiler import Compiled, KernelInfo, KernelTime, Plan, Profile, compile, profile
from demitasse.core.context import record
from demitasse.core.errors import (
    ArgumentError,
    DataError,
    DemitasseError,
    DemitasseWarning,
    DTypeError,
    LimitError,
    MissingFileError,
    MissingPackageError,
    NonFiniteError,
    RangeError,
    ShapeError,
    WriteError,
)
from demitasse.core.infer import infer
from demitasse.core.observe import observe, tap
from demitasse.core.seeds import seed
from demitasse.core.spec import UNKNOWN, Spec
from demitasse.core.tape import grad, value_and_grad, vjp
from demitasse.core.tensor import Tensor, from_dlpack, tensor
from demitasse.core.threads import get_threads, set_threads
from demitasse.core.variable import Variable
from demitasse.ops.ragged import Ragged
from demitasse.train import Trainer

if TYPE_CHECKING:
    from demitasse.exporting import ExportError, OnnxExport, export_onnx
    from demitasse.opening.dispatch import open_model
    from demitasse.opening.model import OpenedModel

__version__ = "0.1.0"
__all__ = [
    "UNKNOWN",
    "ArgumentError",
    "Compiled",
    "DTypeError",
    "DataError",
    "DemitasseError",
    "DemitasseWarning",
    "ExportError",
    "KernelInfo",
    "KernelTime",
    "LimitError",
    "MissingFileError",
    "MissingPackageError",
    "NonFiniteError",
    "OnnxExport",
    "OpenedModel",
    "Plan",
    "Profile",
    "Ragged",
    "RangeError",
    "ShapeError",
    "Spec",
    "Tensor",
    "Trainer",
    "Variable",
    "WriteError",
    "backends",
    "compile",
    "data",
    "export_onnx",
    "from_dlpack",
    "get_device",
    "get_precision",
    "get_threads",
    "grad",
    "infer",
    "models",
    "nn",
    "observe",
    "open_model",
    "ops",
    "optim",
    "profile",
    "ranks",
    "record",
    "runner",
    "seed",
    "set_deterministic",
    "set_device",
    "set_precision",
    "set_threads",
    "tap",
    "tensor",
    "train",
    "value_and_grad",
    "vjp",
]


def __getattr__(name: str) -> Any:
    """These are imported at their first use, to keep start-up short."""
    if name in ("OpenedModel", "open_model"):
        from demitasse.opening import dispatch

        return getattr(dispatch, name)
    if name in ("ExportError", "OnnxExport", "export_onnx"):
        from demitasse import exporting

        return getattr(exporting, name)
    raise AttributeError(f"module 'demitasse' has no attribute {name!r}")
