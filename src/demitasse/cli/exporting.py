"""`demitasse export`: a model as ONNX, or its weights as safetensors."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from demitasse.cli.terminal import counted, say, tell
from demitasse.core.errors import ArgumentError, DataError, WriteError
from demitasse.exporting import ExportError, export_onnx
from demitasse.exporting.refusals import Inexpressible
from demitasse.io.tensor_files import write_tensors
from demitasse.nn.weights import save_weights, weights_of
from demitasse.opening.dispatch import identified
from demitasse.opening.model import OpenedModel
from demitasse.opening.weight_files import read_weights_file

_WEIGHTS = "caffemodel", "hdf5", "safetensors", "v2 tar", "pickle", "fluid weights"


def wants_onnx(out: Path, has_onnx_options: bool) -> bool:
    """Judge the output's name before a large model is read."""
    suffix = out.suffix.lower()
    if suffix not in (".onnx", ".safetensors"):
        raise ArgumentError(f"-o is {out}, but needs to end in .onnx, or in .safetensors for the weights alone")
    if os.path.isdir(out) or not os.path.isdir(out.parent):
        raise WriteError(f"cannot write {out}: {'it is a folder' if os.path.isdir(out) else 'its folder is not there'}")
    if suffix != ".onnx" and has_onnx_options:
        raise ArgumentError(f"--free-batch and --cut-unsupported are for ONNX, but {out} would hold only weights")
    return suffix == ".onnx"


def write_onnx(model: OpenedModel, out: Path, free_batch: bool, cut_unsupported: bool) -> None:
    _keep_sources(out, model._source.path, model._source.weights)
    try:
        export = export_onnx(model, None, out, free_batch=free_batch, cut_unsupported=cut_unsupported)
    except Inexpressible as error:
        cure = "Nothing comes before that" if cut_unsupported else "--cut-unsupported ends the net before that"
        raise ExportError(f"{error}\n  {cure}.") from None
    if export.cut:
        tell("note", f"the export ends before {', '.join(export.cut)}, which ONNX cannot express")
    say(f"Wrote {out} ({_size(out)})")
    _list("input", export.inputs)
    _list("output", export.outputs)
    say(f"ONNX Runtime agrees on random inputs, {f'to {export.difference:.0e}' if export.difference else 'exactly'}.")


def write_weights(model: OpenedModel, out: Path) -> None:
    _keep_sources(out, model._source.path, model._source.weights)
    save_weights(model, out)
    say(f"Wrote {out} ({_size(out)}), with {counted(len(weights_of(model)), 'tensor')}")


def converted_alone(source: str, out: Path) -> bool:
    """Convert a file that holds only weights. Return False if `source` describes a net."""
    kind, path = identified(source)
    if kind not in _WEIGHTS:
        return False
    _keep_sources(out, path)
    file = read_weights_file(path)
    if not file.named:
        raise ArgumentError(f"{source} does not name its weights; name the model first, and give this as --weights")
    if not file.arrays:
        raise DataError(f"{source} holds no weights")
    write_tensors(out, "weights", file.arrays)
    say(f"Wrote {out} ({_size(out)}), with {counted(len(file.arrays), 'tensor')}")
    return True


def _keep_sources(out: Path, *sources: Path | None) -> None:
    for source in sources:
        if source and source.exists() and out.exists() and out.samefile(source):
            raise ArgumentError(f"-o is {out}, which the model is read from; choose another name")


def _list(kind: str, shapes: Mapping[str, tuple[Any, ...]]) -> None:
    for name, shape in shapes.items():
        say(f"  {kind:<6}  {name}  ({', '.join('?' if size is None else str(size) for size in shape)})")


def _size(path: Path) -> str:
    size = path.stat().st_size
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
