"""Layers that add or join their inputs: `fc` and `embedding` are sums of projections too."""

import functools
from collections.abc import Sequence
from types import TracebackType
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.tensor import Tensor
from demitasse.ops.rules import whole_number
from demitasse.paddle.v2 import graph
from demitasse.paddle.v2.attr import Extra, Param
from demitasse.paddle.v2.catalog.draft import Act, Bias, Draft, activation_name, as_list, require_layer, require_size
from demitasse.paddle.v2.catalog.projections import Projection, full_matrix_projection, table_projection
from demitasse.paddle.v2.evaluation import Run, computes
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output

Layers = Node | Sequence[Node]


def _some(inputs: Any) -> list[Any]:
    if not (inputs := as_list(inputs)):
        raise ArgumentError("got no input, but needs at least one")
    return inputs


def _projected(layer: Draft, projections: Any, size: int = 0) -> list[Node]:
    """The projections as nodes. Those without a size take `size`."""
    nodes = []
    for index, projection in enumerate(_some(projections)):
        if not isinstance(projection, Projection):
            raise DTypeError(f"got {projection!r}, but needs a projection, such as layer.full_matrix_projection(it)")
        if not (projection.size or size):
            raise ShapeError(f"needs a size for its projection {index}")
        nodes.append(projection.build(layer, f"w{index}", projection.size or size))
    return nodes


def _summed(
    layer: Draft, kind: str, terms: list[Node], act: str, bias: Bias, extra: Extra | None, **frame: Any
) -> Node:
    size = terms[0].size
    for term in terms:
        require_size(term, size, f" of {terms[0].name}")
    parameters = layer.bias(bias, size, default=kind == "fc")
    return layer.finish(kind, size, terms, extra, activation=act, parameters=parameters, **frame)


@computes("fc", "mixed", "addto", row_wise=True)
def _sum(run: Run, node: Node, *terms: Output, bias: Tensor | None = None) -> Output:
    alike = bias is None and len({term.dense.shape for term in terms}) == 1  # so pictures stay pictures
    total = functools.reduce(ops.add, [term.dense if alike else term.matrix for term in terms])
    return terms[0].holding(total if bias is None else total + bias)


def fc(
    input: Layers,
    size: int,
    act: Act = None,
    name: str | None = None,
    param_attr: Param | Sequence[Param] | None = None,
    bias_attr: Bias = None,
    layer_attr: Extra | None = None,
) -> Node:
    """A fully connected layer, on one input or a list of them. The default activation is tanh.

        act(x1 W1 + x2 W2 + ... + bias)

    Each weight is (its input's size, size), and starts normal with a deviation of 1 / sqrt(that input's size).
    """
    with Draft(name, "fc_layer") as layer:
        inputs = [require_layer(x, "dense", "sparse") for x in _some(input)]
        attrs = as_list(param_attr)
        if not isinstance(param_attr, list | tuple) and getattr(param_attr, "_name", None) is None:
            attrs *= len(inputs)
        if len(attrs) != len(inputs):
            raise ArgumentError(f"has {len(inputs)} inputs, so needs as many param_attr in a list, or one with no name")
        size = whole_number(size, "size", 1)
        terms = _projected(layer, [full_matrix_projection(x, size, a) for x, a in zip(inputs, attrs, strict=True)])
        return _summed(layer, "fc", terms, activation_name(act, "tanh"), bias_attr, layer_attr)


def embedding(
    input: Node, size: int, name: str | None = None, param_attr: Param | None = None, layer_attr: Extra | None = None
) -> Node:
    """The row of a learnt table, of (the range of the ids, size), that each id names."""
    with Draft(name, "embedding") as layer:
        rows = table_projection(require_layer(input, "ids"), whole_number(size, "size", 1), param_attr)
        return _summed(layer, "mixed", _projected(layer, rows), "linear", False, layer_attr)


def mixed(
    size: int = 0,
    input: Projection | Sequence[Projection] | None = None,
    name: str | None = None,
    act: Act = None,
    bias_attr: Bias = False,
    layer_attr: Extra | None = None,
) -> Node:
    """act(the sum of projections + bias). Without `input`, write `with mixed(size) as m: m += projection`."""
    layer = Draft(name, "mixed")

    def finish(projections: Any) -> Node:
        with layer:
            sizes = [whole_number(size, "size"), *(x.size for x in as_list(projections) if isinstance(x, Projection))]
            if len(given := [each for each in dict.fromkeys(sizes) if each]) > 1:
                raise ShapeError(f"needs one size for itself and its projections, but got {given}")
            terms = _projected(layer, projections, max(sizes))
            return _summed(layer, "mixed", terms, activation_name(act, "linear"), bias_attr, layer_attr)

    return _Unfinished(layer.name, size, finish) if input is None else finish(input)


class _Unfinished(Node):
    """A mixed layer that collects projections, and becomes the finished layer when its `with` block ends."""

    def __init__(self, name: str, size: int, finish: Any) -> None:
        super().__init__("unfinished", name, size)
        self._projections: list[Projection] = []
        self._finish = finish

    def __iadd__(self, projection: Any = None, /) -> "_Unfinished":
        if self.kind != "unfinished":
            raise ArgumentError(f"layer {self.name}: got a projection after the end of its `with` block")
        self._projections.append(projection)
        return self

    def __enter__(self) -> "_Unfinished":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            vars(self).update(vars(self._finish(self._projections)))
            graph.scope().layers[self.name] = self


def _frame(inputs: Sequence[Node]) -> dict[str, int | None]:
    """Channels, height and width, each from the first input that knows it."""
    known = {key: [getattr(x, key) for x in inputs if getattr(x, key)] for key in ("num_filters", "height", "width")}
    return {key: values[0] for key, values in known.items() if values}


def addto(
    input: Layers, act: Act = None, name: str | None = None, bias_attr: Bias = None, layer_attr: Extra | None = None
) -> Node:
    """act(the sum of layers of one size). It has no bias unless it is given one."""
    with Draft(name, "addto") as layer:
        terms = [require_layer(x) for x in _some(input)]
        return _summed(layer, "addto", terms, activation_name(act, "linear"), bias_attr, layer_attr, **_frame(terms))


def dropout(input: Node, dropout_rate: float, name: str | None = None) -> Node:
    """Training sets each element to 0 with this probability, and a test multiplies by `1 - dropout_rate`."""
    return addto(input, name=graph.named(name, "dropout"), layer_attr=Extra(drop_rate=dropout_rate))


def concat(
    input: Layers | Sequence[Projection],
    act: Act = None,
    name: str | None = None,
    layer_attr: Extra | None = None,
    bias_attr: Bias = None,
) -> Node:
    """The columns of several layers, or of several projections, side by side."""
    with Draft(name, "concat") as layer:
        given = _some(input)
        parts = _projected(layer, given) if isinstance(given[0], Projection) else [require_layer(x) for x in given]
        size = sum(part.size for part in parts)
        frames = {(part.height, part.width) for part in parts}
        height, width = frames.pop() if len(frames) == 1 else (None, None)
        fields = {"activation": activation_name(act, "linear"), "height": height, "width": width}
        bias = layer.bias(bias_attr, size, default=False)
        return layer.finish("concat", size, parts, layer_attr, parameters=bias, **fields)


@computes("concat", row_wise=True)
def _concat(run: Run, node: Node, *parts: Output, bias: Tensor | None = None) -> Output:
    alike = bias is None and len({part.dense.shape[2:] for part in parts}) == 1
    joined = ops.concatenate([part.dense if alike else part.matrix for part in parts], 1)
    return parts[0].holding(joined if bias is None else joined + bias)
