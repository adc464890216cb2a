"""Tracing runs a function's Python on shapes alone, and notes its ops as a graph."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from demitasse.core import op as ops
from demitasse.core.context import changed, context, record
from demitasse.core.errors import ArgumentError
from demitasse.core.graph import Node, Value
from demitasse.core.spec import Array, Spec, float32, is_known
from demitasse.core.tensor import ESCAPED, Call, Tensor, TensorLike, tensor
from demitasse.core.variable import Variable
from demitasse.core.warning import user_line


class Trace:
    """A trace that is `runnable` has real arguments behind its inputs, and can go on eagerly at any point."""

    def __init__(self, runnable: bool = True) -> None:
        self.runnable = runnable
        self.differentiable = context.recording
        self.nodes: list[Node] = []
        self.arguments: list[tuple[Tensor, TensorLike]] = []  # each stand-in, with the real argument
        self.feeds: dict[Value, Callable[[], Array]] = {}
        self.reads: dict[Variable, Value] = {}
        self.assigned: dict[Variable, Tensor] = {}
        self.assigned_rows: dict[Variable, tuple[Tensor, Tensor]] = {}  # indices and rows, written after the plan
        self.captured: dict[Value, Tensor] = {}  # tensors with values that the function found elsewhere
        self.watched: dict[int, Any] = {}
        self.made: set[Variable] = set()  # by the function itself
        self.is_repeatable = True  # not if the next call would start from other state than a replay assumes
        self.feed_counts: Counter[int] = Counter()
        self.abandoned: tuple[str, str, int] | None = None  # why, and the file and line
        self._own: set[Value] = set()
        self._first_number = next(ops.call_numbers)

    @contextmanager
    def active(self) -> Iterator["Trace"]:
        with changed(trace=self):
            yield self

    def new_value(self, spec: Spec) -> Value:
        value = Value(spec)
        self._own.add(value)
        return value

    def argument(self, spec: Spec, real: TensorLike = None) -> Tensor:
        stand_in = Tensor(self.new_value(spec))
        self.arguments.append((stand_in, real))
        return stand_in

    def use(self, x: Tensor) -> Value:
        if x._value.array is not None:
            x._value.array = x._array()  # a graph's constants lie on the host
            self.captured.setdefault(x._value, x)
        elif x._value not in self._own and self.runnable:
            raise ArgumentError(ESCAPED)
        return x._value

    def add(self, op: ops.Op, inputs: Sequence[Tensor], specs: Sequence[Spec]) -> tuple[Value, ...] | None:
        """Note a call and return its outputs, or None if it has to run now."""
        if self.runnable and not all(is_known(spec.shape) for spec in specs):
            self.abandon(None)
            return None
        outputs = tuple(map(self.new_value, specs))
        self.nodes.append(Node(op, tuple(map(self.use, inputs)), outputs, context.layer, context.recording))
        return outputs

    def read(self, variable: Variable) -> Tensor:
        if variable in self.assigned_rows:
            self.abandon(None)  # the graph has no value for the whole of it
            return variable._read()
        if variable in self.assigned:
            assigned = self.assigned[variable]
            if self.differentiable and self.runnable and variable.trainable:
                self.abandon(None)  # a graph cannot say that the gradient belongs to the Variable
                return variable._read()
            with record(False):  # no gradient passes through an assignment
                return Tensor(ops.Identity()(assigned)._value, variable=variable)
        if variable not in self.reads:
            self.reads[variable] = self.new_value(variable.spec)
        return Tensor(self.reads[variable], variable=variable)

    def assign(self, variable: Variable, value: Tensor) -> None:
        if variable in self.assigned_rows:
            self.abandon(None)
            return variable.assign(value)
        if variable not in self.reads:
            self.read(variable)
        self.use(value)
        self.assigned[variable] = value
        self.is_repeatable &= variable not in self.made

    def assign_rows(self, variable: Variable, indices: Tensor, rows: Tensor) -> bool:
        """Note the assignment, or return False if it has to be made now."""
        if variable in self.assigned or variable in self.assigned_rows:
            self.abandon(None)
            return False
        self.assigned_rows[variable] = indices, rows
        self.is_repeatable &= variable not in self.made
        return True

    def abandon(self, reason: str | None) -> None:
        """Run the ops so far, so that the function can go on eagerly. A `reason` is one that its author can remove."""
        if not self.runnable:
            raise ArgumentError(f"the function {reason}, but only shapes are known here")
        self.abandoned = (reason or "", *user_line())
        context.trace = None
        for stand_in, real in self.arguments:
            real = tensor(real)
            stand_in._value.array = real._held()
            if self.differentiable:  # the link to the caller's tape, numbered as if made before the trace
                stand_in._origin = Call(ops.Identity(), (real,), (stand_in._value,), "", self._first_number)
        for value, source in self.feeds.items():
            value.array = source()
        for variable, value in self.reads.items():
            value.array = variable._held()
        self._own.clear()
        self.nodes.reverse()
        while self.nodes:  # dropping each node frees the arrays that nothing else holds
            node = self.nodes.pop()
            with changed(layer=node.layer):
                arrays = ops.executor(node.op, [x.array for x in node.inputs], [y.spec for y in node.outputs])
            for value, array in zip(node.outputs, arrays, strict=True):
                value.array = array
        self.make_assignments()

    def make_assignments(self) -> None:
        for variable, assigned in self.assigned.items():
            variable.assign(assigned)
        for variable, (indices, rows) in self.assigned_rows.items():
            variable._assign_rows(indices, rows)


def before_each_call(action: Callable[[], object]) -> None:
    """Have the plan that is being traced do this first, once in every call. Outside a trace it is done at once."""

    def source() -> Array:
        action()
        return np.zeros((), float32)

    if context.trace is None:
        action()
    else:
        context.trace.feeds[context.trace.new_value(Spec((), float32))] = source


def feed(source: Callable[[int], Array], owner: object) -> Tensor:
    """Return a tensor that a plan asks Python for anew before each call, such as a scheduled learning rate.

    As nothing has run by then, `source` is told how many feeds of `owner` come earlier in the call.
    """
    trace = context.trace
    if trace is None:
        return tensor(source(0))
    earlier = trace.feed_counts[id(owner)]
    trace.feed_counts[id(owner)] += 1
    with changed(trace=None):
        sample = source(earlier)
    value = trace.new_value(Spec(sample.shape, sample.dtype))
    trace.feeds[value] = lambda: source(earlier)
    return Tensor(value)
