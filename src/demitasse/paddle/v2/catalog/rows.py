"""Layers without parameters that work on each row by itself."""

from demitasse import ops
from demitasse.ops.rules import real_number, whole_number
from demitasse.paddle.v2.attr import Extra
from demitasse.paddle.v2.catalog.draft import Draft, require_layer, require_size
from demitasse.paddle.v2.evaluation import Run, computes
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output


def scaling(input: Node, weight: Node, name: str | None = None, layer_attr: Extra | None = None) -> Node:
    """Each row of `input` times the same row of `weight`, a layer of size 1."""
    with Draft(name, "scaling_layer") as layer:
        inputs = [require_size(require_layer(weight), 1), require_layer(input)]
        return layer.finish("scaling", input.size, inputs, layer_attr)


@computes("scaling", row_wise=True)
def _scaling(run: Run, node: Node, weight: Output, x: Output) -> Output:
    return weight.holding(x.matrix * weight.matrix)


def slope_intercept(
    input: Node, name: str | None = None, slope: float = 1.0, intercept: float = 0.0, layer_attr: Extra | None = None
) -> Node:
    """slope * x + intercept"""
    with Draft(name, "slope_intercept_layer") as layer:
        options = {"slope": real_number(slope, "slope"), "intercept": real_number(intercept, "intercept")}
        frame = {"height": require_layer(input).height, "width": input.width}
        return layer.finish("slope_intercept", input.size, [input], layer_attr, options=options, **frame)


@computes("slope_intercept", row_wise=True)
def _slope_intercept(run: Run, node: Node, x: Output, slope: float, intercept: float) -> Output:
    return x.holding(x.dense * slope + intercept)


def cos_sim(
    a: Node, b: Node, scale: float = 1, size: int = 1, name: str | None = None, layer_attr: Extra | None = None
) -> Node:
    """scale * a.b / (|a| |b|). A row of `b` may hold `size` vectors, each of which is compared with `a`'s."""
    with Draft(name, "cos_sim") as layer:
        size = whole_number(size, "size", 1)
        require_size(require_layer(b), require_layer(a).size * size)
        return layer.finish("cos", size, [a, b], layer_attr, options={"scale": real_number(scale, "scale")})


@computes("cos", row_wise=True)
def _cos(run: Run, node: Node, a: Output, b: Output, scale: float) -> Output:
    x, y = a.matrix[:, None], b.matrix.reshape(b.rows, node.size, node.inputs[0].size)
    return a.holding(scale * (x * y).sum(2) / (ops.sqrt((x * x).sum(2)) * ops.sqrt((y * y).sum(2))))


def max_id(input: Node, name: str | None = None, layer_attr: Extra | None = None) -> Node:
    """The column of each row's greatest value, in the field `id`, and that value in `prob`."""
    with Draft(name, "maxid_layer") as layer:
        return layer.finish("maxid", require_layer(input).size, [input], layer_attr, holds="ids")


@computes("maxid", row_wise=True)
def _max_id(run: Run, node: Node, x: Output) -> Output:
    return Output(ids=ops.argmax(x.matrix, 1), scores=x.matrix.max(1, keepdims=True), offsets=x.offsets)
