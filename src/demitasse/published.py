"""`open_model`. It stands above the folders, since a run folder is the commands' own format."""

import os
import warnings
from pathlib import Path
from typing import Any

from demitasse.core.errors import ArgumentError, DemitasseWarning
from demitasse.core.spec import UNKNOWN, Spec, float32
from demitasse.io.matching import listed
from demitasse.opening import formats
from demitasse.opening.model import OpenedModel, Source
from demitasse.opening.native import NativeModel
from demitasse.opening.shapes import GivenShapes, declared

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
    untrained: bool = False,
) -> OpenedModel:
    """Open a model as a Module in evaluation mode. The content of `path` tells its format.

    - A folder that `demitasse train` wrote.
    - A prototxt, with `weights`, and `layers` if a Python file defines some. A training net loses its losses, and
      its data layers become inputs.
    - A Fluid inference model: its folder, or its program's file. `weights` is needed only if they lie elsewhere.
    - A PaddlePaddle v2 tar, with `net`: a topology file, "FILE.py:FUNCTION", or a function that returns the output
      layers. The net can also come first, with the tar as `weights`.

    `input_shape` replaces the declared shape of the first input, or, as a dict, those of several. Weights that no file
    gave cause a warning, unless `untrained` says that they are expected.
    """
    kind, file = identified(path)
    if kind not in _DESCRIPTIONS:
        raise ArgumentError(f"{path} holds only weights; name the net first, and give this as its weights (--weights)")
    for option, value in {"weights": weights, "layers": layers, "net": net}.items():
        if value is not None and kind not in _OPTIONS[option]:
            raise ArgumentError(f"{path} is {_DESCRIPTIONS[kind]}, which takes no --{option} ({option}= in Python)")
    model = _opened(kind, file, None if weights is None else _path(weights), layers, net, input_shape)
    if not untrained and not model.pretrained:
        warnings.warn(untrained_warning(model), DemitasseWarning, stacklevel=2)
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


def _opened(kind: str, path: Path, weights: Path | None, layers: Any, net: Any, shapes: GivenShapes) -> OpenedModel:
    """Each front end is imported only for a model of its own."""
    if kind == "run":
        return _open_run(path, shapes)
    if kind == "prototxt":
        from demitasse.opening import caffe_nets

        with caffe_nets.reading(layers):
            return caffe_nets.open_net(path, weights, shapes)
    if kind == "fluid program":
        from demitasse.opening import fluid_programs

        return fluid_programs.open_program(path, weights, shapes)
    from demitasse.opening import v2_nets

    return v2_nets.open_net(net, path, shapes) if kind == "v2 tar" else v2_nets.open_net(path, weights, shapes)


def _open_run(path: Path, shapes: GivenShapes) -> OpenedModel:
    from demitasse.cli.run_folder import RunFolder

    folder = RunFolder(path)
    run = folder.read()
    inputs = declared({"pictures": Spec((UNKNOWN, *run.preprocessing.shape), float32)}, shapes)
    weights = folder.weights if run.results else folder.checkpoint
    return NativeModel(Source("run", path, folder, weights), inputs, folder.trained_model(run))
