"""Ops that any back end can make of its copies."""

import numpy as np

from demitasse.backends.builder import Builder
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Step
from demitasse.core import layout
from demitasse.core.graph import Node, Value
from demitasse.core.layout import Strides
from demitasse.core.op import Op
from demitasse.core.spec import Shape
from demitasse.ops.shape import BroadcastTo, Concatenate, Slice, Unslice


def like(placed: Placed, shape: Shape) -> Strides:
    """Keep channels last, if they are."""
    lies_last = placed.strides == layout.channels_last(placed.shape)
    return layout.channels_last(shape) if lies_last else layout.dense(shape)


def _part(placed: Placed, op: Op, shape: Shape) -> Placed:
    view = placed.viewed(op, shape)
    assert view
    return view


def concatenate(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, Concatenate)
    parts, (y,), axis = [builder.place(x) for x in node.inputs], node.outputs, node.op.axis
    has_home = builder.is_placed(y) or (builder.is_part(y) and parts[0].pitch)
    output, start = builder.home(y) if has_home else builder.output(y, like(parts[0], y.shape)), 0
    for part in parts:
        if part != (place := output.along(axis, start, part.shape[axis])):
            builder.copy(part, place)
        start += part.shape[axis]


def goes_forward(node: Node) -> bool:
    assert isinstance(node.op, Unslice)
    return all(step is None or step > 0 for _, _, step in node.op.slices)


def unslice(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, Unslice)
    x, (y,) = builder.place(node.inputs[0]), node.outputs
    output, fill = builder.output(y, like(x, y.shape)), Value.of(np.full((), node.op.fill, y.dtype))
    builder.copy(_part(builder.place(fill), BroadcastTo(y.shape), y.shape), output)
    builder.copy(x, _part(output, Slice(node.op.slices), x.shape))
