"""Convolution kernels, and the ops that stand for one algorithm each. Weights lie with their channels last."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from demitasse.backends.builder import Builder
from demitasse.backends.cpu.formulas import NO_SINK, output_and_sink, source
from demitasse.backends.cpu.table import kernel
from demitasse.backends.cpu.windows import describe, describe_pass, is_planar
from demitasse.backends.steps import Step
from demitasse.backends.table import is_float32
from demitasse.core import layout
from demitasse.core.graph import Node
from demitasse.core.layout import Strides
from demitasse.core.op import Op
from demitasse.core.spec import Shape
from demitasse.ops.convolution import Conv, ConvInputGradient, ConvWeightGradient
from demitasse.ops.products import Matmul
from demitasse.ops.window import Window

PANEL = 16


class Variant(NamedTuple):
    """One form of Winograd's method."""

    taps: int  # the window's side
    side: int  # a tile's
    products: int  # for a tile


VARIANTS = {"f43": Variant(3, 4, 36), "f23": Variant(3, 2, 16), "map2": Variant(3, 2, 9), "f45": Variant(5, 4, 64)}


def count_tiles(variant: str, written: Shape) -> int:
    return written[0] * math.prod(-(-size // VARIANTS[variant].side) for size in written[2:])


def _winograd_products(variant: str, read: Shape, written: Shape) -> int:
    return count_tiles(variant, written) * VARIANTS[variant].products * read[1] * written[1]


@dataclass(frozen=True)
class Pack(Op):
    """Lays weights out in panels for `Direct`."""

    groups: int
    reverse: bool
    derives_weights = True

    def sizes(self, w: Shape) -> tuple[int, int, int, int]:
        """Groups, channels written, taps and channels read."""
        filters, taps = w[0] // self.groups, math.prod(w[2:])
        return (self.groups, w[1], taps, filters) if self.reverse else (self.groups, filters, taps, w[1])


@dataclass(frozen=True)
class Direct(Op):
    """A convolution or its input's gradient, from packed weights."""

    window: Window
    groups: int
    reverse: bool

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        x, y = (outputs[0], inputs[0]) if self.reverse else (inputs[0], outputs[0])
        return math.prod(y) * math.prod(self.window.size) * x[1] // self.groups


@dataclass(frozen=True)
class WinogradWeights(Op):
    variant: str
    reverse: bool
    derives_weights = True


@dataclass(frozen=True)
class Winograd(Op):
    """Takes (x, w) forward, and (dy, w) backward. `transformed` says that w is the result of WinogradWeights."""

    window: Window
    variant: str
    reverse: bool
    transformed: bool

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        return _winograd_products(self.variant, inputs[0], outputs[0])


@dataclass(frozen=True)
class WinogradGradients(Op):
    """Takes (dy, x, w) and gives (dx, dw)."""

    window: Window
    variant: str

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        return 2 * _winograd_products(self.variant, inputs[0], inputs[1])


@dataclass(frozen=True)
class WinogradWeightGradient(Op):
    """Takes (dy, x)."""

    window: Window
    variant: str

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        return _winograd_products(self.variant, inputs[0], inputs[1])


@kernel(Pack)
def _pack(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, Pack)
    (w,), (packed,) = node.inputs, node.outputs
    weights = builder.pixels(w) if len(w.shape) > 2 else builder.place(w)
    filters, channels = weights.strides[:2]
    across, down = (channels, filters) if node.op.reverse else (filters, channels)
    strides = [filters * (w.shape[0] // node.op.groups), across, w.shape[1], down]
    builder.launch(
        "pack", sizes=node.op.sizes(w.shape), strides=strides, weights=weights, packed=builder.output(packed)
    )


@kernel(Direct, sources=(0,), has_sink=True)
def _direct(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, Direct)
    builder.launch(
        "conv",
        **describe_pass(node.op.window, node, node.op.reverse),
        groups=node.op.groups,
        packed=builder.rows(node.inputs[1]),
        source=source(builder, step, 0),
        **output_and_sink(builder, step),
    )


@kernel(Matmul, when=lambda node: is_float32(node) and len(node.outputs[0].shape) == 2)
def _matmul(builder: Builder, node: Node, step: Step) -> None:
    (a, b), (y,) = map(builder.place, node.inputs), node.outputs
    sizes = {"rows": a.shape[0], "depth": a.shape[1], "columns": b.shape[1]}
    builder.launch("matmul", **sizes, strides=a.strides + b.strides, a=a, b=b, output=builder.output(y))


def is_depthwise(node: Node) -> bool:
    assert isinstance(node.op, Conv | ConvInputGradient | ConvWeightGradient)
    w = node.outputs[0] if isinstance(node.op, ConvWeightGradient) else node.inputs[1]
    return is_planar(node) and w.shape[:2] == (node.op.groups, 1)


def _filters_last(w: Shape) -> Strides:
    return layout.dense(w, [*range(1, len(w)), 0])


@kernel(Conv, ConvInputGradient, when=is_depthwise, sources=(0,), has_sink=True)
def _depthwise(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, Conv | ConvInputGradient)
    window, backward = node.op.window, isinstance(node.op, ConvInputGradient)
    slides = (
        window.size in ((3, 3), (5, 5))
        and window.dilation == (1, 1)
        and max(window.stride) <= (1 if backward else 2)
        and node.op.groups >= PANEL
    )
    builder.launch(
        f"depthwise_{window.size[1]}s{window.stride[1]}" if slides else "depthwise",
        **describe_pass(window, node, backward),
        weights=builder.place(node.inputs[1], _filters_last(node.inputs[1].shape)),
        source=source(builder, step, 0),
        **output_and_sink(builder, step),
    )


@kernel(ConvWeightGradient, when=is_planar, sources=(0, 1))
def _weight_gradient(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, ConvWeightGradient)
    (g, x), (dw,), depthwise = node.inputs, node.outputs, is_depthwise(node)
    builder.launch(
        "depthwise_weight_gradient" if depthwise else "conv_weight_gradient",
        **describe(node.op.window, x.shape, g.shape),
        groups=node.op.groups,
        gradient=source(builder, step, 0),
        source=source(builder, step, 1),
        output=builder.output(dw, _filters_last(dw.shape) if depthwise else layout.channels_last(dw.shape)),
    )


@kernel(WinogradWeights)
def _winograd_weights(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, WinogradWeights)
    (w,), (transformed,) = node.inputs, node.outputs
    builder.launch(
        f"winograd_{node.op.variant}_weights",
        out_channels=w.shape[0],
        in_channels=w.shape[1],
        backward=node.op.reverse,
        weights=builder.pixels(w),
        output=builder.output(transformed),
    )


@kernel(Winograd, sources=(0,), has_sink=True, reads_all_once=True)
def _winograd(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, Winograd)
    arguments = describe_pass(node.op.window, node, node.op.reverse)
    arguments["transformed" if node.op.transformed else "weights"] = builder.pixels(node.inputs[1])
    arguments |= {"source": source(builder, step, 0), **output_and_sink(builder, step)}
    builder.launch(f"winograd_{node.op.variant}", **arguments)


@kernel(WinogradGradients, sources=(0, 1), has_sink=True)
@kernel(WinogradWeightGradient, sources=(0, 1))
def _winograd_gradients(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, WinogradGradients | WinogradWeightGradient)
    g, x, dw = *node.inputs[:2], node.outputs[-1]
    for_input: dict[str, Any] = {"sink": NO_SINK}
    if isinstance(node.op, WinogradGradients):
        for_input = {"weights": builder.pixels(node.inputs[2]), **output_and_sink(builder, step)}
    builder.launch(
        f"winograd_{node.op.variant}",
        **describe(node.op.window, x.shape, g.shape),
        **for_input,
        backward=True,
        source=source(builder, step, 0),
        activations=source(builder, step, 1),
        weight_gradient=builder.output(dw, layout.channels_last(dw.shape)),
    )
