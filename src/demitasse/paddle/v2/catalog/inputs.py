"""The data layer."""

from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.ops.rules import whole_number
from demitasse.paddle.v2.attr import Extra
from demitasse.paddle.v2.catalog.draft import Draft
from demitasse.paddle.v2.data_type import DataType, InputType
from demitasse.paddle.v2.graph import Node


def data(
    name: str, type: InputType, height: int | None = None, width: int | None = None, layer_attr: Extra | None = None
) -> Node:
    """An input, which takes one column of each sample. With `height` and `width` it is a picture."""
    with Draft(name, "data") as layer:
        if not isinstance(type, InputType):
            raise DTypeError(f"got type={type!r}, but needs one such as paddle.data_type.dense_vector(784)")
        if layer.group:
            raise ArgumentError("a data layer belongs outside the step function; pass it in as an input")
        frame = {}
        if height is not None or width is not None:
            height, width = whole_number(height, "height", 1), whole_number(width, "width", 1)
            if type.dim % (height * width):
                raise ShapeError(f"got the size {type.dim}, but needs a multiple of {height} x {width}")
            frame = {"num_filters": type.dim // (height * width), "height": height, "width": width}
        holds = {DataType.Dense: "dense", DataType.Index: "ids"}.get(type.type, "sparse")
        options = {"type": type.type}
        return layer.finish(
            "data", type.dim, [], layer_attr, level=type.seq_type, holds=holds, options=options, **frame
        )


def input_type(node: Node) -> InputType:
    return InputType(node.size, node.level, node.options["type"])
