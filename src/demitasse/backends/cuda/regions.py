"""A region as one generated kernel, and a small one after it for each of its sums."""

import math

from demitasse.backends.builder import Builder
from demitasse.backends.cuda.expressions import pattern
from demitasse.backends.cuda.narrowing import Narrow, Widen
from demitasse.backends.cuda.reductions import finish_sums
from demitasse.backends.cuda.sweeps import Sweep, channels_last_order
from demitasse.backends.cuda.table import kernel
from demitasse.backends.cuda.tasks import BFLOAT16, c_type, literal
from demitasse.backends.placement import Buffer, Placed
from demitasse.backends.steps import Region, Step
from demitasse.core import layout
from demitasse.core.graph import Node, Value
from demitasse.core.spec import float32, int64
from demitasse.ops.elementwise import Cast, Elementwise
from demitasse.ops.fused import ChannelSum
from demitasse.ops.norm import Moments, Normalize, samples_per_channel
from demitasse.ops.random import Dropout


def _pattern(node: Node) -> str | None:
    if isinstance(node.op, Narrow | Widen):
        return f"{node.op.name}({{0}})"
    if isinstance(node.op, Elementwise | Cast | Normalize):
        return pattern(node.op, len(node.inputs), node.inputs[-1].dtype)
    return None


def can_fuse(node: Node) -> bool:
    """To the compiler, an int64 in a region is a random stream's state."""
    if isinstance(node.op, ChannelSum | Moments):
        return node.inputs[0].dtype == float32
    if isinstance(node.op, Dropout):
        return True
    return all(x.dtype != int64 for x in (*node.inputs, *node.outputs)) and _pattern(node) is not None


@kernel(Elementwise, Cast, when=lambda node: _pattern(node) is not None)
def _alone(builder: Builder, node: Node, step: Step) -> None:
    emit(builder, Region(node.outputs[0].shape, [node], list(node.outputs)))


def _is_number(x: Value) -> bool:
    return x.array is not None and x.spec.size == 1


def _order(builder: Builder, region: Region, tensors: list[Value], by_channel: bool) -> tuple[int, ...]:
    """Convolutions want their channels last. Otherwise any layout will do, so follow an input that cannot move."""
    if by_channel or any(y.dtype == BFLOAT16 for y in region.stored):
        return channels_last_order(region.shape)
    full = sorted((x for x in tensors if x.shape == region.shape), key=builder.is_decided, reverse=True)
    dense = (placed.strides for placed in map(builder.place, full) if placed.is_dense)
    return layout.order_of(next(dense, layout.dense(region.shape)))


def emit(builder: Builder, region: Region) -> None:
    shape = region.shape
    states = list(dict.fromkeys(node.inputs[1] for node in region.nodes if isinstance(node.op, Dropout)))
    tensors = [x for x in region.inputs if x not in states and not _is_number(x)]
    has_sums = any(isinstance(node.op, ChannelSum | Moments) for node in region.nodes)
    is_spread = any(1 < x.spec.size < math.prod(shape) for x in tensors)
    by_channel = len(shape) > 1 and (has_sums or is_spread or bool(states))
    order = _order(builder, region, tensors, by_channel)
    sweep, strides = Sweep(shape, order, by_channel, has_sums), layout.dense(shape, order)

    places = {x: builder.place(x, None if builder.is_decided(x) or x.shape != shape else strides) for x in tensors}
    names = {x: sweep.read(placed) for x, placed in places.items()}
    names |= {x: literal(x.array.item(), x.dtype) for x in region.inputs if x.array is not None and _is_number(x)}
    names |= {x: sweep.once("auto", f"random_key({sweep.reads(builder.rows(x))})") for x in states}
    sums: list[tuple[Node, list[Placed]]] = []
    may_overwrite: set[tuple[Buffer, Buffer]] = set()
    for node in region.nodes:
        operands, y = [names[x] for x in node.inputs], node.outputs[0]
        if isinstance(node.op, ChannelSum | Moments):
            sums.append((node, list(map(sweep.add_up, _summands(node, operands)))))
            continue
        names[y] = sweep.define(c_type(y.dtype), _expression(node, operands))
        if y in region.stored:
            target = builder.output(y, strides)
            sweep.write(target, names[y])
            home = places.get(builder.replaces.get(y, y))
            if home and all(placed == home for placed in places.values() if placed.buffer is home.buffer):
                may_overwrite.add((target.buffer, home.buffer))
    sweep.finish(builder, "map").may_overwrite = may_overwrite
    for node, partials in sums:
        finish_sums(builder, partials, list(map(builder.output, node.outputs)), samples_per_channel(node.inputs[0]))
        builder.launches[-1].nodes = [node]


def _expression(node: Node, operands: list[str]) -> str:
    if isinstance(op := node.op, Dropout):
        (x, key), dtype = operands, node.outputs[0].dtype
        is_kept = f"uniform({key}, i + lane) >= {literal(op.rate, float32)}"
        return f"{is_kept} ? {x} * {literal(op.scale, dtype)} : {literal(0, dtype)}"
    return str(_pattern(node)).format(*operands)


def _summands(node: Node, operands: list[str]) -> list[str]:
    """In double precision, the sum of squares loses no digits of the variance to a large mean."""
    if isinstance(node.op, Moments):
        return [f"double({operands[0]})", f"double({operands[0]}) * {operands[0]}"]
    return [f"double({' * '.join(operands)})"]
