"""Layers that compute along the innermost sequences of a LoD."""

from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.tensor import Tensor, tensor
from demitasse.core.warning import warn
from demitasse.ops.ragged import Ragged
from demitasse.ops.rules import whole_number
from demitasse.ops.stepping import Items, items_of
from demitasse.paddle.fluid.graph.lowering import Described, lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply
from demitasse.paddle.unsupported import NotSupportedError

__all__ = ["sequence_conv", "sequence_first_step", "sequence_last_step", "sequence_pool", "sequence_softmax"]

_POOLINGS = {"AVERAGE": "mean", "SUM": "sum", "SQRT": "sqrt", "MAX": "max", "FIRST": "first", "LAST": "last"}


def like_x(X: Var, **_: Any) -> Described:
    return Described(X.shape if X._known else None, X.dtype, X.lod_level)


def other_rows(x: Var, lod_level: int) -> Described:
    """Rows like those of `x`, whose number depends on the LoD."""
    return Described((-1, *x.shape[1:]) if x._known else None, x.dtype, lod_level)


def _pooling(pooltype: str) -> str:
    if pooltype not in _POOLINGS:
        raise ArgumentError(f"got pool_type={pooltype.lower()!r}, but needs one of {', '.join(_POOLINGS).lower()}")
    return _POOLINGS[pooltype]


def _pooled(X: Var, pooltype: str = "AVERAGE", **_: Any) -> Described:
    _pooling(pooltype)
    return other_rows(X, max(X.lod_level - 1, 0))


@lowers("sequence_pool", outputs="Out MaxIndex", lod=None, describe=_pooled)
def _sequence_pool(X: Ragged, *, pooltype: str = "AVERAGE", pad_value: float = 0.0, is_test: bool = False) -> Items:
    y = ops.sequence_pool(X, _pooling(pooltype))
    if pad_value and not X.lengths.all():
        y = ops.where(ops.reshape(X.lengths, (len(y), *[1] * (y.ndim - 1))) > 0, y, tensor(pad_value, y.dtype))
    return items_of(y, X.offsets[:-1])


def sequence_pool(input: Var, pool_type: str, is_test: bool = False, pad_value: float = 0.0) -> Var:
    """A row for each innermost sequence: "average", "sum", "sqrt", "max", "first" or "last"; `pad_value` if empty.

    "sqrt" is the sum over the root of the length.
    """
    return apply("sequence_pool", {"X": input}, pooltype=str(pool_type).upper(), is_test=is_test, pad_value=pad_value)


def sequence_first_step(input: Var) -> Var:
    """The first row of each innermost sequence."""
    return sequence_pool(input, "first")


def sequence_last_step(input: Var) -> Var:
    """The last row of each innermost sequence."""
    return sequence_pool(input, "last")


@lowers("sequence_softmax", describe=like_x, ignores="data_format")
def _sequence_softmax(X: Ragged, *, use_cudnn: bool = False) -> Ragged:
    return ops.sequence_softmax(X)


def sequence_softmax(input: Var, use_cudnn: bool = False, name: str | None = None) -> Var:
    """The softmax over the steps of each sequence."""
    return apply("sequence_softmax", {"X": input}, name, use_cudnn=use_cudnn)


def _require_unit_stride(stride: int) -> None:
    if stride != 1:
        raise NotSupportedError(f"a stride of {stride} is not supported, as in PaddlePaddle; it needs to be 1")


def _convolved(X: Var, Filter: Var, contextStride: int = 1, **_: Any) -> Described:
    _require_unit_stride(contextStride)
    return Described((X.shape[0], Filter.shape[1]), X.dtype, X.lod_level)


@lowers("sequence_conv", describe=_convolved)
def _sequence_conv(
    X: Ragged,
    Filter: Tensor,
    PaddingData: Tensor | None = None,
    *,
    contextLength: int,
    contextStart: int = 0,
    contextStride: int = 1,
    paddingTrainable: bool = False,
) -> Tensor:
    _require_unit_stride(contextStride)
    return ops.sequence_context(X, contextStart, contextLength, PaddingData if paddingTrainable else None).rows @ Filter


def sequence_conv(
    input: Var,
    num_filters: int,
    filter_size: int = 3,
    filter_stride: int = 1,
    padding: bool = True,
    padding_start: int | None = None,
    bias_attr: Any = None,
    param_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Var:
    """Filter the `filter_size` steps from each step + `padding_start` on, by default centred, with zeros outside.

    The weight is (filter_size * the input's width, num_filters), and each step keeps its row.
    """
    helper = LayerHelper("sequence_conv", name=name, bias_attr=bias_attr, act=act)
    with helper._blamed():
        size = whole_number(filter_size, "filter_size", least=1)
        if len(input.shape) != 2:
            raise ShapeError(f"got an input of shape {input.shape}, but needs (rows, features)")
    if not padding:
        message = "sequence_conv pads its sequences even with padding=False, as PaddlePaddle does"
        warn(message)
    weight = helper.create_parameter(param_attr, [size * input.shape[1], num_filters], input.dtype)
    start = -(size // 2) if padding_start is None else padding_start
    attrs = {"contextStride": filter_stride, "contextStart": start, "contextLength": size}
    y = helper._apply("sequence_conv", {"X": input, "Filter": weight}, **attrs)
    return helper.append_activation(helper.append_bias_op(y))
