"""Checks on values. Each sets a flag of its own and, unless it only warns, the one that stops all assignments."""

from demitasse.backends.builder import Builder
from demitasse.backends.cuda.sweeps import Sweep
from demitasse.backends.cuda.table import kernel
from demitasse.backends.cuda.tasks import literal
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Step
from demitasse.core import layout
from demitasse.core.graph import Node
from demitasse.core.spec import bool_, int64
from demitasse.ops.checks import CheckFinite, CheckRange, WarnWhere


def _is_bad(node: Node, x: str) -> str:
    if isinstance(op := node.op, CheckRange):
        x = f"trunc(double({x}))" if node.inputs[0].dtype.kind == "f" else x
        is_ignored = "false" if op.ignored is None else f"{x} == {literal(op.ignored, int64)}"
        return f"!(({x} >= 0 && {x} < {literal(op.limit, int64)}) || {is_ignored})"
    return f"!is_finite({x})" if isinstance(op, CheckFinite) else f"{x} != 0"


def _has_numbers(node: Node) -> bool:
    bounds = (node.op.limit, node.op.ignored or 0) if isinstance(node.op, CheckRange) else ()
    return node.inputs[0].dtype != bool_ and all(abs(bound) < 2**53 for bound in bounds)


@kernel(CheckFinite, CheckRange, WarnWhere, when=_has_numbers)
def _check(builder: Builder, node: Node, step: Step) -> None:
    emit_check(builder, node, list(map(builder.place, node.inputs)))


def emit_check(builder: Builder, node: Node, values: list[Placed]) -> None:
    """It looks at the first of the values, and the reference gets them all."""
    sweep = Sweep(values[0].shape, layout.order_of(values[0].strides))
    is_bad = _is_bad(node, sweep.read(values[0]))
    sweep.state(f"if ({is_bad}) *{sweep.later('int')} = *{sweep.later('int')} = 1;")  # see `ordering`
    launch = sweep.finish(builder, node.op.name)
    launch.nodes = [node]
    launch.arguments |= {"values": values, "reads": values}
