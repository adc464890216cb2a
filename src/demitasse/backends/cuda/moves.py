"""Kernels that only move or fill elements: copies, concatenation, padding, picking rows, random numbers."""

import math
from dataclasses import replace

from demitasse.backends import copying
from demitasse.backends.builder import Builder
from demitasse.backends.cuda.sweeps import Sweep, channels_last_order
from demitasse.backends.cuda.table import kernel
from demitasse.backends.cuda.tasks import Draft, blocks_for, merged, offset
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Step
from demitasse.core import layout
from demitasse.core.graph import Node
from demitasse.ops.index import Take
from demitasse.ops.random import Increment, Uniform
from demitasse.ops.shape import Concatenate, Slice, Unslice


def emit_copy(builder: Builder, source: Placed, target: Placed) -> None:
    sweep = Sweep(target.shape, layout.order_of(target.strides))
    sweep.write(target, sweep.read(source))
    sweep.finish(builder, "copy")


def _always(node: Node) -> bool:
    return True


kernel(Concatenate, when=_always)(copying.concatenate)
kernel(Unslice, when=copying.goes_forward)(copying.unslice)


def _goes_back(node: Node) -> bool:
    assert isinstance(node.op, Slice)
    return any(taken.step < 0 for taken in node.op.ranges(node.inputs[0].shape))


@kernel(Slice, when=_goes_back)
def _reversed_slice(builder: Builder, node: Node, step: Step) -> None:
    """Other slices are views. This one is copied, since no other kernel expects a negative stride."""
    assert isinstance(node.op, Slice)
    x, (y,) = builder.place(node.inputs[0]), node.outputs
    axes = list(zip(node.op.ranges(x.shape), x.strides, strict=True))
    start = x.start + sum(taken.start * stride for taken, stride in axes)
    strides = tuple(taken.step * stride * (len(taken) > 1) for taken, stride in axes)
    builder.copy(replace(x, shape=y.shape, strides=strides, start=start), builder.output(y, copying.like(x, y.shape)))


@kernel(Take, when=_always)
def _take(builder: Builder, node: Node, step: Step) -> None:
    """A check that failed stops nothing before it is heeded, so an index may still be wrong here."""
    (x, indices), (y,), draft = map(builder.place, node.inputs), node.outputs, Draft()
    width, count, rows = math.prod(x.shape[1:]), draft.number(y.spec.size), draft.number(x.shape[0])
    within = offset("place", merged(x.shape[1:], x.strides[1:]))
    text = f"""const Index i = block * kThreads + thread, pick = i / {width}, place = i % {width};
if (i >= {count}) return;
const int64 given = {draft.reads(indices)}[{offset("pick", merged(indices.shape, indices.strides))}];
const Index row = given < -{rows} || given >= {rows} ? 0 : Index(given < 0 ? given + {rows} : given);
{draft.writes(builder.output(y))}[i] = {draft.reads(x)}[row * {draft.number(x.strides[0])} + {within}];"""
    draft.launch(builder, "take", text, blocks_for(y.spec.size))


@kernel(Uniform, when=_always)
def _uniform(builder: Builder, node: Node, step: Step) -> None:
    (state,), (y,) = node.inputs, node.outputs
    sweep = Sweep(y.shape, channels_last_order(y.shape))
    key = sweep.once("auto", f"random_key({sweep.reads(builder.rows(state))})")
    sweep.write(builder.output(y, layout.channels_last(y.shape)), f"uniform({key}, i + lane)")
    sweep.finish(builder, "uniform")


@kernel(Increment, when=_always)
def _increment(builder: Builder, node: Node, step: Step) -> None:
    x, y = builder.rows(node.inputs[0]), builder.output(node.outputs[0])
    sweep = Sweep(y.shape, range(len(y.shape)))
    sweep.write(y, f"{sweep.read(x)} + (i + lane == {math.prod(y.shape) - 1})")
    sweep.finish(builder, "increment").may_overwrite = {(y.buffer, x.buffer)}
