"""Projections: the terms that `mixed` adds up, and that `concat` can join."""

from collections.abc import Callable
from dataclasses import dataclass

from demitasse import ops
from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import is_whole
from demitasse.core.tensor import Tensor
from demitasse.ops.embedding import embedding, sparse_matmul
from demitasse.ops.rules import whole_number
from demitasse.ops.sequence import sequence_context
from demitasse.paddle.v2.attr import Param
from demitasse.paddle.v2.catalog.draft import ZEROS, Bias, Draft, require_layer
from demitasse.paddle.v2.evaluation import Run, computes
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output


@dataclass(frozen=True, repr=False)
class Projection:
    """It becomes a node only within a layer, which names its parameter and may supply its size."""

    size: int  # 0 leaves it to the layer
    build: Callable[[Draft, str, int], Node]  # of the layer, the parameter's suffix and the size

    def __repr__(self) -> str:
        return "a projection, which belongs in layer.mixed or layer.concat"


def _weighted(
    kind: str, input: Node, size: int, attr: Param | None, dims: Callable[[int], tuple[int, int]]
) -> Projection:
    def build(layer: Draft, suffix: str, size: int) -> Node:
        return layer.part(kind, size, [input], parameters={"weight": layer.weight(suffix, attr, dims(size))})

    return Projection(whole_number(size, "size"), build)


def full_matrix_projection(input: Node, size: int = 0, param_attr: Param | None = None) -> Projection:
    """`x W`, for a dense or sparse x, as a term of `mixed`. W is (the input's size, size)."""
    with locating("full_matrix_projection"):
        require_layer(input, "dense", "sparse")
        return _weighted("full_matrix", input, size, param_attr, lambda size: (input.size, size))


@computes("full_matrix", row_wise=True)
def _full_matrix(run: Run, node: Node, x: Output, weight: Tensor) -> Output:
    if x.columns is None:
        return x.holding(x.matrix @ weight)
    return x.holding(sparse_matmul(x.columns, x.entries, weight, sparse=node.parameters["weight"].sparse_update))


def trans_full_matrix_projection(input: Node, size: int = 0, param_attr: Param | None = None) -> Projection:
    """`x W^T`, as a term of `mixed`. W is (size, the input's size), so it can share an embedding's table."""
    with locating("trans_full_matrix_projection"):
        return _weighted("trans_full_matrix", require_layer(input), size, param_attr, lambda size: (size, input.size))


@computes("trans_full_matrix", row_wise=True)
def _trans_full_matrix(run: Run, node: Node, x: Output, weight: Tensor) -> Output:
    return x.holding(ops.linear(x.matrix, weight))


def table_projection(input: Node, size: int = 0, param_attr: Param | None = None) -> Projection:
    """The row of a table that each id names."""
    with locating("table_projection"):
        return _weighted("table", require_layer(input, "ids"), size, param_attr, lambda size: (input.size, size))


@computes("table", row_wise=True)
def _table(run: Run, node: Node, x: Output, weight: Tensor) -> Output:
    return x.holding(embedding(weight, x.indices, sparse=node.parameters["weight"].sparse_update))


def dotmul_projection(input: Node, param_attr: Param | None = None) -> Projection:
    """Each column times a weight of its own."""
    with locating("dotmul_projection"):
        return _weighted("dotmul", require_layer(input), input.size, param_attr, lambda size: (1, size))


def scaling_projection(input: Node, param_attr: Param | None = None) -> Projection:
    """x times one weight."""
    with locating("scaling_projection"):
        return _weighted("dotmul", require_layer(input), input.size, param_attr, lambda size: (1, 1))


@computes("dotmul", row_wise=True)
def _dotmul(run: Run, node: Node, x: Output, weight: Tensor) -> Output:
    return x.holding(x.matrix * weight)


def identity_projection(input: Node, offset: int | None = None, size: int | None = None) -> Projection:
    """x itself, or `size` of its columns from `offset` on: by default, all the rest."""
    with locating("identity_projection"):
        require_layer(input)
        start = whole_number(offset or 0, "offset")
        size = input.size - start if size is None else whole_number(size, "size", 1)
        if not 0 < size <= input.size - start:
            raise ShapeError(f"got the columns {start} to {start + size - 1}, but {input.name} has {input.size}")
    if size == input.size:
        return Projection(size, lambda layer, suffix, size: input)
    return Projection(size, lambda layer, suffix, size: layer.part("columns", size, [input], options={"start": start}))


@computes("columns", row_wise=True)
def _columns(run: Run, node: Node, x: Output, start: int) -> Output:
    return x.holding(x.matrix[:, start : start + node.size])


def context_projection(
    input: Node, context_len: int, context_start: int | None = None, padding_attr: Bias = None
) -> Projection:
    """For each step, the `context_len` steps from `context_start` on, side by side. By default they surround it.

    Beyond a sequence's ends it reads learnt rows, or zeros if `padding_attr` is False.
    """
    with locating("context_projection"):
        require_layer(input, sequence=True)
        length = whole_number(context_len, "context_len", 1)
        if not (context_start is None or is_whole(context_start)):
            raise ArgumentError(f"got context_start={context_start!r}, but needs a whole number")
    start = -(length // 2) if context_start is None else int(context_start)
    outside = max(0, -start) + max(0, start + length - 1)

    def build(layer: Draft, suffix: str, size: int) -> Node:
        parameters = {}
        if padding_attr is not False and outside:
            attr = ZEROS if padding_attr is None or padding_attr is True else padding_attr
            parameters["padding"] = layer.weight(suffix, attr, (outside, input.size))
        return layer.part("context", size, [input], parameters=parameters, options={"start": start, "length": length})

    return Projection(length * input.size, build)


@computes("context")
def _context(run: Run, node: Node, x: Output, start: int, length: int, padding: Tensor | None = None) -> Output:
    return x.holding(sequence_context(x.sequences, start, length, padding).rows)
