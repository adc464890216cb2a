"""A model's weights in a file."""

import warnings

from demitasse.core.errors import DemitasseWarning
from demitasse.core.variable import Variable
from demitasse.io.matching import LoadReport, arrays_to_save, match
from demitasse.io.tensor_files import PathLike, read_tensors, write_tensors
from demitasse.nn.module import Module
from demitasse.ops.random import RandomStream


def weights_of(model: Module) -> dict[str, Variable]:
    """Random streams belong to a run, not to a model: only checkpoints hold them."""
    return {name: v for name, v in model.named_variables().items() if not isinstance(v, RandomStream)}


def save_weights(model: Module, path: PathLike) -> None:
    """Write the parameters and statistics as a safetensors file. It appears whole, or not at all."""
    write_tensors(path, "weights", arrays_to_save(weights_of(model), path))


def load_weights(model: Module, path: PathLike, *, strict: bool = True) -> LoadReport:
    """Load a safetensors file by name: weights, a checkpoint's weights, or another program's. Return what matched.

    Everything is checked before anything changes. With `strict=False`, what is missing, unused or of another shape
    is left out with a warning, so that a model with a new head can start from old weights.
    """
    file = read_tensors(path)
    arrays = file.arrays
    if file.kind == "checkpoint":
        streams = {name for name, v in model.named_variables().items() if isinstance(v, RandomStream)}
        arrays = {name: array for name, array in file.part("model").items() if name not in streams}
    variables = weights_of(model)
    report = match(variables, arrays)
    report.require(path, whole=strict)
    if not report.is_whole:
        warnings.warn(f"{path} was loaded in part: {report.problems()}", DemitasseWarning, stacklevel=2)
    for name in report.loaded:
        variables[name].assign(arrays[name])
    return report
