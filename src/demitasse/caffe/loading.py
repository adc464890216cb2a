"""Loading weights files into a net, and saying what they left out."""

import os
from collections.abc import Sequence
from typing import Any, Literal

from demitasse.caffe import transfer
from demitasse.caffe.assembly import Assembly
from demitasse.caffe.files.weights import read_weights
from demitasse.core.errors import DataError
from demitasse.core.warning import warn
from demitasse.io.matching import LoadReport


def load(
    assemblies: Sequence[Assembly],
    sources: Sequence[Any],
    format: Literal["binary", "hdf5"] | None = None,
    *,
    strict: bool = False,
    skip_wrong_shapes: bool = False,
) -> None:
    """Load the sources in turn into each net. The first net is the one that has to match."""
    names = [os.fspath(source) if isinstance(source, str | os.PathLike) else "the message" for source in sources]
    files = [read_weights(source, format) for source in sources]
    misfits = [_misfits(assemblies[0], saved) if skip_wrong_shapes else {} for saved in files]
    report = _report(assemblies, files, {name: shapes for each in misfits for name, shapes in each.items()})
    if strict and not report.is_whole:
        raise DataError(f"{', '.join(names)} does not fit the net, and nothing was loaded: {report.problems()}")
    for name, saved, skipped in zip(names, files, misfits, strict=True):
        fitting = {layer: blobs for layer, blobs in saved.items() if layer not in skipped}
        for assembly in assemblies:
            transfer.load(assembly, fitting, name, needs_some=assembly is assemblies[0])
    if sources and not report.is_whole:
        message = f"{', '.join(names)} was loaded in part: {report.problems()}. Layers are matched by name"
        warn(message)


def _misfits(assembly: Assembly, saved: transfer.Saved) -> dict[str, Any]:
    """For each layer with a parameter of another shape, that shape in the file and in the net."""
    pairs = ((use, saved.get(use.node.name, {}).get(use.index)) for use in reversed(assembly.parameters.uses))
    return {
        use.node.name: (blob.data.shape, use.blob.shape)
        for use, blob in pairs
        if blob is not None and not transfer.fits(blob.data.shape, use.blob.shape, blob.legacy)
    }


def _report(assemblies: Sequence[Assembly], files: Sequence[transfer.Saved], misfits: dict[str, Any]) -> LoadReport:
    """By layer. One whose parameters are shared with a loaded one is loaded too."""
    offered = dict.fromkeys(name for saved in files for name, blobs in saved.items() if blobs)
    uses = assemblies[0].parameters.uses
    reached = {use.learnable for use in uses if use.node.name in offered}
    own = {node.name for assembly in assemblies for node in assembly.nodes}
    return LoadReport(
        tuple(name for name in offered if name in own and name not in misfits),
        tuple(dict.fromkeys(use.node.name for use in uses if use.learnable not in reached)),
        tuple(name for name in offered if name not in own),
        misfits,
    )
