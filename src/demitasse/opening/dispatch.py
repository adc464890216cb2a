"""`open_model`: from a path and options to the reader of that format."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from demitasse.core.errors import ArgumentError
from demitasse.core.spec import UNKNOWN, Spec, float32
from demitasse.core.warning import warn
from demitasse.io.matching import arrays_to_load, listed, match
from demitasse.io.tensor_files import read_tensors
from demitasse.opening import formats
from demitasse.opening.measuring import weights_of
from demitasse.opening.model import OpenedModel, Source
from demitasse.opening.native import NativeModel
from demitasse.opening.shapes import GivenShapes, declared
from demitasse.runs.folder import RunFolder

PathLike = str | os.PathLike[str]

_DESCRIPTIONS = {
    "run": "a run folder",
    "prototxt": "a Caffe net",
    "fluid program": "a Fluid model",
    "v2 topology": "a v2 topology",
    "v2 tar": "a v2 tar",
    "v2 function": "a function that builds a v2 net",
}
_OPTIONS = {
    "weights": {"prototxt", "fluid program", "v2 topology", "v2 function"},
    "layers": {"prototxt"},
    "net": {"v2 tar"},
}


def open_model(
    path: PathLike,
    weights: PathLike | None = None,
    *,
    layers: PathLike | None = None,
    net: Any = None,
    input_shape: GivenShapes = None,
    align_crops: bool = False,
    untrained: bool = False,
) -> OpenedModel:
    """Open a model as a Module in evaluation mode. The content of `path` tells its format.

    - A folder that `demitasse train` wrote.
    - A prototxt, with `weights`, and `layers` if a Python file defines some. A training net loses its losses, and
      its data layers become inputs.
    - A Fluid inference model: its folder, or its program's file. `weights` is needed only if they lie elsewhere.
    - A PaddlePaddle v2 tar, with `net`: a topology file, "FILE.py:FUNCTION", or a function that returns the output
      layers. The net can also come first, with the tar as `weights`.

    `input_shape` replaces the declared shape of the first input, or, as a dict, those of several. `align_crops` is as
    for `caffe.Net`. Weights that no file gave cause a warning, unless `untrained` says that they are expected.
    """
    model = Request(*identified(path), weights, layers, net, input_shape, align_crops).opened()
    if not untrained and not model.pretrained:
        warn(untrained_warning(model))
    return model


def identified(path: PathLike) -> tuple[str, Path]:
    file = _path(path)
    script, _, function = str(file).rpartition(":")
    if not os.path.exists(file) and script.endswith(".py") and function.isidentifier():
        return "v2 function", file
    if file.suffix == ".py" and os.path.isfile(file):
        raise ArgumentError(f"{path} is Python; name the function in it that builds a v2 net, as in {path}:FUNCTION")
    return formats.identify(file)


def untrained_warning(model: OpenedModel) -> str:
    source = model._source
    if source.weights is None:
        return f"{source.path} was opened without weights, so it is untrained and its outputs mean nothing"
    names = [name for name, variable in model.named_variables().items() if variable in source.untrained]
    return f"{source.weights} lacks {listed(names)}, so those weights are untrained"


def _path(given: Any) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given) or "\0" in str(given):
        raise ArgumentError(f"got {given!r:.80}, but needs a path")
    return Path(os.path.expanduser(given))


@dataclass(frozen=True)
class Request:
    """The arguments of `open_model`, once the file's kind is known."""

    kind: str
    path: Path
    weights: PathLike | None
    layers: PathLike | None
    net: Any
    shapes: GivenShapes
    align_crops: bool = False

    def __post_init__(self) -> None:
        if self.kind not in _DESCRIPTIONS:
            raise ArgumentError(f"{self.path} holds only weights; name the net first, and give this as --weights")
        for option, kinds in _OPTIONS.items():
            if getattr(self, option) is not None and self.kind not in kinds:
                problem = f"{self.path} is {_DESCRIPTIONS[self.kind]}"
                raise ArgumentError(f"{problem}, which takes no --{option} ({option}= in Python)")

    def opened(self, loads: bool = True) -> OpenedModel:
        """Without `loads` the model stays untrained, unless it is a run."""
        if self.kind == "run":
            return _open_run(self.path, self.shapes)
        weights = self._named_weights()
        if self.kind == "v2 tar" and self.net is None:
            cure = "give its topology file, or the function that builds it, as in --net net.py:build (net= in Python)"
            raise ArgumentError(f"{self.path} holds only weights, and not the net; {cure}")
        if not loads:
            return self._translated(None, looks_beside=False)
        if weights and os.path.isfile(weights) and formats.kind_of_file(weights) == "safetensors":
            return _with_safetensors(self._translated(None, looks_beside=False), weights)
        return self._translated(weights, looks_beside=True)

    def weights_file(self, model: OpenedModel) -> Path | None:
        """The file that `opened` would load."""
        if self.kind == "fluid program" and self.weights is None:
            from demitasse.opening.fluid_programs import weight_names, weights_beside

            return weights_beside(self.path, names) if (names := weight_names(model._origin)) else None
        return model._source.weights or self._named_weights()

    def _named_weights(self) -> Path | None:
        return self.path if self.kind == "v2 tar" else None if self.weights is None else _path(self.weights)

    def _translated(self, weights: Path | None, looks_beside: bool) -> OpenedModel:
        """Each front end is imported only for a model of its own."""
        if self.kind == "prototxt":
            from demitasse.opening import caffe_nets

            with caffe_nets.reading(self.layers):
                return caffe_nets.open_net(self.path, weights, self.shapes, self.align_crops)
        if self.kind == "fluid program":
            from demitasse.opening import fluid_programs

            return fluid_programs.open_program(self.path, weights, self.shapes, looks_beside)
        from demitasse.opening import v2_nets

        return v2_nets.open_net(self.net if self.kind == "v2 tar" else self.path, weights, self.shapes)


def _with_safetensors(model: OpenedModel, path: Path) -> OpenedModel:
    """Such a file has the names of `named_variables`, as after fine-tuning or `demitasse export`."""
    variables, arrays = weights_of(model), read_tensors(path).arrays
    report = match(variables, arrays)
    report._require(path, whole=bool(report.wrong_shape))
    loaded = arrays_to_load({name: variables[name] for name in report.loaded}, arrays, path)
    for variable, array in loaded.items():
        variable.assign(array)
    model._source = replace(model._source, weights=path, untrained=model._source.untrained.difference(loaded))
    return model


def _open_run(path: Path, shapes: GivenShapes) -> OpenedModel:
    folder = RunFolder(path)
    run = folder.read()
    inputs = declared({"pictures": Spec((UNKNOWN, *run.preprocessing.shape), float32)}, shapes)
    weights = folder.weights if run.results else folder.checkpoint
    return NativeModel(Source("run", path, folder, weights), inputs, folder.trained_model(run))
