"""Chooses an algorithm for each convolution and matrix product, from its shapes alone."""

import math
from dataclasses import replace

from demitasse.backends.cpu.convolution import (
    PANEL,
    VARIANTS,
    Direct,
    Pack,
    Winograd,
    WinogradGradients,
    WinogradWeightGradient,
    WinogradWeights,
    count_tiles,
    is_depthwise,
)
from demitasse.backends.cpu.windows import is_planar
from demitasse.backends.table import has_elements, is_float32
from demitasse.core.graph import Node, Value
from demitasse.core.op import Op
from demitasse.core.spec import Shape, Spec, float32
from demitasse.ops.convolution import Conv, ConvInputGradient, ConvWeightGradient
from demitasse.ops.products import Matmul
from demitasse.ops.window import Window

_WEIGHT_COST = 12  # fetching or transforming a weight takes about as long as this many products with it
_TRANSFORM_COST = 12  # likewise for transforming one value of a tile
_START_COST = 1 << 20  # and for the waits between Winograd's stages, which tell only in the smallest layers
_FEW_TILES = 256  # with more, transforming the weights at each call costs too little to spend memory on

_Convolution = Conv | ConvInputGradient | ConvWeightGradient


def _panels(channels: int) -> int:
    return -(-channels // PANEL)


def _winograd_variant(op: _Convolution, read: Shape, written: Shape) -> str | None:
    """The cheapest way to make `written` from `read`; None for direct convolution."""
    window = op.window
    if (window.stride, window.dilation, op.groups) != ((1, 1), (1, 1), 1):
        return None
    depth, columns, pixels = read[1], _panels(written[1]) * PANEL, math.prod(written) // written[1]
    costs: dict[str | None, int] = {None: math.prod(window.size) * depth * columns * (pixels + _WEIGHT_COST)}
    for variant, (taps, _, products) in VARIANTS.items():
        if window.size != (taps, taps) or max(*window.before, *window.after) >= taps:
            continue
        if variant != "map2" or (window.before == (1, 1) and max(*read[2:], *written[2:]) <= 2):
            tiles = count_tiles(variant, written)
            transforms = tiles * (_panels(depth) * PANEL + columns) * _TRANSFORM_COST
            costs[variant] = _START_COST + products * (depth * columns * (tiles + _WEIGHT_COST) + transforms)
    return min(costs, key=costs.__getitem__)


def _from_derived_weights(node: Node, derive: Op, floats: int, op: Op) -> list[Node]:
    (x, w), derived = node.inputs, Value(Spec((floats,), float32))
    return [Node(derive, (w,), (derived,), node.layer), replace(node, op=op, inputs=(x, derived))]


def _direct(node: Node, window: Window, groups: int, backward: bool) -> list[Node]:
    pack = Pack(groups, backward)
    _, columns, taps, depth = pack.sizes(node.inputs[1].shape)
    return _from_derived_weights(
        node, pack, groups * _panels(columns) * PANEL * taps * depth, Direct(window, groups, backward)
    )


def _convolution(node: Node, op: Conv | ConvInputGradient, steady: set[Value]) -> list[Node]:
    (x, w), (y,), backward = node.inputs, node.outputs, isinstance(op, ConvInputGradient)
    variant = _winograd_variant(op, x.shape, y.shape)
    if variant is None:
        return _direct(node, op.window, op.groups, backward)
    if w not in steady or count_tiles(variant, y.shape) > _FEW_TILES:
        return [replace(node, op=Winograd(op.window, variant, backward, transformed=False))]
    floats = _panels(y.shape[1]) * VARIANTS[variant].products * (_panels(x.shape[1]) * PANEL + 1) * PANEL
    winograd = Winograd(op.window, variant, backward, transformed=True)
    return _from_derived_weights(node, WinogradWeights(variant, backward), floats, winograd)


def _both_gradients(first: Node, second: Node) -> Node | None:
    """One node for a layer's two gradients, which the tape makes one after the other."""
    if not isinstance(first.op, ConvInputGradient) or second.op != ConvWeightGradient(first.op.window, first.op.groups):
        return None
    (g, w), (dx,), x = first.inputs, first.outputs, second.inputs[1]
    if second.inputs[0] is not g or x is dx or x.shape != dx.shape:
        return None
    variant = _winograd_variant(first.op, g.shape, dx.shape)
    if variant is None:
        return None
    return Node(WinogradGradients(first.op.window, variant), (g, x, w), (dx, *second.outputs), first.layer)


def choose(nodes: list[Node], steady: set[Value]) -> list[Node]:
    chosen: list[Node] = []
    merged = None
    for node, following in zip(nodes, [*nodes[1:], None], strict=False):
        op = node.op
        if node is merged:
            continue
        if isinstance(op, Matmul) and is_float32(node) and has_elements(node) and len(node.outputs[0].shape) == 2:
            chosen += _direct(node, Window.of(0, (), (), 0), 1, backward=True)  # b is (channels read, written)
        elif not (isinstance(op, _Convolution) and is_planar(node) and has_elements(node)) or is_depthwise(node):
            chosen.append(node)
        elif following and (both := _both_gradients(node, following)):
            chosen.append(both)
            merged = following
        elif isinstance(op, ConvWeightGradient):
            variant = _winograd_variant(op, node.inputs[1].shape, node.inputs[0].shape)
            chosen.append(replace(node, op=WinogradWeightGradient(op.window, variant)) if variant else node)
        else:
            chosen += _convolution(node, op, steady)
    return chosen
