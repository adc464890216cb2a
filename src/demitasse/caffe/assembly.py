"""Makes a net's layers and blobs, and works out which of them a backward pass needs."""

from typing import Any

import numpy as np

from demitasse.caffe import crops, fork_habits, log
from demitasse.caffe.blob import Activation, Blob, Weight
from demitasse.caffe.errors import unknown_types
from demitasse.caffe.files.extensions import place_of
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.node import Node, blaming
from demitasse.caffe.parameters import Parameters
from demitasse.caffe.registry import TYPES, Counts
from demitasse.caffe.wiring import is_included, label_of, mistake_in, with_splits
from demitasse.core.changes import note_change
from demitasse.core.spec import float32

_AUTOMATIC = "(automatic)"  # the name of a loss's top that the net leaves out


class Assembly:
    """The parts of a net, by index."""

    def __init__(self, message: Any, align_crops: bool = False) -> None:
        self.name: str = message.name
        self.phase: int = message.state.phase
        self.nodes: list[Node] = []
        self.blobs: list[Activation] = []
        self.blob_names: list[str] = []
        self.owners: list[int] = []  # for each blob, the first one with the same data
        self.loss_weights: list[float] = []
        self.inputs: list[int] = []
        self.parameters = Parameters()
        self.memory_used = 0
        self._indices: dict[str, int] = {}
        self._learnable_below: set[int] = set()

        layers = [layer for layer in message.layer if is_included(layer, message.state)]
        if unknown := [(layer.type, layer.name, place_of(layer)) for layer in layers if layer.type not in TYPES]:
            raise unknown_types(unknown, TYPES)
        left_out = [layer for layer in message.layer if not is_included(layer, message.state)]
        unread: set[str] = set()
        layers = list(with_splits(layers, left_out))
        crops.align_crops(layers, everywhere=align_crops)
        for layer in layers:
            self._add(layer)
            unread.difference_update(layer.bottom)
            unread.update(layer.top)
        self.outputs = [self._indices[name] for name in sorted(unread)]
        self._skip_needless_backward()
        if message.force_backward:
            self._force_backward()
        self._report()

    def reshape(self, node: Node) -> None:
        bottoms, tops = self.bottoms(node), self.tops(node)
        before = [blob.shape for blob in bottoms]
        with blaming(node.label):
            node.layer.reshape(bottoms, tops)
        if isinstance(node.layer, FunctionLayer):
            for blob, shape in zip(bottoms, before, strict=True):
                if blob.shape != shape:
                    problem = f"it makes the shape {blob.shape} from {shape}, so it cannot work in place"
                    blob.reshape(*shape)
                    raise mistake_in(node.message, f"{problem}: give its top a name of its own")

    def add_statistics(self, node: Node, count: int) -> None:
        """Give a layer further blobs like its last, for a layer that goes by their number."""
        first = len(node.layer.blobs)
        node.layer.blobs.extend(Weight(np.zeros(node.layer.blobs[-1].shape, float32)) for _ in range(count))
        self.reshape(node)
        note_change()
        self.parameters.add_statistics(node, first)

    def bottoms(self, node: Node) -> list[Activation]:
        return [self.blobs[index] for index in node.bottoms]

    def tops(self, node: Node) -> list[Activation]:
        return [self.blobs[index] for index in node.tops]

    def _add(self, message: Any) -> None:
        kind, label = TYPES[message.type], label_of(message)
        if not message.HasField("phase"):
            message.phase = self.phase
        bottoms = [self._indices[name] for name in message.bottom]
        tops = [self._top(message, position) for position in range(len(message.top))]
        if kind.loss and not tops:
            tops.append(self._new_blob(_AUTOMATIC))
        _check_count(message, "bottom", len(bottoms), kind.bottoms)
        _check_count(message, "top", len(tops), kind.tops)
        for name, found, count in ("loss_weight", "top", len(tops)), ("propagate_down", "bottom", len(bottoms)):
            if (given := len(getattr(message, name))) not in (0, count):
                raise mistake_in(message, f"it has `{name}` {given} times, but needs it once for each {found}, {count}")
        weights = list(message.loss_weight) or [float(kind.loss and not position) for position in range(len(tops))]
        with blaming(label):
            fork_habits.settle(message)
            node = Node(message, label, kind, kind.make(message, len(tops)), bottoms, tops, weights)
            node.layer.setup(self.bottoms(node), self.tops(node))
        self.reshape(node)
        self.nodes.append(node)
        self._connect_tops(node)
        self.parameters.add(node)
        self._note_what_learns(node)

    def _top(self, message: Any, position: int) -> int:
        name = message.top[position]
        if message.bottom[position : position + 1] == [name]:
            return self._indices[name]
        if name in self._indices:
            writer = next((node.label for node in self.nodes if self._indices[name] in node.tops), "itself")
            cure = "a layer works in place only on the bottom at the same position, and only as its one reader"
            raise mistake_in(message, f"its top {name!r} is already a top of layer {writer}; {cure}")
        self._indices[name] = self._new_blob(name)
        return self._indices[name]

    def _new_blob(self, name: str) -> int:
        index = len(self.blobs)
        self.blobs.append(Blob())
        self.blob_names.append(name)
        self.owners.append(index)
        self.loss_weights.append(0.0)
        return index

    def _connect_tops(self, node: Node) -> None:
        log.info(f"Setting up {node.name}")
        for index, weight in zip(node.tops, node.loss_weights, strict=True):
            blob = self.blobs[index]
            log.info(f"Top shape: {''.join(f'{size} ' for size in blob.shape)}({blob.count})")
            self.memory_used += 4 * blob.count
            self.loss_weights[index] = weight
            if weight:
                log.info(f"    with loss weight {weight:g}")
                blob._diff.initial = weight
                blob._diff.write(weight)
            if node.kind.shares_data:
                blob._data, self.owners[index] = self.blobs[node.bottoms[0]]._data, self.owners[node.bottoms[0]]
        if node.message.type == "Input":
            self.inputs += node.tops

    def _note_what_learns(self, node: Node) -> None:
        """A layer needs backward only if something learnable lies at or below it ..."""
        specs = node.message.param
        frozen = {index for index, spec in enumerate(specs) if spec.lr_mult == 0}
        below = [index in self._learnable_below for index in node.bottoms]
        node.propagate_down = list(node.message.propagate_down) or below
        node.needs_backward = any(below) or len(frozen) < len(node.layer.blobs)
        if node.needs_backward:
            self._learnable_below.update(node.tops)
        if isinstance(node.layer, FunctionLayer):
            node.layer._frozen = frozen

    def _skip_needless_backward(self) -> None:
        """... and a loss above it, whose gradient no `propagate_down` stops."""
        under_loss: set[int] = set()
        stopped: set[int] = set()
        for node in reversed(self.nodes):
            serves_loss = any(node.loss_weights) or not under_loss.isdisjoint(node.tops)
            if serves_loss:
                under_loss.update(node.bottoms)
            if not serves_loss or (node.needs_backward and stopped.issuperset(node.tops)):
                node.needs_backward, node.propagate_down = False, [False] * len(node.bottoms)
            stopped.update(index for index, wanted in zip(node.bottoms, node.propagate_down, strict=True) if not wanted)

    def _force_backward(self) -> None:
        for node in self.nodes:
            node.needs_backward = True
            node.propagate_down = [
                wanted or position not in node.kind.labels for position, wanted in enumerate(node.propagate_down)
            ]
            if isinstance(node.layer, FunctionLayer):
                node.layer._frozen = set()

    def _report(self) -> None:
        log.info(f"Memory required for data: {self.memory_used}")
        for node in reversed(self.nodes):
            log.info(f"{node.name} {'needs' if node.needs_backward else 'does not need'} backward computation.")
        for index in self.outputs:
            log.info(f"This network produces output {self.blob_names[index]}")
        log.info("Network initialization done.")


def _check_count(message: Any, what: str, count: int, allowed: Counts) -> None:
    least, most = allowed
    if count < least or (most is not None and count > most):
        needed = f"at least {least}" if most is None else least if least == most else f"{least} to {most}"
        raise mistake_in(message, f"it has {count} {what}{'' if count == 1 else 's'}, but needs {needed}")
