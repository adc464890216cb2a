"""Runs consecutive function layers as one plan, between the blobs that they read and write."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from operator import attrgetter
from typing import Protocol

import numpy as np

from demitasse.caffe.assembly import Assembly
from demitasse.caffe.blob import RESHAPES, Blob
from demitasse.caffe.flow import Flow, Gradients, Seeds
from demitasse.caffe.passes import Latest, Pass
from demitasse.caffe.promises import Promises
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.store import Store
from demitasse.compiler.compiled import Compiled, Training
from demitasse.core.changes import STRUCTURE, Watch
from demitasse.core.context import context, record
from demitasse.core.pins import Pinned, Pins
from demitasse.core.spec import Shape
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable

_MOST_SHAPES = 16  # of the inputs, for which the other blobs' shapes are remembered
_MOST_VIEWS = 4  # sets of observed blobs, whose forward plans are kept
_AS_IT_IS = nullcontext()
_shape_of = attrgetter("_shape")


def _shapes_of(blobs: Iterable[Blob[Store]]) -> list[Shape]:
    return list(map(_shape_of, blobs))


def _compiled_forward(kind: type[Compiled], flow: Flow, shown: tuple[int, ...]) -> Compiled:
    """Its arguments are tensors alone, which makes the quickest call."""
    return kind(partial(flow.forward, shown), warn=False)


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
        self.latest = Latest()
        self._tops = list(dict.fromkeys(index for node in nodes for index in node.tops))
        self._top_blobs = [self._blobs[index] for index in self._tops]
        self._read = list(dict.fromkeys(index for node in nodes for index in node.bottoms))
        read_later = (index for node in assembly.nodes[indices[-1] + 1 :] for index in node.bottoms)
        losses = (index for index in self._tops if assembly.loss_weights[index])
        used = {*assembly.outputs, *read_later, *losses, *assembly.nodes[layers[-1]].tops}
        always_made = {assembly.owners[index] for index in used}
        written, derived = self.flow.writers, self.flow.derived
        self._always_made = {top for owner, (top, _) in written.items() if owner in always_made}
        self._always_derived = set(derived).intersection(self.flow.inputs)
        self._data = Promises(
            {top: (self._blobs[owner]._data, partial(self.latest.data, owner)) for owner, (top, _) in written.items()}
        )
        self._diffs = Promises({i: (self._blobs[i]._diff, partial(self.latest.diff, i)) for i in derived})
        self._input_blobs = [self._blobs[index] for index in self.flow.inputs]
        self._shapes: dict[tuple[Shape, ...], list[Shape]] = {}
        self._top_shapes = Watch(partial(_shapes_of, self._top_blobs), RESHAPES)
        self._marks = Watch(self.flow.variable_ids, STRUCTURE)
        self._variables: list[int] | None = None

    def forward(self) -> None:
        inputs = self._prepare()
        shown, this = self._begin(inputs, {})
        try:
            with record(False) if context.recording else _AS_IT_IS:
                self.compiled = self._forward_showing(shown)
                data = self.compiled(*inputs)
        except BaseException:
            self._restore(inputs)
            raise
        finally:
            this.weights = self._weights.take()
        self._write_data(shown, data)

    def forward_backward(self, update: Update | None) -> None:
        """One plan. With `update` it changes the weights too, instead of adding to their diffs."""
        inputs = self._prepare()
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

    def backward(self, inputs: Sequence[Tensor], state: Mapping[Variable, Tensor]) -> None:
        """Go back through what the layers make of these inputs, with this state and the present weights."""
        self._watch_variables()
        seeds, wanted = self._seeds(), self._wanted()
        state = {variable: state.get(variable, value) for variable, value in self._state.take().items()}
        with record(False):
            diffs, sums = self._backward(inputs, state, seeds, wanted, self._sums())
        this = Pass(self._past_flow, inputs, state, seeds)
        this.weights = self._weights.take()
        self._promise_diffs(this)
        self._write_diffs(this, wanted, diffs, sums)

    def is_as_forward_left_it(self) -> bool:
        """Whether no script or solver has changed a weight, or a blob that a layer reads, since the latest forward."""
        self._watch_variables()
        if (latest := self.latest.forward) is None or latest.updates:
            return False
        owners, written = self._assembly.owners, self.flow.writers
        before, now = latest.weights, self._weights.take()
        pairs = [] if before is now else [(before.get(variable), value) for variable, value in now.items()]
        for index, value in zip(self.flow.inputs, latest.inputs, strict=True):
            if owners[index] not in written:
                pairs.append((value, self._blobs[index]._value()))
        edited = (self._blobs[index]._data.is_edited for index in self._read if owners[index] in written)
        return not any(edited) and all(
            old is new or (old is not None and np.array_equal(old, new)) for old, new in pairs
        )

    def _prepare(self) -> list[Tensor]:
        """Give the blobs their shapes, and return the inputs."""
        inputs, key = list(map(Blob._value, self._input_blobs)), tuple(map(_shape_of, self._input_blobs))
        if (shapes := self._shapes.get(key)) is None:
            for node in self.nodes:
                self._assembly.reshape(node)
            if len(self._shapes) >= _MOST_SHAPES:
                self._shapes.clear()
            self._shapes[key] = self._top_shapes()
        elif self._top_shapes() != shapes:
            for blob, shape in zip(self._top_blobs, shapes, strict=True):
                blob._resize(shape)
        self._watch_variables()
        return inputs

    def _watch_variables(self) -> None:
        """Plans and pins name Variables, which `share_with` replaces and new shapes add to."""
        if (marks := self._marks()) != self._variables:
            self._variables, layers = marks, self.flow.layers
            state = dict.fromkeys(variable for layer in layers for variable in layer._assigned())
            weights = (blob._data.variable for layer in layers for blob in layer.blobs)
            self._state, self._weights = Pins(state), Pins(w for w in weights if w not in state)
            self._learning, self._past_flow = self.flow.learning(), self.flow.as_now()
            kind = Training if self._assembly.phase == caffe_pb2.TRAIN else Compiled
            self._forward_showing = lru_cache(_MOST_VIEWS)(partial(_compiled_forward, kind, self.flow))
            self._backward = kind(self.flow.backward, warn=False)
            self._forward_backward = kind(self.flow.forward_backward, warn=False)

    def _begin(self, inputs: Sequence[Tensor], seeds: Seeds) -> tuple[tuple[int, ...], Pass]:
        """Return the tops that the plan has to make, and the record that stands in for all others."""
        self.latest.forward = this = Pass(self._past_flow, inputs, self._state.take(), seeds)
        return tuple(sorted(self._data.renew() | self._always_made)), this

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
        seeds: dict[int, Tensor | float] = {}
        for index in self.flow.ends:
            if (constant := self._blobs[index]._diff.constant) != 0:
                seeds[index] = self._blobs[index]._gradient() if constant is None else constant
        return seeds

    def _wanted(self) -> tuple[int, ...]:
        return tuple(sorted(self._diffs.observed() | self._always_derived))

    def _sums(self) -> Gradients:
        return {blob._diff: blob._gradient() for blob in self._learning if blob._diff.constant != 0}

    def _promise_diffs(self, this: Pass) -> None:
        self.latest.backward = this
        self._diffs.renew()

    def _write_diffs(self, this: Pass, wanted: Sequence[int], diffs: Sequence[Tensor | None], sums: Gradients) -> None:
        for index, diff in zip(wanted, diffs, strict=True):
            missing = 0.0 if index in self.flow.inputs else partial(this.diff, index)
            self._blobs[index]._diff.write(missing if diff is None else diff)
        for store, total in sums.items():
            store.write(total)
