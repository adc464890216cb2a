"""A window as the C++ kernels take it: always two spatial axes."""

from typing import Any

from demitasse.backends.table import is_float32
from demitasse.core.graph import Node
from demitasse.core.spec import Shape
from demitasse.ops.window import Window


def is_planar(node: Node) -> bool:
    return is_float32(node) and len(node.inputs[0].shape) <= 4


def describe(window: Window, x: Shape, y: Shape) -> dict[str, Any]:
    """`x` and `y` are the shapes of the forward pass's input and output."""
    axes = list(zip(x[2:], y[2:], window.size, window.stride, window.dilation, window.before, strict=True))
    rows, columns = axes + [(1, 1, 1, 1, 1, 0)] * (2 - len(axes))
    return {"batch": x[0], "in_channels": x[1], "out_channels": y[1], "rows": rows, "columns": columns}


def describe_pass(window: Window, node: Node, backward: bool) -> dict[str, Any]:
    """For a node that makes its first output from its first input."""
    read, written = node.inputs[0].shape, node.outputs[0].shape
    return {**describe(window, *((written, read) if backward else (read, written))), "backward": backward}
