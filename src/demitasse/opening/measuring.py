"""What each layer of an opened model gives and costs, from the shape rules as far as those tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demitasse.core.context import changed, context
from demitasse.core.graph import Value
from demitasse.core.op import Op
from demitasse.core.spec import UNKNOWN, Shape, Spec, is_known
from demitasse.core.tensor import Tensor
from demitasse.core.trace import Trace
from demitasse.core.variable import Variable
from demitasse.opening.model import OpenedModel, Visit
from demitasse.ops.ragged import Ragged
from demitasse.ops.random import RandomStream

ASSUMED_SIDE, ASSUMED_STEPS = 224, 10


@dataclass(frozen=True)
class Row:
    name: str
    kind: str
    reads: tuple[str, ...]
    shapes: dict[str, Shape]  # of its results
    parameters: int  # a shared one counts at its first use
    flops: int  # of convolutions and matrix products: a multiplication and an addition are two
    bytes: int  # of its results
    follows_data: bool  # it had to be run, on zeros, so other inputs may give other shapes


class _CountingTrace(Trace):
    flops = 0

    def add(self, op: Op, inputs: Sequence[Tensor], specs: Sequence[Spec]) -> tuple[Value, ...] | None:
        if all(is_known(spec.shape) for spec in specs):
            self.flops += 2 * op.multiplications([x.shape for x in inputs], [spec.shape for spec in specs])
        return super().add(op, inputs, specs)


def assumed_inputs(model: OpenedModel) -> dict[str, Spec]:
    """The declared inputs, with a number for each size that they leave open: one sample, or one sequence."""
    specs = {}
    for name, spec in model.inputs.items():
        first = ASSUMED_STEPS if model._source.levels.get(name) else 1
        other = ASSUMED_SIDE if spec.ndim == 4 else ASSUMED_STEPS
        shape = tuple((other if axis else first) if n is UNKNOWN else n for axis, n in enumerate(spec.shape))
        specs[name] = Spec(shape, spec.dtype)
    return specs


def weights_of(model: OpenedModel) -> dict[str, Variable]:
    return {name: x for name, x in model.named_variables().items() if not isinstance(x, RandomStream)}


def measure(model: OpenedModel, rows: list[Row]) -> None:
    """Add a row for each layer. If one raises, the rows before it stay."""
    trace = _CountingTrace()
    counted: set[Variable] = set()

    def visit(layer: Visit) -> None:
        nonlocal trace
        own = {x for x in layer.variables if not isinstance(x, RandomStream)} - counted
        counted.update(own)
        results = dict(_tensors(layer.results))
        shapes, size = (
            {k: x.shape for k, x in results.items()},
            sum(x.size * x.dtype.itemsize for x in results.values()),
        )
        parameters, was_run = sum(x.size for x in own), context.trace is None
        rows.append(Row(layer.name, layer.kind, tuple(layer.reads), shapes, parameters, trace.flops, size, was_run))
        trace.flops = 0
        if was_run:
            context.trace = trace = _CountingTrace()

    with changed(observers=()), trace.active(), np.errstate(all="ignore"):
        inputs: dict[str, Any] = {}
        for name, spec in assumed_inputs(model).items():
            x = trace.argument(spec, np.broadcast_to(np.zeros((), spec.dtype), spec.shape))
            levels = model._source.levels.get(name, 0)
            inputs[name] = Ragged(x, [*[[0, 1]] * (levels - 1), [0, spec.shape[0]]]) if levels else x
        model._compute(inputs, visit)


def _tensors(results: Any) -> Iterator[tuple[str, Tensor]]:
    for name, value in results.items():
        if isinstance(x := value.rows if isinstance(value, Ragged) else value, Tensor):
            yield name, x
