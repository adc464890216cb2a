"""Rewrites convolutions and their gradients into what cuDNN runs: even padding and, if asked for, bfloat16."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from demitasse.backends.builder import Builder
from demitasse.backends.cuda.engines import Engine, Problem
from demitasse.backends.cuda.narrowing import Narrow, Widen
from demitasse.backends.cuda.table import kernel
from demitasse.backends.cuda.tasks import BFLOAT16, launch_call
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Step
from demitasse.backends.table import has_elements, is_float32
from demitasse.core import layout
from demitasse.core.graph import Node, Value
from demitasse.core.op import Op
from demitasse.core.spec import Shape, Spec, bool_
from demitasse.ops.convolution import Conv, ConvInputGradient, ConvWeightGradient
from demitasse.ops.shape import Slice, Unslice

Convolution = Conv | ConvInputGradient | ConvWeightGradient
# cuDNN's function, and the place of the image among the two operands and the result.
_KINDS: dict[type[Op], tuple[Any, int]] = {
    Conv: ("conv_fprop", 0),
    ConvInputGradient: ("conv_dgrad", 2),
    ConvWeightGradient: ("conv_wgrad", 1),
}
_ALIGNMENT = 16  # bytes, which the Frontend promises cuDNN


@dataclass(frozen=True)
class ByEngine(Op):
    """`op`, on an image that has its uneven padding already."""

    op: Convolution
    engine: Engine

    @property
    def name(self) -> str:
        return self.op.name

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        return self.op.multiplications(inputs, outputs)


class Rewriter:
    def __init__(self, find: Callable[[Problem], Engine | None], precision: str, deterministic: bool) -> None:
        self._find, self._precision, self._deterministic = find, precision, deterministic
        self._made: dict[tuple[Op, Value], Value] = {}  # a layer's gradients share what its forward pass made
        self._nodes: list[Node] = []

    def rewritten(self, nodes: list[Node]) -> list[Node]:
        for node in nodes:
            op = node.op
            fits = isinstance(op, Convolution) and 1 <= len(op.window.size) <= 3
            if not (fits and is_float32(node) and has_elements(node) and self._add_convolution(node)):
                self._nodes.append(node)
        return self._nodes

    def _add_convolution(self, node: Node) -> bool:
        op = node.op
        assert isinstance(op, Convolution)
        (function, image), window = _KINDS[type(op)], op.window
        shapes = [x.shape for x in (*node.inputs, *node.outputs)]
        even, plain = tuple(map(min, window.before, window.after)), shapes[image]
        axes = list(zip(plain[2:], window.before, window.after, even, strict=True))
        shapes[image] = padded = (*plain[:2], *(size + before + after - 2 * n for size, before, after, n in axes))
        within = (*[(None, None, None)] * 2, *((before - n, before - n + size, None) for size, before, _, n in axes))

        line = len(even) == 1  # it becomes a picture of one row
        engine = self._find(
            Problem(
                function,
                tuple((*shape[:2], *[1] * line, *shape[2:]) for shape in shapes),
                (0,) * line + even,
                (1,) * line + window.stride,
                (1,) * line + window.dilation,
                self._precision,
                self._deterministic,
            )
        )
        if engine is None:
            return False
        is_narrow, is_padded = self._precision == "bf16", padded != plain
        inputs = list(node.inputs)
        if is_padded and image < 2:
            inputs[image] = self._derived(Unslice(within, padded), inputs[image], node)
        if is_narrow:
            inputs = [self._derived(Narrow(), x, node) for x in inputs]
        first = Value(Spec(shapes[2], BFLOAT16 if is_narrow else node.outputs[0].dtype))
        self._nodes.append(Node(ByEngine(op, engine), tuple(inputs), (first,), node.layer))
        after: list[Op] = [*[Widen()] * is_narrow, *[Slice(within)] * (is_padded and image == 2)]
        for each in after:
            self._derived(each, self._nodes[-1].outputs[0], node)
        self._nodes[-1] = replace(self._nodes[-1], outputs=node.outputs)
        return True

    def _derived(self, op: Op, x: Value, node: Node) -> Value:
        if (op, x) not in self._made:
            spec = op.shape(x.spec)
            assert isinstance(spec, Spec)
            self._made[op, x] = Value(spec)
            self._nodes.append(Node(op, (x,), (self._made[op, x],), node.layer))
        return self._made[op, x]


def _aligned(builder: Builder, x: Value) -> Placed:
    placed = builder.pixels(x)
    return builder.copied(placed, placed.strides) if placed.start * x.dtype.itemsize % _ALIGNMENT else placed


@kernel(ByEngine, when=lambda node: True)
def _by_engine(builder: Builder, node: Node, step: Step) -> None:
    op = node.op
    assert isinstance(op, ByEngine)
    (y,), reads = node.outputs, [_aligned(builder, x) for x in node.inputs]
    writes = [builder.output(y, layout.channels_last(y.shape)), Placed.new((op.engine.workspace_bytes,), bool_, (1,))]
    launch = launch_call(builder, "cudnn", op.engine, reads, writes)
    launch.arguments["can_wait"] = isinstance(op.op, ConvWeightGradient)  # nothing needs it until the update
