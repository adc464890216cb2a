"""A prototxt as steps."""

import copy
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from demitasse import ops
from demitasse.caffe import log, transfer
from demitasse.caffe.assembly import Assembly
from demitasse.caffe.files.definitions import read_net
from demitasse.caffe.files.weights import read_weights
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.node import Node, blaming
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import TYPES
from demitasse.caffe.tools import user_modules
from demitasse.core.errors import DataError
from demitasse.core.spec import Spec, float32
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.opening.caffe_inputs import deployed
from demitasse.opening.caffe_python import BlobLayer
from demitasse.opening.model import OpenedModel, Source
from demitasse.opening.shapes import GivenShapes
from demitasse.opening.steps import Step, SteppedModel, unique
from demitasse.opening.user_code import blamed_on_user


@contextmanager
def reading(layers: str | os.PathLike[str] | None) -> Iterator[None]:
    """Within the block the user's layers are known, and Caffe's log shows only warnings."""
    with log.of_a_command(), blamed_on_user():
        log.init_log(1)
        with user_modules.loaded(os.fspath(layers or "")):
            yield


def open_net(path: Path, weights: Path | None, shapes: GivenShapes, align_crops: bool) -> OpenedModel:
    net = read_net(path, TYPES)
    message, outputs = deployed(net, shapes)
    if not outputs:
        raise DataError(f"{path} has no layer that computes anything")
    assembly = Assembly(message, align_crops)
    filled = {layer.name for layer in net.layer if layer.blobs}
    if weights is not None:
        saved = read_weights(weights)
        transfer.load(assembly, saved, str(weights))
        filled |= {name for name, blobs in saved.items() if blobs}
    # A layer that fills itself without chance, such as a bilinear Deconvolution, needs no file.
    uses = assembly.parameters.uses
    settled = {use.learnable for use in uses if use.node.name in filled}
    untrained = [use.blob._data.variable for use in uses if use.learnable not in settled and not _is_constant(use.node)]
    inputs = {assembly.blob_names[index]: Spec(assembly.blobs[index].shape, float32) for index in assembly.inputs}
    source = Source("caffe", path, net, weights, frozenset(untrained))
    return SteppedModel(source, inputs, _steps(assembly), outputs)


def _is_constant(node: Node) -> bool:
    message = node.message
    return bool(message.type == "Deconvolution" and message.convolution_param.weight_filler.type == "bilinear")


@dataclass(frozen=True, eq=False)
class _Function:
    """A layer's function. Values beyond its bottoms share the memory of its first top, and so change with it."""

    node: Node

    def __call__(self, values: Sequence[Tensor], training: bool) -> list[Tensor]:
        node, count = self.node, len(self.node.bottoms)
        passes = list(node.message.propagate_down) or [True] * count
        bottoms = [x if go else ops.stop_gradient(x) for x, go in zip(values, passes, strict=False)]
        assert isinstance(node.layer, FunctionLayer)
        layer = copy.copy(node.layer)  # a model and its cuts may be in different modes, and in different threads
        layer.training, layer.phase = training, caffe_pb2.TRAIN if training else caffe_pb2.TEST
        with blaming(node.label):
            tops = layer._compute(bottoms)
        node.layer._random = layer._random
        return [*tops, *(tops[0].reshape(x.shape) for x in values[count:])]


def _steps(assembly: Assembly) -> list[Step]:
    names, steps = list(assembly.blob_names), []
    taken: set[str] = set()
    for learnable in assembly.parameters.learnables:
        learnable.blob._data.variable.trainable = learnable.rate_factor != 0
    for place, node in enumerate(assembly.nodes):
        if _is_added_split(node):
            for index in node.tops:
                names[index] = names[node.bottoms[0]]
        elif node.message.type != "Input":
            name = unique(node.name or node.message.top[0], taken)
            reads, writes = (tuple(names[index] for index in blobs) for blobs in (node.bottoms, node.tops))
            variables: dict[str, Variable] = {f"{name}.{i}": b._data.variable for i, b in enumerate(node.layer.blobs)}
            aliases: tuple[str, ...] = ()
            if isinstance(node.layer, FunctionLayer):
                node.layer._frozen = set()  # `trainable` decides
                if node.message.type == "Dropout":
                    variables[f"{name}.random"] = node.layer.random
                aliases = _aliases(assembly, place, names)
                compute: Any = _Function(node)
            else:
                compute = BlobLayer(node, [blob.shape for blob in assembly.tops(node)])
            steps.append(Step(name, node.message.type, reads + aliases, writes + aliases, compute, variables, writes))
    return steps


def _is_added_split(node: Node) -> bool:
    tops = list(node.message.top)
    return (
        node.message.type == "Split" and tops == [f"{node.name}_{k}" for k in range(len(tops))] and "_split" in tops[0]
    )


def _aliases(assembly: Assembly, place: int, names: Sequence[str]) -> tuple[str, ...]:
    """Work in place on a Reshape's top changes its bottom too, and a later layer may read that."""
    node, owners = assembly.nodes[place], assembly.owners
    if not node.tops or node.tops[:1] != node.bottoms[:1]:
        return ()
    top = node.tops[0]
    sharing = {index for index, owner in enumerate(owners) if owner == owners[top]} - {top}
    if not sharing:
        return ()
    made = {index for earlier in assembly.nodes[:place] for index in earlier.tops}
    read = {index for later in assembly.nodes[place + 1 :] for index in later.bottoms}
    return tuple(sorted({names[index] for index in sharing & made & read} - {names[top]}))
