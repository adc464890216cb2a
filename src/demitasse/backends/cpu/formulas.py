"""Assembles a region into the register program that csrc/formula.cc interprets."""

import importlib
import math
from enum import IntEnum
from typing import Any

import numpy as np

from demitasse.backends.builder import Builder
from demitasse.backends.placement import Buffer, Placed
from demitasse.backends.steps import Region, Step
from demitasse.core import layout
from demitasse.core.graph import Node, Value
from demitasse.core.layout import Strides
from demitasse.core.spec import bool_, float32, int64
from demitasse.ops.elementwise import Cast, Elementwise
from demitasse.ops.fused import ChannelSum
from demitasse.ops.norm import Moments, Normalize
from demitasse.ops.random import Dropout

BASELINE = importlib.import_module("demitasse.backends.cpu._baseline")
_OPCODES = {name: number for number, name in enumerate(BASELINE.opcodes())}
_COPY = [_OPCODES["copy"], 1, 0, 0, 0, 0]  # operand 0 to operand 1
_Kind = IntEnum(
    "_Kind", "TEMPORARY RESULT READ WRITE CHANNEL SCALAR CONSTANT READ_BOOL WRITE_BOOL STREAM SUMS", start=0
)


def opcode_name(node: Node) -> str | None:
    """The instruction for a node, if there is one."""
    op = node.op
    if isinstance(op, Dropout):
        return "dropout" if node.inputs[0].dtype == float32 else None
    if any(value.dtype not in (float32, bool_) for value in (*node.inputs, *node.outputs)):
        return None
    if isinstance(op, ChannelSum):
        return "channel_sum" if len(node.inputs) == 1 else "channel_dot"
    if isinstance(op, Cast):
        return "copy" if op.dtype == float32 else None
    return op.name if isinstance(op, Elementwise | Normalize | Moments) and op.name in _OPCODES else None


def _is_number(value: Value) -> bool:
    return value.array is not None and value.spec.size == 1


class _Assembler:
    def __init__(self, builder: Builder, region: Region, strides: Strides | None = None) -> None:
        """With `strides`, all tensors lie so. Otherwise their channels lie last, and gaps may part their pixels."""
        self.builder, self.region, self.by_pixel = builder, region, strides is None
        self.strides = layout.channels_last(region.shape) if strides is None else strides
        self.operands: list[list[Any]] = []
        self.code: list[int] = []
        self.registers: dict[Value, int] = {}
        self.free: list[int] = []
        self.last_use = {x: number for number, node in enumerate(region.nodes) for x in node.inputs}
        self.may_overwrite: set[tuple[Buffer, Buffer]] = set()
        self.written: list[Buffer] = []

    def operand(self, kind: _Kind, first: Any = None, second: Placed | None = None) -> int:
        if kind in (_Kind.WRITE, _Kind.WRITE_BOOL, _Kind.SUMS):
            self.written += [placed.buffer for placed in (first, second) if placed]
        address = [first] if isinstance(first, Placed) else [first or 0, 0]
        pitch = first.pitch if self.by_pixel and kind in (_Kind.READ, _Kind.WRITE) else None
        self.operands.append([kind, *address, *([second] if second else [pitch or -1, 0])])
        return len(self.operands) - 1

    def constant(self, number: float) -> int:
        with np.errstate(over="ignore"):
            return self.operand(_Kind.CONSTANT, int(np.float32(number).view(np.uint32)))

    def temporary(self) -> int:
        return self.free.pop() if self.free else self.operand(_Kind.TEMPORARY)

    def instruct(self, name: str, target: int, *sources: int) -> int:
        self.code += [_OPCODES[name], target, *sources, *[0] * (4 - len(sources))]
        return target

    def load(self, x: Value) -> int:
        if _is_number(x):
            assert x.array is not None
            return self.constant(x.array.item())
        if x.dtype == int64:
            return self.operand(_Kind.STREAM, self.builder.rows(x))
        if x.shape != self.region.shape:
            return self.operand(_Kind.SCALAR if x.spec.size == 1 else _Kind.CHANNEL, self.builder.rows(x))
        if x.dtype == bool_:
            flags = self.operand(_Kind.READ_BOOL, self.builder.place(x, self.strides))
            return self.instruct("load_bool", self.temporary(), flags)
        as_it_lies = self.by_pixel and self.builder.is_placed(x) and self.builder.place(x).pitch
        return self.operand(_Kind.READ, self.builder.place(x, None if as_it_lies else self.strides))

    def output(self, y: Value) -> Placed:
        return self.builder.home(y) if self.by_pixel else self.builder.output(y, self.strides)

    def last_read_of(self, y: Value, target: Placed) -> int:
        """The last node that reads memory which `y` will or may overwrite."""
        places = {x: self.builder.place(x) for x in self.region.inputs if not _is_number(x)}
        overwritten = {target.buffer}
        if (old := self.builder.replaces.get(y)) and (home := places.get(old)):
            overwritten.add(home.buffer)
            if all(placed == home for placed in places.values() if placed.buffer is home.buffer):
                self.may_overwrite.add((target.buffer, home.buffer))
        return max((self.last_use[x] for x, placed in places.items() if placed.buffer in overwritten), default=-1)

    def assemble(self) -> dict[str, Any]:
        region, stored = self.region, set(self.region.stored)
        self.registers = {x: self.load(x) for x in region.inputs}
        late_stores = []
        for number, node in enumerate(region.nodes):
            sources = [self.registers[x] for x in node.inputs]
            if isinstance(node.op, Dropout):
                sources += [self.constant(node.op.rate), self.constant(node.op.scale)]
            for x in dict.fromkeys(node.inputs):
                if (
                    self.last_use[x] == number
                    and x not in stored
                    and self.operands[self.registers[x]][0] == _Kind.TEMPORARY
                ):
                    self.free.append(self.registers[x])
            y = node.outputs[0]
            if isinstance(node.op, ChannelSum | Moments):
                target = self.operand(_Kind.SUMS, *map(self.builder.output, node.outputs))
            elif y is region.result:
                target = self.operand(_Kind.RESULT)
                if y in stored:
                    late_stores.append(("keep", self.operand(_Kind.WRITE, self.output(y)), target))
            elif y not in stored:
                target = self.temporary()
            else:
                placed = self.output(y)
                target = write = self.operand(_Kind.WRITE_BOOL if y.dtype == bool_ else _Kind.WRITE, placed)
                if self.last_read_of(y, placed) > number or y.dtype == bool_:
                    target = self.temporary()
                    late_stores.append(("store_bool" if y.dtype == bool_ else "copy", write, target))
            self.registers[y] = self.instruct(str(opcode_name(node)), target, *sources)
        if region.result and not region.nodes:
            self.instruct("copy", self.operand(_Kind.RESULT), self.registers[region.result])
        for store in late_stores:
            self.instruct(*store)
        return {"operands": [field for operand in self.operands for field in operand], "code": self.code}


def source(builder: Builder, step: Step, place: int) -> dict[str, Any]:
    """The formula that gives a kernel its input number `place`, with channels last."""
    assert step.node
    x = step.node.inputs[place]
    if place in step.sources:
        return _Assembler(builder, step.sources[place]).assemble()
    as_it_lies = x.dtype == float32 and builder.is_placed(x) and builder.place(x).pitch
    placed = builder.place(x) if as_it_lies else builder.pixels(x)
    return {
        "operands": [_Kind.READ, placed, placed.pitch or -1, 0, _Kind.RESULT, 0, 0, -1, 0],
        "code": _COPY,
    }


def only_copied(formula: dict[str, Any]) -> Placed | None:
    """The tensor that a source gives as it is."""
    return formula["operands"][1] if formula["code"] == _COPY else None


def has_sums(formula: dict[str, Any]) -> bool:
    return any(field is _Kind.SUMS for field in formula["operands"])


NO_SINK: dict[str, Any] = {"operands": [], "code": []}


def output_and_sink(builder: Builder, step: Step) -> dict[str, Any]:
    """Place a kernel's first output, with channels last, and assemble what runs on it."""
    assert step.node
    y = step.node.outputs[0]
    if step.sink is None:
        output = builder.home(y)
        return {"output": output, "pitch": output.pitch, "sink": NO_SINK}
    elementwise = {node.outputs[0] for node in step.sink.nodes if node.op.elementwise}
    heirs = [value for value in step.sink.stored if value in elementwise and value.dtype == float32]
    heir = heirs[-1] if heirs and step.only_sink_reads else y
    output = builder.put(y, builder.home(heir))
    return {"output": output, "pitch": output.pitch, "sink": _Assembler(builder, step.sink).assemble()}


def _has_gaps(builder: Builder, region: Region) -> bool:
    """Whether it reads or writes some of a wider tensor's channels."""
    read = [builder.place(x) for x in region.inputs if x.shape == region.shape and builder.is_placed(x)]
    if any(not placed.pitch for placed in read):
        return False
    return any(map(builder.is_part, region.stored)) or any(not placed.is_dense for placed in read)


def emit_map(builder: Builder, step: Step) -> None:
    region = step.sink
    assert region
    size, inputs = math.prod(region.shape), [x for x in region.inputs if x.dtype != int64]
    by_channel = any(x.shape != region.shape and x.spec.size > 1 for x in inputs) or any(
        isinstance(node.op, ChannelSum | Moments | Dropout) for node in region.nodes
    )
    strides = None
    if not (by_channel or _has_gaps(builder, region)):
        # Any layout will do, so follow an input: best one that cannot move.
        full = sorted((x for x in inputs if x.shape == region.shape and size > 1), key=builder.is_decided, reverse=True)
        strides = next((p.strides for p in map(builder.place, full) if p.is_dense), layout.dense(region.shape))
    channels = region.shape[1] if strides is None and len(region.shape) > 1 else 1
    assembler = _Assembler(builder, region, strides)
    formula = assembler.assemble()
    launch = builder.launch("map", pixels=size // channels, channels=channels, formula=formula)
    launch.may_overwrite, launch.written = assembler.may_overwrite, assembler.written
