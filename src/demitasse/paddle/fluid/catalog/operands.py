"""What the arithmetic layers and their lowerings share: operands' types, and numbers that may be tensors."""

from collections.abc import Sequence
from typing import Any

from demitasse import ops
from demitasse.core.context import context
from demitasse.core.errors import DTypeError, ShapeError
from demitasse.core.spec import UNKNOWN, differ
from demitasse.core.tensor import Tensor
from demitasse.paddle.fluid.catalog.amounts import is_variable


def slot_or_attribute(slot: str, attribute: str, value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inputs and the attributes for an argument that is a variable or a number."""
    return ({slot: value}, {}) if is_variable(value) else ({}, {attribute: value})


def alike(operands: Sequence[Tensor]) -> Sequence[Tensor]:
    """Operands must have one type. Only a run can tell, since `layers.data` may be fed another than it declares."""
    dtype = operands[0].dtype
    if all(x.dtype == dtype for x in operands):
        return operands
    if context.trace and not context.trace.runnable:
        return [ops.cast(x, dtype) for x in operands]
    raise DTypeError(f"got {' and '.join(str(x.dtype) for x in operands)}, but needs one type; see layers.cast")


def single(x: Tensor, what: str) -> Tensor:
    """The one number of a tensor, without axes. No gradient reaches it."""
    if differ(x.size, 1):
        raise ShapeError(f"got a tensor of shape {x.shape} as its {what}, but needs one number")
    return ops.zeros((), x.dtype) if x.size is UNKNOWN else ops.stop_gradient(ops.reshape(x, ()))


def with_an_axis(x: Tensor) -> Tensor:
    """Nothing is 0-d in Fluid."""
    return x if x.ndim else ops.reshape(x, (1,))


def written(out: Any) -> dict[str, Any] | None:
    """The outputs of a layer that writes to `out`, if it is given one."""
    return None if out is None else {"Out": out}
