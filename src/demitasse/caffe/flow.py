"""Consecutive function layers as one function of tensors. It knows blobs by index, and touches none."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from demitasse import ops
from demitasse.caffe.blob import BlobVec, Weight
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.node import Node, blaming
from demitasse.caffe.store import Store
from demitasse.core.context import changed, context, record
from demitasse.core.op import Identity
from demitasse.core.pins import standing_in
from demitasse.core.tape import pull_back
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.ops.norm import can_be_rescaled

Seeds = Mapping[int, Tensor | float]  # the diffs that a backward pass starts from; a number stands for every element
Gradients = dict[Store, Tensor]  # for each parameter's diff


class Values:
    """The blobs' values as the layers are applied. An in-place layer binds its blob to a new tensor."""

    def __init__(self, flow: "Flow", inputs: Sequence[Tensor], fused: bool = True) -> None:
        self._flow, self._fused = flow, fused
        # An input may be another stretch's BatchNorm top, which a Scale must not reach behind.
        self.latest = dict(zip(flow.inputs, map(Identity(), inputs) if context.recording else inputs, strict=True))
        self.first = dict(self.latest)  # a blob's diff is the gradient for its first value
        self.bottoms: dict[Node, list[Tensor]] = {}

    def advance(self, count: int | None = None) -> "Values":
        """Apply the layers, up to `count` of them in all."""
        steps = list(zip(self._flow.nodes, self._flow.layers, strict=True))
        for node, layer in steps[len(self.bottoms) : count]:
            bottoms = seen = [self.latest[index] for index in node.bottoms]
            if context.recording:
                seen = [x if go else ops.stop_gradient(x) for x, go in zip(bottoms, node.passes_back(), strict=True)]
            with blaming(node.label), record(context.recording and node.needs_backward):
                tops = layer._compute(seen)
            self.bottoms[node] = bottoms
            for index, top in zip(node.tops, tops, strict=True):
                if index in self.latest:
                    for alias in self._flow.aliases(index, self.latest):
                        self.latest[alias] = self._apart(top.reshape(self.latest[alias].shape))
                self.latest[index] = top = self._apart(top)
                self.first.setdefault(index, top)
        return self

    def _apart(self, x: Tensor) -> Tensor:
        """Each blob has a gradient of its own, even where a layer returns what it got."""
        return Identity()(x) if context.recording and not (self._fused and can_be_rescaled(x)) else x


class Flow:
    def __init__(self, nodes: Sequence[Node], owners: Sequence[int]) -> None:
        self.nodes, self._owners = nodes, owners
        self.layers = [cast(FunctionLayer, node.layer) for node in nodes]
        self.inputs: list[int] = []
        self.writers: dict[int, tuple[int, int]] = {}  # for each memory's owner: the last top on it, and after whom
        self.ends: list[int] = []  # the blobs whose diffs a backward pass reads ...
        self.derived: list[int] = []  # ... and writes
        known: set[int] = set()
        ends: dict[int, None] = {}
        for count, node in enumerate(nodes, 1):
            for index, passes in zip(node.bottoms, node.passes_back(), strict=True):
                if index not in known:
                    self.inputs.append(index)
                if passes:
                    self.derived.append(index)
                    ends.pop(index, None)
            known.update(node.bottoms, node.tops)
            ends.update(dict.fromkeys(node.tops if node.needs_backward else ()))
            self.writers.update({} if node.kind.shares_data else {owners[top]: (top, count) for top in node.tops})
        self.ends, self.derived = list(ends), list(dict.fromkeys(self.derived))
        self._shared = {owner for index, owner in enumerate(owners) if index != owner}

    def as_now(self) -> "Flow":
        """A copy that keeps to the layers' present Variables, whatever a script shares or resizes later."""
        flow = copy.copy(self)
        flow.layers = list(map(copy.copy, self.layers))
        for layer in flow.layers:
            layer.blobs = BlobVec(map(copy.copy, layer.blobs))
            for blob in layer.blobs:
                blob._data = copy.copy(blob._data)
        return flow

    def aliases(self, index: int, among: Mapping[int, Any]) -> list[int]:
        """The other blobs with the same data."""
        owner = self._owners[index]
        return [other for other in among if other != index and self._owners[other] == owner] * (owner in self._shared)

    def learning(self) -> list[Weight]:
        """The parameters that get a gradient."""
        return [
            blob
            for node, layer in zip(self.nodes, self.layers, strict=True)
            for index, blob in enumerate(layer.blobs)
            if node.needs_backward and index not in layer._frozen and index not in layer._statistics
        ]

    def variable_ids(self) -> list[int]:
        """These change when a layer gets other parameters, or more state."""
        ids = [id(blob._data.variable) for layer in self.layers for blob in layer.blobs]
        return [*ids, sum(len(layer._states) for layer in self.layers)]

    def forward(self, shown: Sequence[int], *inputs: Tensor) -> list[Tensor]:
        values = Values(self, inputs).advance()
        return [values.latest[index] for index in shown]

    def backward(
        self, inputs: Sequence[Tensor], state: Mapping[Variable, Tensor], seeds: Seeds, wanted: Sequence[int], sums: Any
    ) -> tuple[list[Tensor | None], Gradients]:
        """Go forward again from `state`, assigning nothing, and then back."""
        with standing_in(state):
            return self.forward_backward(inputs, (), seeds, wanted, sums)[1:3]

    def forward_backward(
        self,
        inputs: Sequence[Tensor],
        shown: Sequence[int],
        seeds: Seeds,
        wanted: Sequence[int],
        sums: Gradients,
        update: Callable[[Gradients], None] | None = None,
    ) -> tuple[list[Tensor], list[Tensor | None], Gradients]:
        """Return the shown data, the wanted diffs, and the parameters' gradients added to `sums`.

        With `update`, that gets the gradients instead. A diff is None if the fused gradient does not pass its blob.
        """
        with record():
            values = Values(self, inputs).advance()
        for node in self.nodes if update else ():
            for index, weight in zip(node.tops, node.loss_weights, strict=True):
                if weight:
                    with changed(layer=node.label):
                        ops.check_finite(values.latest[index], "the loss")
        blobs = {(blob._diff, blob._data.variable): blob for blob in self.learning()}
        found = differentiate(values, seeds, [*(values.first[index] for index in wanted), *(w for _, w in blobs)])
        totals: Gradients = {}
        for (diff, _), gradient in zip(blobs, found[len(wanted) :], strict=True):
            if gradient is not None:
                earlier = totals.get(diff, sums.get(diff))
                totals[diff] = gradient if earlier is None else earlier.reshape(gradient.shape) + gradient
        if update:
            update(totals)
        return [values.latest[index] for index in shown], found[: len(wanted)], {} if update else totals


def differentiate(values: Values, seeds: Seeds, wrt: Sequence[Tensor | Variable]) -> list[Tensor | None]:
    ends = [values.latest[index] for index in seeds]
    filled = [
        ops.full(end.shape, seed) if isinstance(seed, float) else seed
        for end, seed in zip(ends, seeds.values(), strict=True)
    ]
    return pull_back(ends, filled, wrt)
