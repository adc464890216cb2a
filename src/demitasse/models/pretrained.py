"""Gives a net the ImageNet weights that timm publishes (Wightman, 2019)."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from demitasse import nn
from demitasse.core.errors import ArgumentError, DataError, MissingFileError, ShapeError
from demitasse.core.spec import Array
from demitasse.core.variable import Variable
from demitasse.io.matching import arrays_to_load, listed, match
from demitasse.io.tensor_files import PathLike, read_tensors
from demitasse.models.hub import hub_file
from demitasse.models.imagenet import SIDE

Pretrained = bool | PathLike
FILE = "model.safetensors"
_THEIR_NAMES = {"scale": "weight", "shift": "bias", "mean": "running_mean", "variance": "running_var"}


class Published(NamedTuple):
    repository: str
    layers: Sequence[str]  # the file's names for the layers that have weights, in the order of ours


def is_wanted(pretrained: Pretrained) -> bool:
    if not isinstance(pretrained, bool | str | os.PathLike) or pretrained == "":
        raise ArgumentError(f"got pretrained={pretrained!r}, but needs True, False or the folder with {FILE}")
    return pretrained is not False


def started(model: nn.Sequential, published: Published, pretrained: Pretrained) -> nn.Sequential:
    """Return the model, with the weights if they are wanted. Its head stays new if its classes are not the file's."""
    if not is_wanted(pretrained):
        return model
    path = _located(published.repository, pretrained)
    variables, arrays = _by_their_names(model, published.layers), _read(path)
    head = [f"{published.layers[-1]}.{part}" for part in ("weight", "bias")]
    keeps_head = all(name in arrays and arrays[name].shape[:1] == model[-1].bias.shape for name in head)
    if not keeps_head:
        variables = {name: variable for name, variable in variables.items() if name not in head}
        arrays = {name: array for name, array in arrays.items() if name not in head}
    arrays = {name: _as_ours(array, variables.get(name)) for name, array in arrays.items()}
    misfit = f"{path} does not hold weights like those of {published.repository}"
    report = match(variables, arrays)
    if report.missing or report.unused:
        names = report.missing or report.unused
        raise DataError(f"{misfit}: it {'lacks' if report.missing else 'also has'} {listed(names)}")
    for name, (found, needed) in report.wrong_shape.items():
        raise ShapeError(f"{misfit}: {name} is {found}, but needs to be {needed}")
    for variable, array in arrays_to_load(variables, arrays, path).items():
        variable.assign(array)
    try:  # only now are the layers' input sizes known
        model.build((2, 3, SIDE, SIDE))
    except ShapeError as error:
        raise ShapeError(f"{misfit}: {error}") from None
    if not keeps_head:  # small, since a random head's first gradients only disturb the layers below
        model[-1].weight.assign(0.1 * model[-1].weight)
    return model.eval()  # or its first prediction would be wrong, and would move the statistics


def _located(repository: str, pretrained: Pretrained) -> Path:
    address = f"https://huggingface.co/{repository}"
    if isinstance(pretrained, bool):
        cure = f"Or copy it from {address} to a folder, and give that as `pretrained`, or as --weights"
        return hub_file(repository, FILE, cure)
    given = Path(os.path.expanduser(pretrained))
    path = given / FILE if os.path.isdir(given) else given
    if not os.path.isfile(path):
        problem = f"{given} has no {FILE}" if path != given else f"there is no folder or file {given}"
        raise MissingFileError(f"{problem}; the pretrained weights are the file {FILE} of {address}")
    return path


def _read(path: Path) -> dict[str, Array]:
    file = read_tensors(path)
    if file.kind is not None:
        raise DataError(f"{path} was saved by demitasse, and is not in timm's form; load it with nn.load_weights")
    return {name: array for name, array in file.arrays.items() if not name.endswith(".num_batches_tracked")}


def _by_their_names(model: nn.Module, names: Sequence[str]) -> dict[str, Variable]:
    kinds = nn.Conv2d, nn.BatchNorm, nn.Linear
    layers = [layer for layer in model.named_modules().values() if isinstance(layer, kinds)]
    return {
        f"{name}.{_THEIR_NAMES.get(part, part)}": variable
        for name, layer in zip(names, layers, strict=True)
        for part, variable in layer.named_variables().items()
    }


def _as_ours(array: Array, variable: Variable | None) -> Array:
    """timm writes VGG's linear layers as convolutions over the whole map."""
    if variable is not None and len(variable.shape) == 2 and array.ndim == 4 and array.size:
        return array.reshape(len(array), -1)
    return array
