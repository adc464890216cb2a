"""The shapes of an operator's outputs, from its lowering run on shapes alone."""

from collections.abc import Mapping
from typing import Any

from demitasse.core.context import changed
from demitasse.core.spec import UNKNOWN, Spec
from demitasse.core.tensor import Tensor
from demitasse.core.trace import Trace
from demitasse.paddle.fluid.graph.dtypes import widened
from demitasse.paddle.fluid.graph.lowering import Described, Lowering, Slots, force


def describe(lowering: Lowering, inputs: Slots, attrs: Mapping[str, Any]) -> dict[str, list[Described]]:
    """For each output slot that can be told. `inputs` are a program's variables."""
    if lowering.describe:
        return lowering.named(lowering.describe(**lowering.arguments(inputs, attrs, convert=False)))
    given = [x for variables in inputs.values() for x in variables]
    if not all(x._known for x in given):
        return {lowering.outputs[0]: [Described(None, given[0].dtype, given[0].lod_level)]}
    with changed(observers=(), recording=False), Trace(runnable=False).active() as trace:
        stand_ins = {slot: [trace.argument(_spec(x)) for x in variables] for slot, variables in inputs.items()}
        outputs = {slot: list(map(force, values)) for slot, values in lowering(stand_ins, attrs).items()}
    source = next(iter(inputs.get(lowering.lod_slot, ())), None)

    def described(y: Tensor) -> Described:
        shape = tuple(-1 if size is UNKNOWN else size for size in y.shape)
        return Described(
            shape, y.dtype, source.lod_level if source is not None and source.shape[:1] == shape[:1] else 0
        )

    return {slot: list(map(described, values)) for slot, values in outputs.items()}


def _spec(x: Any) -> Spec:
    return Spec(tuple(UNKNOWN if size < 0 else size for size in x.shape), widened(x.dtype))
