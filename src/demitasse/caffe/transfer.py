"""Weights into and out of a net. They go by layer name, and a load changes everything or nothing."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from demitasse.caffe import fork_habits, log
from demitasse.caffe.assembly import Assembly
from demitasse.caffe.blob import Weight
from demitasse.caffe.files.blobs import SavedBlob, fill
from demitasse.caffe.files.extensions import converted, extended
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.store import adopted
from demitasse.core.errors import DataError, ShapeError
from demitasse.core.spec import Array, Shape
from demitasse.core.warning import warn
from demitasse.io.matching import LoadReport, arrays_to_save

Saved = Mapping[str, Mapping[int, SavedBlob]]


def fits(saved: Shape, own: Shape, legacy: bool) -> bool:
    """Old files give every blob four axes, by putting 1s in front."""
    return saved == own or (legacy and saved == (1,) * (4 - len(own)) + own)


def _matched(
    assembly: Assembly, offered: Mapping[str, Mapping[int, tuple[Shape, bool]]], source: str, needs_some: bool
) -> list[tuple[Weight, str, int]]:
    """Return each blob that the source has, with its layer's name and its index. Raise if any does not fit."""
    own = {node.name for node in assembly.nodes}
    for name in offered:
        if name not in own:
            log.info(f"Ignoring source layer {name}")
    uses = [use for use in assembly.parameters.uses if use.node.name in offered]
    found = [use for use in uses if use.index in offered[use.node.name]]
    growing = [node for node in assembly.nodes if fork_habits.lacks_statistics(node, len(offered.get(node.name, ())))]
    counts = {node.name: len(node.layer.blobs) for node in assembly.nodes}
    counts |= {node.name: 4 for node in growing if len({shape for shape, _ in offered[node.name].values()}) == 1}
    miscounted = {use.node.name for use in uses if use not in found and use.owner < 0}  # a sharer may be left out
    miscounted |= {name for name, blobs in offered.items() if name in own and max(blobs, default=-1) >= counts[name]}
    wrong = {
        f"parameter {use.index} of layer {use.node.label}": (shape, use.blob.shape)
        for use in found
        for shape, legacy in [offered[use.node.name][use.index]]
        if not fits(shape, use.blob.shape, legacy)
    }
    problems = [
        f"layer {node.label} has {len(offered[node.name])} parameters in the file, but {counts[node.name]} in the model"
        + fork_habits.advice(node, len(offered[node.name]))
        for node in assembly.nodes
        if node.name in miscounted
    ]
    if wrong or problems:
        listed = "; ".join(filter(None, [*problems, LoadReport((), (), (), wrong).problems()]))
        cure = "To learn a layer anew instead, give it another name"
        raise ShapeError(f"{source} does not fit the net, and nothing was loaded: {listed}. {cure}")
    if needs_some and assembly.parameters.uses and not found:
        missing = tuple(dict.fromkeys(use.node.name for use in assembly.parameters.uses))
        report = LoadReport((), missing, tuple(name for name, blobs in offered.items() if blobs), {})
        raise DataError(f"{source} has no layer of the net, so nothing was loaded: {report.problems()}")
    for node in growing:
        assembly.add_statistics(node, 2)
        found += assembly.parameters.uses[-2:]
    return [(use.blob, use.node.name, use.index) for use in found]


def load(assembly: Assembly, saved: Saved, source: str, needs_some: bool = True) -> None:
    named = [node for node in assembly.nodes if node.name in saved]
    saved = {**saved, **{node.name: fork_habits.in_our_order(node, saved[node.name]) for node in named}}
    offered = {name: {i: (blob.data.shape, blob.legacy) for i, blob in blobs.items()} for name, blobs in saved.items()}
    matched = _matched(assembly, offered, source, needs_some)
    # A diverged snapshot is still worth looking into.
    if bad := [name for _, name, index in matched if not np.isfinite(saved[name][index].data).all()]:
        warn(f"{source} has weights that are not finite, first in layer {bad[0]}")
    for blob, name, index in matched:
        blob._data.write(adopted(saved[name][index].data))
        if (diff := saved[name][index].diff) is not None:
            blob._diff.write(adopted(diff))


def share(assembly: Assembly, other: Assembly) -> None:
    """Make the net's parameters the other's data. Diffs stay apart."""
    layers = {node.name: node.layer.blobs for node in other.nodes}
    offered = {name: {i: (blob.shape, False) for i, blob in enumerate(blobs)} for name, blobs in layers.items()}
    for blob, name, index in _matched(assembly, offered, "the other net", needs_some=False):
        blob._share_data(layers[name][index])


def as_message(assembly: Assembly, write_diff: bool, with_declared_fields: bool = False) -> Any:
    """The fields that users' layers declare have their numbers only in this process, so no file gets them."""
    message = caffe_pb2.NetParameter(name=assembly.name)
    for node in assembly.nodes:
        layer = message.layer.add()
        layer.CopyFrom(node.message)
        layer.DiscardUnknownFields()
        if with_declared_fields and node.kind.block:
            declared = converted(node.message, extended("LayerParameter"))
            declared.DiscardUnknownFields()
            layer.ParseFromString(declared.SerializePartialToString())
        for blob in node.layer.blobs:
            fill(layer.blobs.add(), np.asarray(blob._value()), _diff(blob) if write_diff else None)
    return message


def as_tables(assembly: Assembly, write_diff: bool) -> tuple[dict[str, dict[int, Array]], Any]:
    """The data, with a shared parameter under its owner only, and the diffs or None."""
    data: dict[str, dict[int, Array]] = {node.name: {} for node in assembly.nodes}
    for use in assembly.parameters.uses:
        if use.owner < 0:
            data[use.node.name][use.index] = np.asarray(use.blob._value())
    if not write_diff:
        return data, None
    return data, {node.name: dict(enumerate(map(_diff, node.layer.blobs))) for node in assembly.nodes}


def require_finite(assembly: Assembly, path: Any) -> None:
    uses = assembly.parameters.uses
    arrays_to_save({f"parameter {u.index} of layer {u.node.label}": u.blob._data.variable for u in uses}, path)


def _diff(blob: Weight) -> Array:
    return np.asarray(blob._gradient())
