"""Layers that keep a window of a tensor, and `x[...]`."""

import builtins
from collections.abc import Iterator, Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import is_whole
from demitasse.core.tensor import Tensor
from demitasse.ops.rules import resolve_axes
from demitasse.paddle.fluid.catalog.amounts import LARGEST, amounts, is_variable, passed
from demitasse.paddle.fluid.graph.arithmetic import method
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = ["crop", "crop_tensor", "reverse", "slice", "strided_slice"]

_ALL = builtins.slice(None)
_FAR = 2**30  # beyond any axis; PaddlePaddle can add a size to it within an int32


def slice(input: Var, axes: Sequence[int], starts: Any, ends: Any) -> Var:
    """Keep `start:end` on each of the axes, by Python's rules."""
    return _sliced("slice", input, axes, {"starts": starts, "ends": ends})


def strided_slice(input: Var, axes: Sequence[int], starts: Any, ends: Any, strides: Any) -> Var:
    """Keep `start:end:stride` on each of the axes, by Python's rules; but going back, an end of -1 is before 0."""
    return _sliced("strided_slice", input, axes, {"starts": starts, "ends": ends, "strides": strides})


def _sliced(kind: str, x: Var, axes: Any, bounds: dict[str, Any], dropped: list[int] | None = None) -> Var:
    helper, inputs, attrs = LayerHelper(kind), {"Input": x}, {}
    if not hasattr(axes, "__len__") or is_variable(axes):
        with helper._blamed():
            raise ArgumentError(f"got axes={axes!r}, but needs a list of whole numbers")
    flags = [1] * len(axes)  # -1 where only a run can tell the size
    for name, given in bounds.items():
        if isinstance(given, list | tuple):
            given = [min(max(bound, -LARGEST), LARGEST) if is_whole(bound) else bound for bound in given]
            flags = [-1 if is_variable(bound) else flag for flag, bound in zip(flags, given, strict=False)]
        elif is_variable(given):
            flags = [-1] * len(flags)
        tensors, attrs[name] = passed(helper, given, f"{name.title()}Tensor", f"{name.title()}TensorList")
        inputs |= tensors
    return helper._apply(kind, inputs, axes=axes, infer_flags=flags, decrease_axis=dropped, **attrs)


@lowers("slice")
def _slice(
    Input: Tensor,
    StartsTensor: Tensor | None = None,
    EndsTensor: Tensor | None = None,
    StartsTensorList: list[Tensor] | None = None,
    EndsTensorList: list[Tensor] | None = None,
    *,
    axes: Sequence[int],
    starts: Sequence[int] = (),
    ends: Sequence[int] = (),
    infer_flags: Sequence[int] = (),
    decrease_axis: Sequence[int] = (),
) -> Tensor:
    bounds = amounts(starts, StartsTensor, StartsTensorList), amounts(ends, EndsTensor, EndsTensorList), [1] * len(axes)
    return _window(Input, axes, bounds, infer_flags, decrease_axis)


@lowers("strided_slice")
def _strided_slice(
    Input: Tensor,
    StartsTensor: Tensor | None = None,
    EndsTensor: Tensor | None = None,
    StridesTensor: Tensor | None = None,
    StartsTensorList: list[Tensor] | None = None,
    EndsTensorList: list[Tensor] | None = None,
    StridesTensorList: list[Tensor] | None = None,
    *,
    axes: Sequence[int],
    starts: Sequence[int] = (),
    ends: Sequence[int] = (),
    strides: Sequence[int] = (),
    infer_flags: Sequence[int] = (),
    decrease_axis: Sequence[int] = (),
) -> Tensor:
    bounds = (
        amounts(starts, StartsTensor, StartsTensorList),
        amounts(ends, EndsTensor, EndsTensorList),
        amounts(strides, StridesTensor, StridesTensorList),
    )
    return _window(Input, axes, bounds, infer_flags, decrease_axis)


def _window(
    x: Tensor, axes: Sequence[int], bounds: Sequence[list[int]], flags: Sequence[int], dropped: Sequence[int]
) -> Tensor:
    if any(len(each) != len(axes) for each in bounds):
        raise ArgumentError(f"got the axes {axes}, but needs one of each bound for each: {list(bounds)}")
    key: list[Any] = [_ALL] * x.ndim
    for place, axis in enumerate(resolve_axes(axes, x.ndim, "slice")):
        start, end, step = (each[place] for each in bounds)
        if list(flags[place : place + 1]) != [-1]:  # then an unknown bound is a plain -1 in a list with variables
            start, end, step = int(start), int(end), int(step)
        if step < 0 and end == -1:
            end = -_FAR
        key[axis] = start if axis in dropped else builtins.slice(start, end, step)
    y = x[tuple(key)]
    return y.reshape(y.shape or 1)


@method("__getitem__")
def _getitem(x: Var, key: Any) -> Var:
    """NumPy's rules for integers, slices and `...`, where any number may be a variable of shape [1]."""
    items = list(key) if isinstance(key, tuple) else [key]
    for place in [place for place, item in enumerate(items) if item is ...][:1]:
        items[place : place + 1] = [_ALL] * (len(x.shape) - len(items) + 1)
    picks, dropped = {}, []
    for axis, item in enumerate(items):
        if isinstance(item, builtins.slice):
            if not (item.start is item.stop is item.step is None):
                picks[axis] = _bounds(item)
        elif is_variable(item) or is_whole(item):
            picks[axis] = item, _FAR if is_whole(item) and item == -1 else item + 1, 1
            dropped.append(axis)
        else:
            cure = "layers.gather picks rows, and layers.unsqueeze adds axes"
            raise ArgumentError(f"got the index {item!r}, but needs whole numbers and slices; {cure}")
    if not picks:
        return x
    starts, ends, strides = map(list, zip(*picks.values(), strict=True))
    if all(is_whole(stride) and stride == 1 for stride in strides):
        return _sliced("slice", x, list(picks), {"starts": starts, "ends": ends}, dropped)
    return _sliced("strided_slice", x, list(picks), {"starts": starts, "ends": ends, "strides": strides}, dropped)


@method("__iter__")
def _rows(x: Var) -> Iterator[Var]:
    """Without it, Python would index an axis of unknown size for ever."""
    if not x.shape or x.shape[0] < 0:
        raise ShapeError(f"cannot loop over {x.name} while its program is built: its shape is {x.shape}")
    return (x[index] for index in range(x.shape[0]))


def _bounds(item: Any) -> tuple[Any, Any, Any]:
    step = 1 if item.step is None else item.step
    first, beyond = (-1, -_FAR) if is_whole(step) and step < 0 else (0, _FAR)
    return first if item.start is None else item.start, beyond if item.stop is None else item.stop, step


def reverse(x: Var, axis: int | Sequence[int]) -> Var:
    """Reverse the order along an axis, or several."""
    return apply("reverse", {"X": x}, axis=axis)


@lowers("reverse", lod=None)
def _reverse(X: Tensor, *, axis: Sequence[int]) -> Tensor:
    axes = resolve_axes(axis, X.ndim, "reverse")
    return X[tuple(builtins.slice(None, None, -1) if place in axes else _ALL for place in range(X.ndim))]


def crop_tensor(x: Var, shape: Any = None, offsets: Any = None, name: str | None = None) -> Var:
    """The block of this shape that starts at `offsets`. A size of -1 reaches to the end of its axis."""
    helper = LayerHelper("crop_tensor", name=name)
    starts, offsets = passed(helper, _or_zeros(offsets, x), "Offsets", "OffsetsTensor")
    sizes, shape = passed(helper, shape, "Shape", "ShapeTensor", stand_in=0)
    return helper._apply("crop_tensor", {"X": x, **starts, **sizes}, shape=shape, offsets=offsets)


@lowers("crop_tensor", lod=None)
def _crop_tensor(
    X: Tensor,
    Shape: Tensor | None = None,
    Offsets: Tensor | None = None,
    ShapeTensor: list[Tensor] | None = None,
    OffsetsTensor: list[Tensor] | None = None,
    *,
    offsets: Sequence[int] = (),
    shape: Sequence[int] = (),
) -> Tensor:
    sizes = amounts((), Shape, ShapeTensor) if ShapeTensor or Shape is not None else shape
    if ShapeTensor and len(shape) == len(sizes):  # here a variable leaves a 0 in the attribute
        sizes = [given or size for given, size in zip(shape, sizes, strict=True)]
    return _block(X, sizes, amounts(offsets, Offsets, OffsetsTensor))


def crop(x: Var, shape: Any = None, offsets: Any = None, name: str | None = None) -> Var:
    """Like `crop_tensor`, but a variable as `shape` lends its shape, not its values."""
    inputs = {slot: given for slot, given in (("Y", shape), ("Offsets", offsets)) if is_variable(given)}
    shape, offsets = None if "Y" in inputs else shape, None if "Offsets" in inputs else _or_zeros(offsets, x)
    return apply("crop", {"X": x, **inputs}, name, shape=shape, offsets=offsets)


@lowers("crop", lod=None)
def _crop(
    X: Tensor,
    Y: Tensor | None = None,
    Offsets: Tensor | None = None,
    *,
    offsets: Sequence[int] = (),
    shape: Sequence[int] = (),
) -> Tensor:
    return _block(X, shape if Y is None else Y.shape, amounts(offsets, Offsets))


def _or_zeros(offsets: Any, x: Var) -> Any:
    return [0] * len(x.shape) if offsets is None else offsets


def _block(x: Tensor, shape: Sequence[int], offsets: Sequence[int]) -> Tensor:
    problem = f"cannot crop the shape {list(shape)} at the offsets {list(offsets)} from {x.shape}"
    if not len(shape) == len(offsets) == x.ndim:
        raise ShapeError(f"{problem}: it needs a size and an offset for each axis")
    key, sizes = [], []
    for whole, size, start in zip(x.shape, shape, offsets, strict=True):
        size = whole - start if size == -1 else size
        if start < 0 or size < 1 or start + size > whole:
            raise ShapeError(f"{problem}: the block must lie within it")
        key.append(builtins.slice(start, start + size))
        sizes.append(size)
    return ops.reshape(x[tuple(key)], sizes)
