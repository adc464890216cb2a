"""Layers that join tensors, and that cut one into parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import UNKNOWN, differ, is_whole
from demitasse.core.tensor import Tensor
from demitasse.ops.ragged import Ragged, offsets_of
from demitasse.ops.rules import resolve_axis
from demitasse.paddle.fluid.catalog.amounts import amount, amounts, is_variable, of_unknown_shape, passed
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.lowering import dense, lowers
from demitasse.paddle.fluid.graph.operators import as_list
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var

__all__ = ["concat", "split", "stack", "unstack"]


def _is_array(parts: list[Var]) -> bool:
    return len(parts) == 1 and getattr(parts[0], "type", None) is VarType.LOD_TENSOR_ARRAY


def _axis(axis: Any) -> tuple[dict[str, Var], int | None]:
    return ({"AxisTensor": axis}, None) if is_variable(axis) else ({}, axis)


def concat(input: Any, axis: Any = 0, name: str | None = None) -> Var:
    """Join a list of tensors, or those of a tensor array, along an axis that they have."""
    helper, parts = LayerHelper("concat", name=name), as_list(input)
    if _is_array(parts):
        return helper._apply("tensor_array_to_tensor", {"X": parts[0]}, axis=axis, use_stack=False)
    inputs, axis = _axis(axis)
    return helper._apply("concat", {"X": parts, **inputs}, axis=axis)


@lowers("concat")
def _concat(X: list[Any], AxisTensor: Tensor | None = None, *, axis: int = 0) -> Tensor | Ragged:
    parts, axis = [dense(x, "X") for x in X], amount(axis, AxisTensor)
    if axis is UNKNOWN:
        return of_unknown_shape(parts[0].ndim, parts[0].dtype)
    rows = ops.concatenate(parts, axis)
    if axis % rows.ndim or not all(isinstance(x, Ragged) and len(x.offsets) == len(X[0].offsets) for x in X):
        return rows
    levels = zip(*(x.offsets for x in X), strict=True)  # the sequences of one batch follow those of the one before
    return Ragged(rows, [offsets_of(np.concatenate([np.diff(offsets) for offsets in level])) for level in levels])


def stack(x: Any, axis: int | None = 0) -> Var:
    """Join a list of tensors, or those of a tensor array, along a new axis."""
    helper, parts = LayerHelper("stack"), as_list(x)
    if _is_array(parts):
        return helper._apply("tensor_array_to_tensor", {"X": parts[0]}, axis=axis or 0, use_stack=True)
    return helper._apply("stack", {"X": parts}, axis=axis)


@lowers("stack", outputs="Y")
def _stack(X: list[Tensor], *, axis: int = 0) -> Tensor:
    return ops.stack(X, axis)


def split(input: Var, num_or_sections: Any, dim: Any = -1, name: str | None = None) -> list[Var]:
    """Cut into so many equal parts, or into parts of the listed sizes, of which one may be -1 for the rest."""
    helper = LayerHelper("split", name=name)
    if is_whole(dim) and is_variable(input) and -len(input.shape) <= dim < 0:
        dim += len(input.shape)  # PaddlePaddle's operator takes no negative axis
    inputs, axis = _axis(dim)
    if isinstance(num_or_sections, list | tuple):
        sizes, sections = passed(helper, num_or_sections, "", "SectionsTensorList")
        inputs, attrs = inputs | sizes, {"num": 0, "sections": sections}
    else:
        attrs = {"num": num_or_sections}
    return helper._apply_all("split", {"X": input, **inputs}, axis=axis, **attrs)["Out"]


@lowers("split")
def _split(
    X: Tensor,
    AxisTensor: Tensor | None = None,
    SectionsTensorList: list[Tensor] | None = None,
    *,
    sections: Sequence[int] = (),
    num: int = 0,
    axis: int = 0,
) -> list[Tensor]:
    sizes, axis = amounts(sections, None, SectionsTensorList), amount(axis, AxisTensor)
    if (num < 1 and not sizes) or sizes.count(-1) > 1:
        raise ArgumentError(f"got {sizes or num}, but needs a number of parts, or their sizes with at most one -1")
    if axis is UNKNOWN:
        return [of_unknown_shape(X.ndim, X.dtype)] * (num or len(sizes))
    axis = resolve_axis(axis, X.ndim, "split")
    total = X.shape[axis]
    if num > 0 and differ(total % num, 0):
        raise ShapeError(f"cannot cut axis {axis} of the shape {X.shape} into {num} equal parts")
    rest = total - sum(size for size in sizes if size != -1)
    if rest < 0:
        raise ShapeError(f"got the sizes {sizes}, but axis {axis} of the shape {X.shape} is shorter than their sum")
    sizes = [total // num] * num if num > 0 else [rest if size == -1 else size for size in sizes]
    # The reshape tells a part's size where the whole's is unknown.
    parts = zip(ops.split(X, sizes, axis), sizes, strict=True)
    return [part.reshape((*X.shape[:axis], size, *X.shape[axis + 1 :])) for part, size in parts]


def unstack(x: Var, axis: int = 0, num: int | None = None) -> list[Var]:
    """The slices along an axis, without that axis. `num` is their count, needed if the axis's size is unknown."""
    helper = LayerHelper("unstack")
    if num is None and is_variable(x):
        with helper._blamed():
            if (num := x.shape[resolve_axis(axis, len(x.shape), "unstack")]) < 0:
                raise ShapeError(f"axis {axis} of the shape {x.shape} has an unknown size, so it needs `num`")
    return helper._apply_all("unstack", {"X": x}, axis=axis, num=num)["Y"]


@lowers("unstack", outputs="Y", lod=None)
def _unstack(X: Tensor, *, axis: int = 0, num: int) -> list[Tensor]:
    axis = resolve_axis(axis, X.ndim, "unstack")
    if num < 1 or differ(num, X.shape[axis]):
        raise ShapeError(f"got num={num}, but needs the size of axis {axis} of the shape {X.shape}")
    return [part.reshape((*X.shape[:axis], *X.shape[axis + 1 :]) or 1) for part in ops.split(X, [1] * num, axis)]
