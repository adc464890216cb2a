"""Runs consecutive function layers as one plan, between the blobs that they read and write."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from demitasse.caffe.assembly import Assembly
from demitasse.caffe.flow import Flow, Gradients, Seeds
from demitasse.caffe.passes import Pass, Pinned
from demitasse.compiler.compiled import Compiled
from demitasse.core.context import record
from demitasse.core.pins import Pins
from demitasse.core.spec import Shape
from demitasse.core.tensor import Tensor

_MOST_SHAPES = 16  # of the inputs, for which the other blobs' shapes are remembered


class Update(Protocol):
    """A solver's part of the plan."""

    def __call__(self, gradients: Gradients) -> None: ...

    def subtracted(self) -> Pinned: ...


class Run:
    def __init__(self, assembly: Assembly, layers: range, indices: Sequence[int]) -> None:
        """`indices` are the function layers, and `layers` the whole pass that they belong to."""
        self._assembly, self._blobs, self.indices = assembly, assembly.blobs, indices
        self.nodes = nodes = [assembly.nodes[index] for index in indices]
        self.flow = Flow(nodes, assembly.owners)
        self.needs_backward = any(node.needs_backward for node in nodes)
        self.latest: Pass | None = None
        self._tops = list(dict.fromkeys(index for node in nodes for index in node.tops))
        self._read = list(dict.fromkeys(index for node in nodes for index in node.bottoms))
        read_later = (index for node in assembly.nodes[indices[-1] + 1 :] for index in node.bottoms)
        losses = (index for index in self._tops if assembly.loss_weights[index])
        used = {*assembly.outputs, *read_later, *losses, *assembly.nodes[layers[-1]].tops}
        self._always_made = {assembly.owners[index] for index in used}
        self._shapes: dict[tuple[Shape, ...], list[Shape]] = {}
        self._variables: list[int] | None = None

    def forward(self) -> None:
        inputs = self._prepare([self._blobs[index]._value() for index in self.flow.inputs])
        shown, this = self._begin(inputs, {})
        try:
            with record(False):
                self.compiled = self._forward
                data = self._forward(inputs, shown)
        except BaseException:
            self._restore(inputs)
            raise
        finally:
            this.weights = self._weights.take()
        self._write_data(shown, data)

    def forward_backward(self, update: Update | None) -> None:
        """One plan. With `update` it changes the weights too, instead of adding to their diffs."""
        inputs = self._prepare([self._blobs[index]._value() for index in self.flow.inputs])
        seeds, wanted = self._seeds(), self._wanted()
        shown, this = self._begin(inputs, seeds)
        self._promise_diffs(this)
        self._weights.release()
        try:
            with record(False):
                self.compiled = self._forward_backward
                data, diffs, sums = self._forward_backward(inputs, shown, seeds, wanted, self._sums(), update)
        except BaseException:
            self._restore(inputs)
            raise
        finally:
            this.weights = self._weights.take()
        this.updates = update.subtracted() if update else {}
        self._write_data(shown, data)
        self._write_diffs(this, wanted, diffs, sums)

    def backward(self, inputs: Sequence[Tensor], state: Pinned) -> None:
        """Go back through what the layers make of these inputs, with this state and the present weights."""
        self._watch_variables()
        seeds, wanted = self._seeds(), self._wanted()
        state = {variable: state.get(variable, value) for variable, value in self._state.take().items()}
        with record(False):
            diffs, sums = self._backward(inputs, state, seeds, wanted, self._sums())
        this = Pass(self.flow, inputs, state, seeds)
        this.weights = self._weights.take()
        self._promise_diffs(this)
        self._write_diffs(this, wanted, diffs, sums)

    def is_as_forward_left_it(self) -> bool:
        """Whether no script or solver has changed a weight, or a blob that a layer reads, since the latest forward."""
        self._watch_variables()
        if self.latest is None or self.latest.updates:
            return False
        owners, written = self._assembly.owners, self.flow.writers
        pairs = [(self.latest.weights.get(variable), value) for variable, value in self._weights.take().items()]
        for index, value in zip(self.flow.inputs, self.latest.inputs, strict=True):
            if owners[index] not in written:
                pairs.append((value, self._blobs[index]._value()))
        edited = (self._blobs[index]._data.is_edited for index in self._read if owners[index] in written)
        return not any(edited) and all(
            old is new or (old is not None and np.array_equal(old, new)) for old, new in pairs
        )

    def _prepare(self, inputs: list[Tensor]) -> list[Tensor]:
        """Give the blobs their shapes."""
        key = tuple(x.shape for x in inputs)
        if (shapes := self._shapes.get(key)) is None:
            for node in self.nodes:
                self._assembly.reshape(node)
            if len(self._shapes) >= _MOST_SHAPES:
                self._shapes.clear()
            self._shapes[key] = [self._blobs[index].shape for index in self._tops]
        else:
            for index, shape in zip(self._tops, shapes, strict=True):
                if self._blobs[index]._shape != shape:
                    self._blobs[index]._resize(shape)
        self._watch_variables()
        return inputs

    def _watch_variables(self) -> None:
        """Plans and pins name Variables, which `share_with` replaces and new shapes add to."""
        layers = self.flow.layers
        marks = [id(blob._data.variable) for layer in layers for blob in layer.blobs]
        marks.append(sum(len(layer._states) for layer in layers))
        if marks != self._variables:
            self._variables = marks
            state = dict.fromkeys(variable for layer in layers for variable in layer._assigned())
            weights = (blob._data.variable for layer in layers for blob in layer.blobs)
            self._state, self._weights = Pins(state), Pins(w for w in weights if w not in state)
            self._forward = Compiled(self.flow.forward, warn=False)
            self._backward = Compiled(self.flow.backward, warn=False)
            self._forward_backward = Compiled(self.flow.forward_backward, warn=False)

    def _begin(self, inputs: Sequence[Tensor], seeds: Seeds) -> tuple[tuple[int, ...], Pass]:
        """Return the tops that the plan has to make, and the record that stands in for all others."""
        self.latest = this = Pass(self.flow, inputs, self._state.take(), seeds)
        shown = []
        for owner, (top, _) in self.flow.writers.items():
            store = self._blobs[owner]._data
            if owner in self._always_made or store.is_observed:
                shown.append(top)
            store.promise(partial(this.data, owner))
        return tuple(shown), this

    def _restore(self, inputs: Sequence[Tensor]) -> None:
        """A pass that fails leaves its inputs as they were, even those that it would overwrite."""
        for index, value in zip(self.flow.inputs, inputs, strict=True):
            if self._assembly.owners[index] in self.flow.writers:
                self._blobs[index]._data.promise(value)

    def _write_data(self, shown: Iterable[int], data: Iterable[Tensor]) -> None:
        for index, value in zip(shown, data, strict=True):
            blob = self._blobs[index]
            if blob._shape != value.shape:  # its size follows the data
                blob._resize(value.shape)
            blob._data.write(value)

    def _seeds(self) -> Seeds:
        constants = ((index, self._blobs[index]._diff.constant) for index in self.flow.ends)
        return {index: self._blobs[index]._gradient() if c is None else c for index, c in constants if c != 0}

    def _wanted(self) -> tuple[int, ...]:
        inputs = self.flow.inputs
        return tuple(index for index in self.flow.derived if index in inputs or self._blobs[index]._diff.is_observed)

    def _sums(self) -> Gradients:
        return {blob._diff: blob._gradient() for blob in self.flow.learning() if blob._diff.constant != 0}

    def _promise_diffs(self, this: Pass) -> None:
        for index in self.flow.derived:
            self._blobs[index]._diff.promise(partial(this.diff, index))

    def _write_diffs(self, this: Pass, wanted: Sequence[int], diffs: Sequence[Tensor | None], sums: Gradients) -> None:
        for index, diff in zip(wanted, diffs, strict=True):
            missing = 0.0 if index in self.flow.inputs else partial(this.diff, index)
            self._blobs[index]._diff.write(missing if diff is None else diff)
        for store, total in sums.items():
            store.write(total)
