"""`demitasse inspect`: what a model is made of, what it needs that we lack, and how its weights fit."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from demitasse.cli.inspection import text
from demitasse.cli.inspection.drawing import draw
from demitasse.cli.opening import parsed_shapes
from demitasse.cli.terminal import tell
from demitasse.core.errors import ArgumentError, DemitasseError
from demitasse.core.spec import Array, Shape
from demitasse.opening import dispatch, formats
from demitasse.opening.measuring import Row, assumed_inputs, measure, weights_of
from demitasse.opening.model import OpenedModel
from demitasse.opening.weight_files import WeightsFile, read_weights_file

Report = dict[str, Any]  # as --json prints it
VERSION = 1


def inspect(
    path: str,
    weights: str | None,
    layers: str | None,
    net: str | None,
    input_shape: list[str] | None,
    drawing: Path | None,
    as_json: bool,
) -> int:
    """Return the exit status: 1 if the model could not be used as it is."""
    kind, file = dispatch.identified(path)
    report: Report = {"version": VERSION, "path": path}
    if kind in formats.WEIGHTS and not (kind == "v2 tar" and net):
        if weights or layers or net or input_shape or drawing:
            raise ArgumentError(f"{path} holds only weights; for those options, name the net and give it as --weights")
        report |= _listing(read_weights_file(file))
    elif lacks := _unsupported(kind, file, layers):
        report |= {"format": "caffe" if kind == "prototxt" else "fluid", "unsupported": lacks}
    else:
        request = dispatch.Request(kind, file, weights, layers, net, parsed_shapes(input_shape))
        report |= _examined(request, drawing)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        text.show(report)
    if "error" in report:
        tell("error", report["error"])
    fit = report.get("weights") or {}
    return int(bool(report.get("unsupported") or "error" in report or fit.get("missing") or fit.get("wrong_shape")))


def _unsupported(kind: str, file: Path, layers: str | None) -> list[str]:
    if kind == "fluid program":
        from demitasse.opening import fluid_programs

        return fluid_programs.unsupported(file)
    if kind != "prototxt":
        return []
    from demitasse.opening import caffe_lacks, caffe_nets

    with caffe_nets.reading(layers):
        return caffe_lacks.unsupported(file)


def _listing(file: WeightsFile) -> Report:
    arrays = [
        {"name": name, "shape": x.shape, "type": x.dtype.name, "bytes": x.nbytes, **_statistics(x)}
        for name, x in file.arrays.items()
    ]
    return {"format": file.format, "arrays": arrays, "parameters": sum(x.size for x in file.arrays.values())}


def _statistics(x: Array) -> Report:
    finite = x if (is_finite := np.isfinite(x)).all() else x[is_finite]
    summary = (finite.min(), finite.mean(dtype=np.float64), finite.max()) if finite.size else (None,) * 3
    named = zip(("least", "mean", "most"), summary, strict=True)
    return {name: None if value is None else float(value) for name, value in named} | {
        "not_finite": x.size - finite.size
    }


def _examined(request: dispatch.Request, drawing: Path | None) -> Report:
    """The weights are compared and not loaded, so that a file that does not fit can still be looked into."""
    model = request.opened(loads=False)
    inputs, variables = assumed_inputs(model), weights_of(model)
    rows: list[Row] = []
    report: Report = {"format": model.format}
    try:
        measure(model, rows)
    except DemitasseError as error:
        report["error"] = str(error)
    report |= {
        "inputs": [
            {"name": name, "shape": spec.shape, "type": spec.dtype.name, "assumed": spec != model.inputs[name]}
            for name, spec in inputs.items()
        ],
        "outputs": model.outputs,
        "layers": list(map(asdict, rows)),
        "parameters": sum(x.size for x in variables.values()),
        "trainable": sum(x.size for x in model.parameters()),
        "flops": sum(row.flops for row in rows),
        "weight_bytes": sum(x.size * x.dtype.itemsize for x in variables.values()),
        "result_bytes": sum(row.bytes for row in rows),
        "unsupported": [],
        "weights": _fit(model, request.weights_file(model)),
    }
    if drawing:
        draw(inputs, rows, drawing.expanduser())
    return report


def _fit(model: OpenedModel, path: Path | None) -> Report | None:
    if path is None:
        return None
    variables = weights_of(model)
    if model.format == "run":  # opening it has loaded them
        return {"path": str(path), "matched": list(variables)}
    names = list(variables)
    if model.format == "fluid":
        from demitasse.opening.fluid_programs import weight_names

        names = weight_names(model._origin)
    file = read_weights_file(path, names)
    shapes = {name: (file.arrays[name].shape, x.shape) for name, x in variables.items() if name in file.arrays}
    wrong = {name: pair for name, pair in shapes.items() if not _fits(file.format, *pair)}
    # Layers that share a parameter each save it, and a random stream is no weight.
    known = {*dict(model._members()), *(f"{layer}.random" for layer in model.layers)}
    return {
        "path": str(path),
        "named": file.named,
        "matched": [name for name in shapes if name not in wrong],
        "missing": [name for name, x in variables.items() if name not in shapes and x in model._source.untrained],
        "wrong_shape": {name: {"file": saved, "net": own} for name, (saved, own) in wrong.items()},
        "unused": [name for name in file.arrays if name not in known],
        "not_finite": [name for name, x in file.arrays.items() if not np.isfinite(x).all()],
    }


def _fits(format: str, saved: Shape, own: Shape) -> bool:
    if "Caffe" in format:  # old files give every blob four axes
        return saved in (own, (1,) * (4 - len(own)) + own)
    if "v2" in format:  # a tar does not tell a filter's axes
        return saved == own or (math.prod(saved) == math.prod(own) and (1 in saved or len(own) != 2))
    return saved == own
