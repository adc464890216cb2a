"""A plan makes only the blobs that someone looks at. Any other is computed on reading, from a record of the pass."""

import functools
from collections.abc import Mapping, Sequence

from demitasse import ops
from demitasse.caffe.flow import Flow, Seeds, Values, differentiate
from demitasse.caffe.node import Node
from demitasse.core.context import changed
from demitasse.core.pins import standing_in
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable


class Pass:
    """All that a pass started from. Whatever it computes runs eagerly, and assigns nothing."""

    def __init__(self, flow: Flow, inputs: Sequence[Tensor], state: Mapping[Variable, Tensor], seeds: Seeds) -> None:
        self.flow, self.inputs, self.state, self.seeds = flow, inputs, state, seeds
        self.weights: Mapping[Variable, Tensor] = {}
        # A solver's step overwrites the weights. It keeps what it subtracted, so the old ones need no copy.
        self.updates: Mapping[Variable, Tensor] = {}
        self._values: Values | None = None

    def data(self, owner: int) -> Tensor:
        """What the pass left in the memory of this blob."""
        top, count = self.flow.writers[owner]
        return self._advanced(count).latest[top]

    def bottoms(self, node: Node) -> list[Tensor]:
        """What a layer read, though a later one may have overwritten it."""
        return self._advanced(self.flow.nodes.index(node) + 1).bottoms[node]

    def diff(self, index: int) -> Tensor:
        return self._diffs[index]

    @functools.cached_property
    def _variables(self) -> Mapping[Variable, Tensor]:
        with changed(trace=None, recording=False):
            return {**self.weights, **{w: self.weights[w] + u for w, u in self.updates.items() if w in self.weights}}

    def _advanced(self, count: int) -> Values:
        with changed(trace=None, recording=False), standing_in({**self._variables, **self.state}):
            self._values = self._values or Values(self.flow, self.inputs)
            return self._values.advance(count)

    @functools.cached_property
    def _diffs(self) -> dict[int, Tensor]:
        with changed(trace=None, recording=True), standing_in({**self._variables, **self.state}):
            values = Values(self.flow, self.inputs, fused=False).advance()
        firsts = [values.first[index] for index in self.flow.derived]
        with changed(trace=None, recording=False):
            found = zip(self.flow.derived, firsts, differentiate(values, self.seeds, firsts), strict=True)
            return {index: ops.zeros(*first.spec) if diff is None else diff for index, first, diff in found}


class Latest:
    """The passes that blobs point to. Were these in the Run, only the garbage collector could free a net."""

    forward: Pass | None = None
    backward: Pass | None = None

    def data(self, owner: int) -> Tensor:
        assert self.forward
        return self.forward.data(owner)

    def diff(self, index: int) -> Tensor:
        assert self.backward
        return self.backward.diff(index)
