"""Collects ONNX nodes, before they have their final names. Those that turn out to be unused are dropped at the end."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from demitasse.core.graph import Node, Value
from demitasse.core.spec import UNKNOWN, Array, DType, Shape, int64
from demitasse.exporting.free_batch import BATCH, Free, is_free
from demitasse.exporting.refusals import NoForm


@dataclass(eq=False)
class Wire:
    """A value in the ONNX graph. A constant has an array, and `origin` is the engine's value that it holds."""

    array: Array | None = None
    origin: Value | None = None


@dataclass(eq=False)
class Step:
    """An ONNX node, or with no `kind` the place of an engine node that has no form."""

    kind: str
    inputs: list[Wire | None]
    outputs: list[Wire]
    source: Node | None
    attributes: dict[str, Any] = field(default_factory=dict)


Operand = Wire | Value | np.ndarray[Any, Any] | None


def integers(numbers: Any) -> Array:
    return np.array(numbers, int64)


class Writer:
    node: Node  # the one that is being translated

    def __init__(self, inputs: Sequence[Value]) -> None:
        self.steps: list[Step] = []
        self.wires = {x: Wire() for x in inputs}
        self.producers: dict[Value, Node] = {}  # of folded constants too
        self.uses: Counter[Value] = Counter()
        self._inputs = inputs
        self._sizes: dict[Free, Wire] = {}
        self._reshaped: dict[Wire, tuple[Wire, Shape]] = {}
        self._transposed: dict[Wire, tuple[Wire, Shape]] = {}

    def wire(self, x: Operand) -> Wire:
        if isinstance(x, Value):
            return self.wires[x] if x in self.wires else self.wires.setdefault(x, Wire(x.array, x))
        return x if isinstance(x, Wire) else Wire(x)

    def add(self, kind: str, *inputs: Operand, **attributes: Any) -> Wire:
        return self.add_many(kind, 1, *inputs, **attributes)[0]

    def add_many(self, kind: str, count: int, *inputs: Operand, **attributes: Any) -> list[Wire]:
        wires = [None if x is None else self.wire(x) for x in inputs]
        self.steps.append(Step(kind, wires, [Wire() for _ in range(count)], self.node, attributes))
        return self.steps[-1].outputs

    def made_by(self, x: Value, name: str) -> Node | None:
        node = self.producers.get(x)
        return node if node and node.op.name == name else None

    def cast(self, x: Operand, dtype: DType) -> Wire:
        return self.add("Cast", x, to=dtype)

    def sizes(self, sizes: Sequence[int]) -> Wire:
        """A vector of int64, which the graph computes if a size is free."""
        if any(size is UNKNOWN for size in sizes):
            raise NoForm
        parts: list[Wire] = []
        for free, group in itertools.groupby(sizes, is_free):
            run = list(group)
            parts += [self._size(size) for size in run if isinstance(size, Free)] if free else [_vector(run)]
        return self.add("Concat", *parts, axis=0) if len(parts) > 1 else parts[0] if parts else _vector([])

    def _size(self, size: Free) -> Wire:
        if size not in self._sizes:
            if size == BATCH:
                x = next(x for x in self._inputs if BATCH in x.shape)
                wire = self.add("Gather", self.add("Shape", x), integers([x.shape.index(BATCH)]))
            else:
                wire = self._size(BATCH)
                wire = wire if size.slope == 1 else self.add("Mul", wire, integers([size.slope]))
                wire = self.add("Add", wire, integers([size.offset])) if size.offset else wire
            self._sizes[size] = wire
        return self._sizes[size]

    def reshape(self, x: Operand, old: Shape, new: Shape) -> Wire:
        """Reshapes in a row become one, or none."""
        source, old = self._reshaped.get(wire := self.wire(x), (wire, old))
        if old == new:
            return source
        if source.array is not None and not is_free(new):
            return Wire(source.array.reshape(new), source.origin)
        if len(new) == 2 and len(old) > 2 and old[0] == new[0]:
            result = self.add("Flatten", source, axis=1)
        elif 0 in new:
            result = self.add("Reshape", source, self.sizes(new), allowzero=1)
        else:  # 0 keeps a size, and -1 takes what is left
            sizes = [0 if is_free(n) and old[axis : axis + 1] == (n,) else n for axis, n in enumerate(new)]
            if len(open_axes := [axis for axis, n in enumerate(sizes) if is_free(n) or n is UNKNOWN]) == 1:
                sizes[open_axes[0]] = -1
            result = self.add("Reshape", source, self.sizes(sizes))
        self._reshaped[result] = source, old
        return result

    def transpose(self, x: Operand, axes: Sequence[int]) -> Wire:
        """Transposes in a row become one, or none."""
        source, earlier = self.untransposed(x, len(axes))
        order = tuple(earlier[axis] for axis in axes)
        if order == tuple(range(len(order))):
            return source
        result = self.add("Transpose", source, perm=order)
        self._transposed[result] = source, order
        return result

    def untransposed(self, x: Operand, ndim: int) -> tuple[Wire, Shape]:
        """What `x` is a transpose of, and by which axes. The engine's ops move an axis where ONNX's can name it."""
        return self._transposed.get(wire := self.wire(x), (wire, tuple(range(ndim))))

    def needed_steps(self, results: Sequence[Wire]) -> list[Step]:
        needed: set[Wire | None] = set(results)
        kept = []
        for step in reversed(self.steps):
            if not needed.isdisjoint(step.outputs):
                needed.update(step.inputs)
                kept.append(step)
        return kept[::-1]


def _vector(numbers: Any) -> Wire:
    return Wire(integers(list(numbers)))
