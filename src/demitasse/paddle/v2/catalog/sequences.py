"""Layers that turn each sequence into a row, or a row into a sequence."""

from demitasse import ops
from demitasse.core.context import located
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.tensor import Tensor
from demitasse.ops.ragged import Offsets, Ragged
from demitasse.ops.sequence import sequence_expand, sequence_pool
from demitasse.paddle.unsupported import NotSupportedError
from demitasse.paddle.v2.attr import Extra
from demitasse.paddle.v2.catalog.draft import Bias, Draft, require_layer
from demitasse.paddle.v2.evaluation import Run, computes
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output
from demitasse.paddle.v2.pooling import BasePool, Max


class AggregateLevel:
    """Whether nested sequences are pooled to one row, `TO_NO_SEQUENCE`, or one for each inner one, `TO_SEQUENCE`."""

    TO_NO_SEQUENCE = EACH_TIMESTEP = "non-seq"
    TO_SEQUENCE = EACH_SEQUENCE = "seq"


class ExpandLevel:
    """Whether `expand` gets a row for each sample, `FROM_NO_SEQUENCE`, or for each inner sequence, `FROM_SEQUENCE`."""

    FROM_NO_SEQUENCE = FROM_TIMESTEP = "non-seq"
    FROM_SEQUENCE = "seq"


def _level(given: str, sequences: Node) -> int:
    """The level of the side that has fewer rows."""
    if given not in ("non-seq", "seq"):
        raise ArgumentError(f"got the level {given!r}, but needs one of AggregateLevel's or ExpandLevel's")
    if given == "seq" and sequences.level < 2:
        raise DTypeError(f"got {sequences.name}, but at this level needs a sequence of sequences")
    return int(given == "seq")


def _spans(x: Output, level: int) -> Offsets:
    """One level of offsets: of the rows that belong to each row at `level`."""
    return x.offsets[-1:] if level else (x.starts,)


def _pooling(layer: Draft, input: Node, how: str, level: str, stride: int, bias: Bias, extra: Extra | None) -> Node:
    with layer:
        if stride != -1:
            raise NotSupportedError("a stride over a sequence is not supported")
        size = require_layer(input, sequence=True).size
        fields = {"level": _level(level, input), "parameters": layer.bias(bias, size, default=False)}
        return layer.finish("seq_pool", size, [input], extra, options={"how": how}, **fields)


@computes("seq_pool")
def _pool(run: Run, node: Node, x: Output, how: str, bias: Tensor | None = None) -> Output:
    y = sequence_pool(Ragged(x.matrix, _spans(x, node.level)), how)
    return Output(y if bias is None else y + bias, offsets=x.offsets[: node.level])


def pooling(
    input: Node,
    pooling_type: BasePool | None = None,
    name: str | None = None,
    bias_attr: Bias = None,
    agg_level: str = AggregateLevel.TO_NO_SEQUENCE,
    stride: int = -1,
    layer_attr: Extra | None = None,
) -> Node:
    """One row for each sequence: by default, the maximum of each column."""
    with Draft(name, "seq_pooling") as layer:
        if not (pooling_type is None or isinstance(pooling_type, BasePool)):
            raise DTypeError(f"got pooling_type={pooling_type!r}, but needs one such as paddle.pooling.Max()")
    return _pooling(layer, input, (pooling_type or Max())._kind, agg_level, stride, bias_attr, layer_attr)


def first_seq(
    input: Node,
    name: str | None = None,
    agg_level: str = AggregateLevel.TO_NO_SEQUENCE,
    stride: int = -1,
    layer_attr: Extra | None = None,
) -> Node:
    """The first step of each sequence."""
    return _pooling(Draft(name, "first_seq"), input, "first", agg_level, stride, False, layer_attr)


def last_seq(
    input: Node,
    name: str | None = None,
    agg_level: str = AggregateLevel.TO_NO_SEQUENCE,
    stride: int = -1,
    layer_attr: Extra | None = None,
) -> Node:
    """The last step of each sequence."""
    return _pooling(Draft(name, "last_seq"), input, "last", agg_level, stride, False, layer_attr)


def expand(
    input: Node,
    expand_as: Node,
    name: str | None = None,
    bias_attr: Bias = False,
    expand_level: str = ExpandLevel.FROM_NO_SEQUENCE,
    layer_attr: Extra | None = None,
) -> Node:
    """Each row of `input`, repeated for every step of the matching sequence of `expand_as`."""
    with Draft(name, "expand_layer") as layer:
        inputs = [require_layer(input), require_layer(expand_as, "dense", "ids", "sparse", sequence=True)]
        fields = {"level": expand_as.level, "parameters": layer.bias(bias_attr, input.size, default=False)}
        options = {"level": _level(expand_level, expand_as)}
        return layer.finish("expand", input.size, inputs, layer_attr, options=options, **fields)


@computes("expand")
def _expand(run: Run, node: Node, x: Output, like: Output, level: int, bias: Tensor | None = None) -> Output:
    (spans,) = _spans(like, level)
    if x.rows != len(spans) - 1:
        raise located(ShapeError(f"got {x.rows} rows to expand, but {len(spans) - 1} sequences"), "expand")
    y = sequence_expand(x.matrix, Ragged(ops.zeros((like.rows, 0)), [spans])).rows
    return like.holding(y if bias is None else y + bias)
