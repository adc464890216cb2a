"""A model's weights in a file."""

from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.variable import Variable
from demitasse.core.warning import warn
from demitasse.core.wording import a_type
from demitasse.io.matching import LoadReport, arrays_to_load, arrays_to_save, match
from demitasse.io.tensor_files import PathLike, read_tensors, write_tensors
from demitasse.nn.module import Module
from demitasse.nn.parameter import Parameter
from demitasse.ops.random import RandomStream


def weights_of(model: Module) -> dict[str, Variable]:
    """Random streams belong to a run, not to a model: only checkpoints hold them."""
    if not isinstance(model, Module):
        raise ArgumentError(f"got {a_type(model)} as the model, but needs an nn.Module, and then the path")
    return {name: v for name, v in model.named_variables().items() if not isinstance(v, RandomStream)}


def unbuilt_names(model: Module, path: PathLike) -> list[str]:
    """The parameters of layers that have never run, which a file leaves out. If none has run, that is a mistake."""
    waiting = {name: v for name, v in weights_of(model).items() if isinstance(v, Parameter) and v._waits}
    names = [name for name, parameter in waiting.items() if not parameter.is_built]
    if names and len(names) == len(waiting):
        raise ShapeError(f"{path} was not written: {names[0]} has no values yet; first call the model, or `build` it")
    return names


def save_weights(model: Module, path: PathLike) -> None:
    """Write the parameters and statistics as a safetensors file. It appears whole, or not at all."""
    write_tensors(path, "weights", arrays_to_save(weights_of(model), path), {"unbuilt": unbuilt_names(model, path)})


def load_weights(model: Module, path: PathLike, *, strict: bool = True) -> LoadReport:
    """Load a safetensors file by name: weights, a checkpoint's weights, or another program's. Return what matched.

    Everything is checked before anything changes. With `strict=False`, what is missing, unused or of another shape
    is left out with a warning, so that a model with a new head can start from old weights.
    """
    variables, file = weights_of(model), read_tensors(path)
    arrays = file.arrays
    if file.kind == "checkpoint":
        streams = {name for name, v in model.named_variables().items() if isinstance(v, RandomStream)}
        arrays = {name: array for name, array in file.part("model").items() if name not in streams}
    report = match(variables, arrays, file.state.get("unbuilt", ()))
    report._require(path, whole=strict)
    values = arrays_to_load({name: variables[name] for name in report.loaded}, arrays, path)
    if not report.is_whole:
        warn(f"{path} was loaded in part: {report.problems()}")
    for variable, array in values.items():
        variable.assign(array)
    return report
