"""Layers that give the same elements another shape or order, or repeat them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import UNKNOWN, differ, int32
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops.rules import resolve_axis
from demitasse.paddle.fluid.catalog.amounts import amounts, of_unknown_shape, passed
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = ["expand", "expand_as", "flatten", "reshape", "shape", "squeeze", "transpose", "unsqueeze"]

Reshaped = tuple[Tensor, Callable[[], Tensor]]


def _lowers_both_forms(name: str, **options: Any) -> Callable[[Callable[..., Reshaped]], Callable[..., Reshaped]]:
    """NAME is in the files of early releases. NAME2 has one more output, in which PaddlePaddle kept X's shape."""
    return lambda function: lowers(name, **options)(lowers(f"{name}2", outputs="Out XShape", **options)(function))


def _with_old_shape(y: Tensor, x: Tensor) -> Reshaped:
    return y, lambda: ops.zeros((0, *x.shape), x.dtype)


def reshape(
    x: Var, shape: Any, actual_shape: Var = None, act: str | None = None, inplace: bool = False, name: str | None = None
) -> Var:
    """In `shape`, 0 copies the size of that axis, and one -1 is whatever is left. `actual_shape` overrides it in a run.

    With `inplace`, the result is `x` itself, unless that is persistable or dygraph's.
    """
    helper = LayerHelper("reshape2", name=name, act=act)
    inputs, sizes = passed(helper, shape, "Shape", "ShapeTensor")
    outputs = {"Out": x} if inplace and not in_dygraph_mode() and not getattr(x, "persistable", True) else None
    inputs = inputs or ({} if actual_shape is None else {"Shape": actual_shape})
    return helper.append_activation(helper._apply("reshape2", {"X": x, **inputs}, outputs, shape=sizes))


@_lowers_both_forms("reshape")
def _reshape(
    X: Tensor, Shape: Tensor | None = None, ShapeTensor: list[Tensor] | None = None, *, shape: Sequence[int] = ()
) -> Reshaped:
    sizes = amounts(shape, Shape, ShapeTensor)
    if not sizes or 0 in sizes[X.ndim :]:
        raise ShapeError(f"got the shape {sizes}, but needs sizes, with a 0 only for an axis that {X.shape} has")
    if sizes.count(-1) > 1:
        raise ShapeError(
            f"got the shape {sizes}, but needs at most one -1. In a program, x.shape has -1 for the batch size: "
            "write 0 in its place, which copies the size of that axis"
        )
    sizes = [X.shape[axis] if size == 0 else size for axis, size in enumerate(sizes)]
    return _with_old_shape(ops.reshape(X, sizes), X)


def transpose(x: Var, perm: Sequence[int], name: str | None = None) -> Var:
    """Axis i of the result is axis `perm[i]` of `x`."""
    return LayerHelper("transpose", name=name)._apply("transpose2", {"X": x}, axis=perm)


@_lowers_both_forms("transpose", lod=None, ignores="data_format")
def _transpose(X: Tensor, *, axis: Sequence[int]) -> Reshaped:
    return _with_old_shape(ops.transpose(X, axis), X)


def flatten(x: Var, axis: int = 1, name: str | None = None) -> Var:
    """A matrix, whose rows are the axes before `axis`."""
    return LayerHelper("flatten", name=name)._apply("flatten2", {"X": x}, axis=axis)


@_lowers_both_forms("flatten")
def _flatten(X: Tensor, *, axis: int = 1) -> Reshaped:
    if not 0 <= axis <= X.ndim:
        raise ShapeError(f"got axis={axis}, but needs one from 0 to {X.ndim} for the shape {X.shape}")
    return _with_old_shape(ops.reshape(X, (math.prod(X.shape[:axis]), math.prod(X.shape[axis:]))), X)


def squeeze(input: Var, axes: Sequence[int], name: str | None = None) -> Var:
    """Drop these axes, whose size must be 1. An empty list means all axes of that size."""
    return LayerHelper("squeeze", name=name)._apply("squeeze2", {"X": input}, axes=axes)


@_lowers_both_forms("squeeze")
def _squeeze(X: Tensor, *, axes: Sequence[int] = ()) -> Reshaped:
    named = {resolve_axis(axis, X.ndim, "squeeze") for axis in axes}
    if any(differ(X.shape[axis], 1) for axis in named):
        raise ShapeError(f"got the axes {axes} of the shape {X.shape}, but can drop only axes of size 1")
    sizes = [size for axis, size in enumerate(X.shape) if (axis not in named if named else size != 1)]
    return _with_old_shape(ops.reshape(X, sizes or [1]), X)


def unsqueeze(input: Var, axes: Any, name: str | None = None) -> Var:
    """Insert axes of size 1, one after another."""
    helper = LayerHelper("unsqueeze2", name=name)
    inputs, axes = passed(helper, axes, "AxesTensor", "AxesTensorList")
    return helper._apply("unsqueeze2", {"X": input, **inputs}, axes=None if inputs else axes)


@_lowers_both_forms("unsqueeze")
def _unsqueeze(
    X: Tensor, AxesTensor: Tensor | None = None, AxesTensorList: list[Tensor] | None = None, *, axes: Sequence[int] = ()
) -> Reshaped:
    axes, sizes = amounts(axes, AxesTensor, AxesTensorList), list(X.shape)
    if UNKNOWN in axes:
        return _with_old_shape(of_unknown_shape(X.ndim + len(axes), X.dtype), X)
    for axis in axes:
        sizes.insert(resolve_axis(axis, len(sizes) + 1, "unsqueeze"), 1)
    return _with_old_shape(ops.reshape(X, sizes), X)


def shape(input: Var) -> Var:
    """The sizes that `input` has in a run, in int32."""
    return apply("shape", {"Input": input})


@lowers("shape", lod=None)
def _shape(Input: Tensor) -> Tensor:
    return tensor(list(map(int, Input.shape)), int32)


def expand(x: Var, expand_times: Any, name: str | None = None) -> Var:
    """Tile `x`, so many times along each axis."""
    helper = LayerHelper("expand", name=name)
    inputs, times = passed(helper, expand_times, "ExpandTimes", "expand_times_tensor")
    return helper._apply("expand", {"X": x, **inputs}, expand_times=times)


@lowers("expand")
def _expand(
    X: Tensor,
    ExpandTimes: Tensor | None = None,
    expand_times_tensor: list[Tensor] | None = None,
    *,
    expand_times: Sequence[int] = (),
) -> Tensor:
    times = amounts(expand_times, ExpandTimes, expand_times_tensor)
    if len(times) != X.ndim or any(count < 1 for count in times):
        raise ArgumentError(f"got expand_times={times}, but needs a positive number for each axis of {X.shape}")
    return _tiled(X, times)


def expand_as(x: Var, target_tensor: Var, name: str | None = None) -> Var:
    """Tile `x` until it has the shape of `target_tensor`."""
    return apply("expand_as", {"X": x, "target_tensor": target_tensor}, name)


@lowers("expand_as", lod=None)
def _expand_as(X: Tensor, target_tensor: Tensor) -> Tensor:
    pairs = list(zip(X.shape, target_tensor.shape, strict=False))
    if X.ndim != target_tensor.ndim or any(size == 0 or differ(whole % size, 0) for size, whole in pairs):
        raise ShapeError(f"cannot tile the shape {X.shape} to {target_tensor.shape}: each size must divide the other's")
    return ops.reshape(_tiled(X, [whole // size for size, whole in pairs]), target_tensor.shape)


def _tiled(x: Tensor, times: Sequence[int]) -> Tensor:
    """A broadcast along a new axis before each one that repeats."""
    narrow: list[int] = []
    wide: list[int] = []
    for size, count in zip(x.shape, times, strict=True):
        new = count != 1 and size != 1
        narrow += [1, size] if new else [size]
        wide += [count, size] if new else [count * size]
    sizes = [size * count for size, count in zip(x.shape, times, strict=True)]
    return ops.reshape(ops.broadcast_to(ops.reshape(x, narrow), wide), sizes)
