"""The log lines of `debug_info`: the mean magnitude of each blob that a pass or an update touches."""

import math
from collections.abc import Iterable

from demitasse.caffe import log
from demitasse.caffe.assembly import Assembly
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.node import Node
from demitasse.core.tensor import Tensor


def _magnitude(x: Tensor) -> str:
    return f"{float(abs(x).sum()) / max(x.size, 1):g}"


def _norms(tensors: Iterable[Tensor]) -> tuple[float, float]:
    sums = [(float(abs(x).sum()), float((x * x).sum())) for x in tensors]
    return sum(first for first, _ in sums), math.sqrt(sum(second for _, second in sums))


def after_forward(assembly: Assembly, node: Node) -> None:
    start = f"    [Forward] Layer {node.name},"
    for index in node.tops:
        log.info(f"{start} top blob {assembly.blob_names[index]} data: {_magnitude(assembly.blobs[index]._value())}")
    for use in assembly.parameters.uses:
        if use.node is node:
            log.info(f"{start} param blob {use.name or use.index} data: {_magnitude(use.blob._value())}")


def after_backward(assembly: Assembly, node: Node) -> None:
    start, layer = f"    [Backward] Layer {node.name},", node.layer
    for index, wanted in zip(node.bottoms, node.propagate_down, strict=True):
        if wanted:
            name, blob = assembly.blob_names[index], assembly.blobs[index]
            log.info(f"{start} bottom blob {name} diff: {_magnitude(blob._gradient())}")
    for index, weight in enumerate(layer.blobs):
        if not (isinstance(layer, FunctionLayer) and index in layer._frozen):
            log.info(f"{start} param blob {index} diff: {_magnitude(weight._gradient())}")


def after_whole_backward(assembly: Assembly) -> None:
    blobs = [learnable.blob for learnable in assembly.parameters.learnables]
    data, diff = _norms(blob._value() for blob in blobs), _norms(blob._gradient() for blob in blobs)
    log.error(
        "    [Backward] All net params (data, diff): "
        f"L1 norm = ({data[0]:g}, {diff[0]:g}); L2 norm = ({data[1]:g}, {diff[1]:g})"
    )


def after_update(assembly: Assembly) -> None:
    uses = assembly.parameters.uses
    for use in uses:
        start, diff = f"    [Update] Layer {use.node.name},", _magnitude(use.blob._gradient())
        if use.owner < 0:
            log.info(f"{start} param {use.name or use.index} data: {_magnitude(use.blob._value())}; diff: {diff}")
        else:
            owned = f"owned by layer {uses[use.owner].node.name}, param {use.name}"
            log.info(f"{start} param blob {use.name} ({owned}) diff: {diff}")
