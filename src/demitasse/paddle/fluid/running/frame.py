"""The interpreter: one run of a program's operators, on the engine's tensors."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from demitasse.core.context import changed, context
from demitasse.core.errors import ArgumentError
from demitasse.core.op import Identity
from demitasse.core.rows import Gradient, RowUpdate
from demitasse.core.tensor import Tensor
from demitasse.ops.embedding import updated
from demitasse.ops.ragged import Ragged
from demitasse.paddle.fluid.graph.blame import blamed
from demitasse.paddle.fluid.graph.blocks import Block
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.lowering import Lowering, TensorArray, lowering_of
from demitasse.paddle.fluid.graph.operators import Operator
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.stopwatch import stopwatch
from demitasse.paddle.fluid.running.scope import Scope

_MOST_FOLDED = 64  # elements of each input of an operator that runs while its program is traced


class Frame:
    """The value of each name. A variable that is written again is simply bound to another tensor."""

    def __init__(self, program: Program, scope: Scope, values: Mapping[str, Any], wanted: set[str]) -> None:
        self.program, self.scope, self.values = program, scope, dict(values)
        self.wanted = wanted  # the names that are fetched, or that some operator reads
        self.history: dict[str, list[Any]] = {}  # every value that each name has had under `record()`
        self.first: dict[str, Any] = {}  # the earliest of those, which is the one that NAME@GRAD is for
        self.unstored: dict[str, Any] = {}  # for the scope, which has no Variable that could take them
        self._persistable = {variable.name for variable in program.list_vars() if variable.persistable}
        self._arrays = {variable.name for variable in program.list_vars() if variable.type is VarType.LOD_TENSOR_ARRAY}
        self._local: set[str] = set()  # the names that belong to the inner blocks that are running

    def has(self, name: str) -> bool:
        return name in self.values or self.scope._variable(name) is not None

    def read(self, name: str) -> Any:
        if name in self.values:
            return self.values[name]
        if (held := self.scope.find_var(name)) is not None and held._is_initialized():
            return held._value()
        if name in self._arrays:
            return TensorArray()
        raise ArgumentError(f"{name} has no value: {self._why_missing(name)}")

    def _why_missing(self, name: str) -> str:
        if name in self._persistable:
            return "run the startup program first, or load it, in this scope"
        if any(name in op._writes() for op in self.program.global_block().ops if op.type != "feed"):
            return "the operator that makes it has not run, or does not compute it"
        return "the feed lacks it" if self.program.global_block().has_var(name) else "the program has no such variable"

    def write(self, name: str, value: Any) -> None:
        is_outer = name not in self._local
        if isinstance(value, RowUpdate):
            stored = self.scope._variable(name)
            if stored is not None and stored is value.table._variable and is_outer and name not in self.values:
                return stored._assign_rows(value.indices, value.rows)
            value = updated(value)
        if is_outer and name in self._persistable and isinstance(value, Tensor | Ragged):
            variable = self.scope._variable(name)
            if variable is not None and isinstance(value, Tensor) and variable.spec == value.spec:
                variable.assign(value)
                self.unstored.pop(name, None)
            else:
                self.unstored[name] = value
        self.values[name] = value
        if context.recording:
            self.history.setdefault(name, []).append(value)
            if is_outer and name not in self._persistable:
                self.first.setdefault(name, value)

    def over_ranks(self, op: Operator, gradients: dict[str, Gradient], values: Mapping[str, Any]) -> None:
        """Replace a backward pass's gradients, for the values of these names, by those of all ranks together."""

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """An inner block's own variables start without values, and hide outer ones of the same names."""
        names = {name for name, variable in block.vars.items() if not variable.persistable}
        hidden = {name: self.values.pop(name) for name in names & self.values.keys()}
        before, self._local = self._local, self._local | names
        try:
            yield
        finally:
            for name in names:
                self.values.pop(name, None)
            self.values.update(hidden)
            self._local = before

    def run_block(self, block: Block) -> None:
        with self.inside(block):
            self.run(block.ops)

    def tentative(self, names: set[str]) -> "Frame":
        """A copy in which writing to these names has no effect here or in the scope."""
        other = copy.copy(self)
        other.values, other._local = dict(self.values), self._local | names
        return other

    def run(self, ops: Iterable[Operator]) -> None:
        for op in ops:
            with blamed(op._label):
                lowering = lowering_of(op.type)
                if lowering.interprets:
                    stopwatch.timed(op.type, lowering.function, self, op)
                else:
                    self._lower(lowering, op)

    def _lower(self, lowering: Lowering, op: Operator) -> None:
        inputs = {slot.name: list(map(self.read, op.input(slot.name))) for slot in lowering.slots}
        given = [x for values in inputs.values() for x in values]
        # Shapes and loop counters are computed at once, so that reading them does not end the trace.
        folds = context.trace is not None and not lowering.random and all(map(is_small_constant, given))
        results = []
        with changed(trace=None) if folds else changed():
            for slot, values in lowering(inputs, op.attrs).items():
                for name, value in zip(op.output(slot), values, strict=False):
                    if not callable(value) or name in self.wanted or name in self._persistable:
                        value = value() if callable(value) else value
                        results.append((name, apart_from(given, value) if context.recording else value))
        for name, value in results:
            self.write(name, value)


def is_small_constant(x: Any) -> bool:
    return isinstance(x, Tensor) and x._value.array is not None and x.size <= _MOST_FOLDED


def apart_from(inputs: Iterable[Any], value: Any) -> Any:
    """An output that is just one of the inputs gets a tensor of its own, to have a gradient of its own."""
    rows = value.rows if isinstance(value, Ragged) else value
    if not isinstance(rows, Tensor) or all(rows is not (x.rows if isinstance(x, Ragged) else x) for x in inputs):
        return value
    return value.with_rows(Identity()(rows)) if isinstance(value, Ragged) else Identity()(rows)
