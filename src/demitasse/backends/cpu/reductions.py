"""Kernels that look along an axis or over a whole tensor: sums, softmax and checks."""

import math

from demitasse.backends.builder import Builder
from demitasse.backends.cpu.table import kernel
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Step
from demitasse.backends.table import is_float32
from demitasse.core import layout
from demitasse.core.graph import Node, Value
from demitasse.core.spec import float32, int64
from demitasse.ops.checks import CheckFinite, CheckRange, WarnWhere
from demitasse.ops.index import ScatterAdd
from demitasse.ops.loss import Softmax, SoftmaxLoss, SoftmaxLossGradient
from demitasse.ops.reduce import Reduce


def _any_dense(builder: Builder, x: Value) -> Placed:
    placed = builder.place(x)
    return placed if placed.is_dense else builder.rows(x)


def _is_sum(node: Node) -> bool:
    return isinstance(node.op, Reduce) and node.op.kind in ("sum", "mean") and is_float32(node)


@kernel(Reduce, when=_is_sum)
def _sum(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, Reduce)
    (x,), (y,), summed = node.inputs, node.outputs, node.op.axes
    placed = _any_dense(builder, x)
    order = [axis for axis in layout.order_of(placed.strides) if x.shape[axis] > 1]
    kept, dropped = [a for a in order if a not in summed], [a for a in order if a in summed]
    first = order.index(dropped[0]) if dropped else 0
    if order[first : first + len(dropped)] != dropped:  # the kernel needs the summed axes side by side
        first, placed = 0, builder.place(x, layout.dense(x.shape, dropped + kept))
    outer, count, inner = (math.prod(x.shape[a] for a in axes) for axes in (kept[:first], dropped, kept[first:]))
    strides = layout.dense(y.shape, [axis - sum(other < axis for other in summed) for axis in kept])
    sizes = {"outer": outer, "count": count, "inner": inner}
    builder.launch("sum", **sizes, mean=node.op.kind == "mean", input=placed, output=builder.output(y, strides))


@kernel(ScatterAdd)
def _scatter_add(builder: Builder, node: Node, step: Step) -> None:
    (x, indices), (y,) = map(builder.rows, node.inputs), node.outputs
    if indices.dtype != int64:
        narrow, indices = indices, Placed.new(indices.shape, int64, indices.strides)
        builder.copy(narrow, indices)
    sizes = {"count": math.prod(indices.shape), "rows": y.shape[0], "width": math.prod(y.shape[1:])}
    builder.launch("scatter_add", **sizes, input=x, indices=indices, output=builder.output(y))


@kernel(Softmax, SoftmaxLoss, SoftmaxLossGradient)
def _softmax(builder: Builder, node: Node, step: Step) -> None:
    (logits, *rest), (y,) = node.inputs, node.outputs
    builder.launch(
        node.op.name,
        pixels=logits.spec.size // logits.shape[1],
        channels=logits.shape[1],
        logits=builder.pixels(logits),
        output=builder.output(y, None if isinstance(node.op, SoftmaxLoss) else layout.channels_last(y.shape)),
        real=rest[0].dtype == float32 if rest else None,
        clamp=node.op.clamp if isinstance(node.op, SoftmaxLoss) else None,
        **dict(zip(["labels", "seeds"], map(builder.rows, rest), strict=False)),
    )


@kernel(CheckFinite)
def _check_finite(builder: Builder, node: Node, step: Step) -> None:
    builder.launch("check_finite", count=node.inputs[0].spec.size, values=_any_dense(builder, node.inputs[0]))


@kernel(WarnWhere)
def _warn_where(builder: Builder, node: Node, step: Step) -> None:
    suspect, values = _any_dense(builder, node.inputs[0]), builder.place(node.inputs[1])
    builder.launch(
        "check_range", count=node.inputs[0].spec.size, limit=1, ignored=[], real=True, values=suspect, more=[values]
    )


def _has_modest_range(node: Node) -> bool:
    assert isinstance(node.op, CheckRange)
    return node.inputs[0].dtype in (int64, float32) and max(node.op.limit, abs(node.op.ignored or 0)) < 2**31


@kernel(CheckRange, when=_has_modest_range)
def _check_range(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, CheckRange)
    (x,), ignored = node.inputs, [] if node.op.ignored is None else [node.op.ignored]
    allowed = {"limit": node.op.limit, "ignored": ignored}
    builder.launch("check_range", count=x.spec.size, **allowed, real=x.dtype == float32, values=_any_dense(builder, x))
