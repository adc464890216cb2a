"""The report of `demitasse inspect`, for a terminal."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from demitasse.cli.terminal import counted, printable, say

_FORMATS = {"run": "a run", "caffe": "a Caffe net", "fluid": "a Fluid model", "v2": "a PaddlePaddle v2 net"}
_WIDEST = 48  # a longer cell pushes only its own row out
_CURE = "A Python file that registers layers (@caffe.register_layer) adds types and fields: give it as --layers."


def show(report: Mapping[str, Any]) -> None:
    say(f"{report['path']}: {_FORMATS.get(report['format'], report['format'])}")
    if "arrays" in report:
        _show_arrays(report)
    elif report["unsupported"]:
        say("Not supported:")
        for line in report["unsupported"]:
            say(f"  {line}")
        if report["format"] == "caffe":
            say(_CURE)
    else:
        _show_layers(report)
        _show_fit(report)


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def _amount(count: float, units: Sequence[str]) -> str:
    power = 0
    while count >= 999.5 and power < len(units) - 1:
        count, power = count / 1000, power + 1
    return f"{count:.3g} {units[power]}".strip()


def _bytes(count: int) -> str:
    return _amount(count, ["B", "kB", "MB", "GB", "TB"])


def _flops(count: int) -> str:
    return _amount(count, ["", "k", "M", "G", "T"])


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]], left: int) -> None:
    """The first `left` columns are text, and the rest numbers."""
    cells = [list(map(printable, row)) for row in (headings, *rows)]
    widths = [min(max(map(_width, column)), _WIDEST) for column in zip(*cells, strict=True)]
    say("")
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        say("  ".join(cell + gaps[i] if i < left else gaps[i] + cell for i, cell in enumerate(row)).rstrip())
    say("")


def _show_arrays(report: Mapping[str, Any]) -> None:
    arrays = report["arrays"]
    rows = [
        [x["name"], shape_text(x["shape"]), x["type"]]
        + ["" if x[key] is None else f"{x[key]:.4g}" for key in ("least", "mean", "most")]
        for x in arrays
    ]
    _table(["name", "shape", "type", "least", "mean", "most"], rows, 3)
    size = _bytes(sum(x["bytes"] for x in arrays))
    say(f"{counted(len(arrays), 'array')}, {counted(report['parameters'], 'number')}, {size}")
    if bad := [x["name"] for x in arrays if x["not_finite"]]:
        say(f"not finite: {', '.join(bad)}")


def _show_layers(report: Mapping[str, Any]) -> None:
    for x in report["inputs"]:
        remark = " (open sizes filled in; --input-shape sets them)" * x["assumed"]
        say(f"input   {x['name']}  {shape_text(x['shape'])} {x['type']}{remark}")
    layers = report["layers"]
    rows = [
        [
            layer["name"],
            layer["kind"],
            ", ".join(map(shape_text, layer["shapes"].values())) + " *" * layer["follows_data"],
            f"{layer['parameters']:,}" * bool(layer["parameters"]),
            _flops(layer["flops"]) * bool(layer["flops"]),
            _bytes(layer["bytes"]),
        ]
        for layer in layers
    ]
    _table(["layer", "type", "output", "parameters", "FLOPs", "memory"], rows, 3)
    if any(layer["follows_data"] for layer in layers):
        say("* depends on values; this is for an input of zeros and an untrained net")
    if "error" in report:
        return
    shapes = {name: shape for layer in layers for name, shape in layer["shapes"].items()}
    for name in report["outputs"]:
        say(f"output      {name}  {shape_text(shapes[name]) if name in shapes else ''}".rstrip())
    say(f"parameters  {report['parameters']:,} in {counted(len(layers), 'layer')}, {report['trainable']:,} trainable")
    say(f"FLOPs       {_flops(report['flops'])} in convolutions and products, at two for a multiply-add")
    results = f"{_bytes(report['result_bytes'])} of outputs if every layer's were kept"
    say(f"memory      {_bytes(report['weight_bytes'])} of weights, {results}")


def _show_fit(report: Mapping[str, Any]) -> None:
    if (fit := report["weights"]) is None:
        say(f"weights     {'none given; --weights FILE compares one' if report['parameters'] else 'it needs none'}")
        return
    missing, wrong = fit.get("missing", ()), fit.get("wrong_shape", {})
    needed = len(fit["matched"]) + len(missing) + len(wrong)
    say(f"weights     {fit['path']} has {len(fit['matched'])} of the {counted(needed, 'array')} that the net needs")
    if not fit.get("named", True):
        say(f"  it has {counted(len(fit['unused']), 'array')} without names, so none can be paired")
        return
    for name, shapes in wrong.items():
        say(f"  {name} is {shape_text(shapes['file'])} in the file, but {shape_text(shapes['net'])} in the net")
    for key, words in ("missing", "not in the file"), ("unused", "only in the file"), ("not_finite", "not finite"):
        if fit.get(key):
            say(f"  {words}: {', '.join(fit[key])}")
