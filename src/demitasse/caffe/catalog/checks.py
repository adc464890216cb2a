"""Checks of options and shapes that several families make."""

from collections.abc import Sequence
from typing import Any

from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.core.errors import ShapeError
from demitasse.core.tensor import Tensor


def axis_of(x: Tensor, axis: int, field: str = "axis") -> int:
    """An option that names an axis of `x`, counted from the front."""
    if not -x.ndim <= axis < x.ndim:
        needed = f"one from {-x.ndim} to {x.ndim - 1}" if x.ndim else "a bottom that has axes"
        raise ShapeError(f"got {field}: {axis} for a bottom of shape {x.shape}, but needs {needed}")
    return axis % x.ndim


def positive(options: Any, field: str) -> int:
    """The value of a field that counts something."""
    value: int = getattr(options, field)
    if value < 1:
        found = f"{field}: {value}" if options.HasField(field) else f"no {field}"
        raise DefinitionError(f"got {found}, but needs {field} to be at least 1")
    return value


def require_pictures(x: Tensor) -> None:
    if x.ndim != 4:
        raise ShapeError(f"got a bottom of shape {x.shape}, but needs four axes: (num, channels, height, width)")


def require_one_shape(bottoms: Sequence[Tensor]) -> None:
    if any(x.shape != bottoms[0].shape for x in bottoms):
        raise ShapeError(f"got bottoms of shape {listed_shapes(bottoms)}, but needs them all equal")


def require_tops(layer: FunctionLayer, count: int, reason: str) -> None:
    if layer.top_count != count:
        raise DefinitionError(f"got {layer.top_count} top(s), but needs {count}: {reason}")


def refuse_in_place(layer: FunctionLayer) -> None:
    if shared := [name for name in layer.layer_param.top if name in layer.layer_param.bottom]:
        raise DefinitionError(f"got {shared[0]!r} as both bottom and top, but cannot work in place; rename the top")


def listed_shapes(bottoms: Sequence[Tensor]) -> str:
    return " and ".join(str(x.shape) for x in bottoms)
