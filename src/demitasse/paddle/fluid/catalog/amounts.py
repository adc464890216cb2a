"""Sizes, offsets and axes, which a layer takes as numbers, as one variable, or as a list with variables in it."""

from collections.abc import Iterable, Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.spec import UNKNOWN, DType, is_whole
from demitasse.core.tensor import Tensor
from demitasse.paddle.fluid.graph.arithmetic import Arithmetic
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.lowering import numbers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var

LARGEST = 2**31 - 1  # of an attribute


def is_variable(x: Any) -> bool:
    return isinstance(x, Arithmetic)


def passed(
    helper: LayerHelper, given: Any, whole_slot: str, list_slot: str, stand_in: int = -1
) -> tuple[dict[str, Any], Any]:
    """The inputs and the attribute that carry `given`. In the attribute, each variable leaves a `stand_in`."""
    if is_variable(given):
        return {whole_slot: given}, None
    if not isinstance(given, list | tuple) or not any(map(is_variable, given)):
        return {}, given
    variables = [item if is_variable(item) else _constant(helper, item) for item in given]
    return {list_slot: variables}, [stand_in if is_variable(item) else item for item in given]


def _constant(helper: LayerHelper, value: Any) -> Var:
    if not is_whole(value):
        with helper._blamed():
            raise ArgumentError(f"got {value!r} in a list, but needs whole numbers and variables there")
    attrs = {"shape": [1], "dtype": VarType.INT32, "value": value, "str_value": str(value), "force_cpu": True}
    constant = helper._apply("fill_constant", {}, **attrs)
    constant.stop_gradient = True
    return constant


def amounts(attribute: Sequence[int], whole: Tensor | None, each: Iterable[Tensor] | None = None) -> list[int]:
    """What `passed` carried. While a program is built, the attribute tells what it can of the tensors' values."""
    if each is not None:
        found = [amount(0, part) for part in each]
    elif whole is not None:
        found = _integers(whole)
    else:
        return list(attribute)
    hints = attribute if len(attribute) == len(found) else found
    return [hint if value is UNKNOWN and hint != -1 else value for value, hint in zip(found, hints, strict=True)]


def amount(attribute: int, x: Tensor | None) -> int:
    """The one number in `x`, if there is an `x`."""
    if x is None:
        return attribute
    if x.size > 1 or x.size == 0:
        raise ShapeError(f"got a tensor of shape {x.shape} in place of a number, but needs the shape [1]")
    return _integers(x.reshape(1))[0]


def _integers(x: Tensor) -> list[int]:
    if x.dtype.kind != "i":
        raise DTypeError(f"got a size, offset or axis of type {x.dtype}, but needs int32; convert with layers.cast")
    return numbers(x)


def of_unknown_shape(rank: int, dtype: DType) -> Tensor:
    """An output while a program is built, when an axis that decides its shape is in a tensor."""
    return ops.zeros([UNKNOWN] * rank, dtype)
