"""Layers that pad a tensor, or resize the pictures in it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.spec import UNKNOWN
from demitasse.core.tensor import Tensor
from demitasse.ops.resampling import Alignment, extend, resample
from demitasse.paddle.fluid.catalog.amounts import amounts, is_variable, passed
from demitasse.paddle.fluid.graph.lowering import lowers, numbers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = [
    "image_resize",
    "image_resize_short",
    "pad",
    "pad2d",
    "resize_bilinear",
    "resize_nearest",
    "resize_trilinear",
]

_SPATIAL_AXES = {"bilinear": 2, "nearest": 2, "trilinear": 3}


def pad(x: Var, paddings: Sequence[int], pad_value: float = 0.0, name: str | None = None) -> Var:
    """`paddings` has the widths before and after the first axis, then those of the second, and so on."""
    return apply("pad", {"X": x}, name, paddings=paddings, pad_value=pad_value)


@lowers("pad")
def _pad(X: Tensor, *, paddings: Sequence[int], pad_value: float = 0.0) -> Tensor:
    if len(paddings) != 2 * X.ndim:
        raise ShapeError(f"got {len(paddings)} paddings, but needs two for each axis of {X.shape}")
    value = pad_value if X.dtype.kind == "f" else int(pad_value)
    return ops.pad(X, list(zip(paddings[::2], paddings[1::2], strict=True)), value)


def pad2d(
    input: Var,
    paddings: Any = [0, 0, 0, 0],  # noqa: B006
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Var:
    """Pad pictures at the top, bottom, left and right. The mode is "constant", "reflect" or "edge"."""
    inputs, paddings = ({"Paddings": paddings}, []) if is_variable(paddings) else ({}, paddings)
    attrs = {"paddings": paddings, "mode": mode, "pad_value": pad_value, "data_format": data_format}
    return apply("pad2d", {"X": input, **inputs}, name, **attrs)


@lowers("pad2d")
def _pad2d(
    X: Tensor,
    Paddings: Tensor | None = None,
    *,
    paddings: Sequence[int] = (),
    pad_value: float = 0.0,
    mode: str = "constant",
    data_format: str = "NCHW",
) -> Tensor:
    widths, (rows, columns) = amounts(paddings, Paddings), _spatial_axes(X, 2, data_format)
    if len(widths) != 4:
        raise ArgumentError(f"got the paddings {widths}, but needs [top, bottom, left, right]")
    if mode not in ("constant", "reflect", "edge"):
        raise ArgumentError(f"got mode={mode!r}, but needs 'constant', 'reflect' or 'edge'")
    borders = [0 if width < 0 else width for width in widths]
    if mode == "constant":
        y = _pad(X, paddings=[*[0, 0] * rows, *borders, *[0, 0] * (3 - columns)], pad_value=pad_value)
    else:
        y = extend(X, rows, borders[0], borders[1], mirror=mode == "reflect")
        y = extend(y, columns, borders[2], borders[3], mirror=mode == "reflect")
    if borders == widths:
        return y
    top, bottom, left, right = (-width if width < 0 else 0 for width in widths)  # a negative width crops
    return y[(*[slice(None)] * rows, slice(top, -bottom or None), slice(left, -right or None))]


def _spatial_axes(x: Tensor, count: int, layout: str) -> range:
    if layout not in ("NCHW", "NHWC"):
        raise ArgumentError(f"got data_format={layout!r}, but needs 'NCHW' or 'NHWC'")
    if x.ndim != count + 2:
        raise ShapeError(f"got the shape {x.shape}, but needs {count + 2} axes")
    return range(2, x.ndim) if layout == "NCHW" else range(1, x.ndim - 1)


def image_resize(
    input: Var,
    out_shape: Any = None,
    scale: Any = None,
    name: str | None = None,
    resample: str = "BILINEAR",
    actual_shape: Var = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Var:
    """Resize to `out_shape`, or else by `scale`. `actual_shape` overrides both in a run.

    Unless the corner pixels are aligned, pixel i comes from `i * old / new` if `align_mode` is 1, and from
    `(i + 0.5) * old / new - 0.5` if it is 0.

    `resample` is "BILINEAR", "NEAREST" or "TRILINEAR".
    """
    method = str(resample).lower()
    helper = LayerHelper(f"{method}_interp", name=name)
    with helper._blamed():
        if resample not in map(str.upper, _SPATIAL_AXES):
            raise ArgumentError(f"got resample={resample!r}, but needs 'BILINEAR', 'TRILINEAR' or 'NEAREST'")
        axes = "dhw"[-_SPATIAL_AXES[method] :]
        layouts = {f"NC{axes.upper()}": "NCHW", f"N{axes.upper()}C": "NHWC"}
        if data_format not in layouts:
            raise ArgumentError(f"got data_format={data_format!r}, but needs one of {list(layouts)}")
        if not (out_shape is None or is_variable(out_shape) or _is_list(out_shape, len(axes))):
            raise ArgumentError(f"got out_shape={out_shape!r}, but needs {len(axes)} sizes")
    inputs, sizes = passed(helper, out_shape, "OutSize", "SizeTensor")
    attrs: dict[str, Any] = {"out_d": -1, "out_h": -1, "out_w": -1}
    attrs |= {f"out_{axis}": _truncated(size) for axis, size in zip(axes, sizes or (), strict=False)}
    if out_shape is None:
        inputs, attrs["scale"] = ({"Scale": scale}, None) if is_variable(scale) else ({}, scale)
    if actual_shape is not None:
        inputs["OutSize"] = actual_shape
    attrs |= {"align_corners": align_corners, "align_mode": align_mode, "data_layout": layouts[data_format]}
    return helper._apply(helper.layer_type, {"X": input, **inputs}, interp_method=method, **attrs)


def _is_list(value: Any, length: int) -> bool:
    return isinstance(value, list | tuple) and len(value) == length


def _truncated(size: Any) -> Any:
    return int(size) if isinstance(size, float | np.floating) else size


@lowers("bilinear_interp", "nearest_interp", "trilinear_interp", lod=None)
def _interpolate(
    X: Tensor,
    OutSize: Tensor | None = None,
    SizeTensor: list[Tensor] | None = None,
    Scale: Tensor | None = None,
    *,
    data_layout: str = "NCHW",
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0.0,
    interp_method: str = "bilinear",
    align_corners: bool = True,
    align_mode: int = 1,
) -> Tensor:
    if interp_method not in _SPATIAL_AXES or align_mode not in (0, 1):
        raise ArgumentError(
            f"got the method {interp_method!r} and align_mode={align_mode}, but needs one of {list(_SPATIAL_AXES)}, "
            "and 0 or 1"
        )
    axes, linear = _spatial_axes(X, _SPATIAL_AXES[interp_method], data_layout), interp_method != "nearest"
    if linear and X.dtype.kind != "f":
        raise DTypeError(f"got {X.dtype}, but needs floats; convert with layers.cast")
    sizes = [out_d, out_h, out_w][-len(axes) :]
    if Scale is not None:
        scale = numbers(ops.reshape(Scale, 1))[0]
    if scale is UNKNOWN or scale > 0:
        sizes = [_scaled(X.shape[axis], scale) for axis in axes]
    sizes = amounts(sizes, OutSize, SizeTensor)
    if len(sizes) != len(axes) or any(size < 1 for size in sizes):
        raise ArgumentError(f"needs an out_shape, or a scale, that gives {len(axes)} positive sizes, but got {sizes}")
    alignment: Alignment = "ends" if align_corners else "edges" if linear and align_mode == 0 else "start"
    for axis, size in zip(axes, sizes, strict=True):
        X = resample(X, axis, size, alignment, linear)
    return X


def _scaled(size: int, scale: float) -> int:
    """PaddlePaddle multiplies in float32, where 10 * 0.7 is 7."""
    return UNKNOWN if UNKNOWN in (size, scale) else int(np.float32(size) * np.float32(scale))


def resize_bilinear(
    input: Var,
    out_shape: Any = None,
    scale: Any = None,
    name: str | None = None,
    actual_shape: Var = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Var:
    """`image_resize` between the four nearest pixels."""
    return image_resize(input, out_shape, scale, name, "BILINEAR", actual_shape, align_corners, align_mode, data_format)


def resize_trilinear(
    input: Var,
    out_shape: Any = None,
    scale: Any = None,
    name: str | None = None,
    actual_shape: Var = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCDHW",
) -> Var:
    """`image_resize` of volumes, between the eight nearest voxels."""
    options = actual_shape, align_corners, align_mode, data_format
    return image_resize(input, out_shape, scale, name, "TRILINEAR", *options)


def resize_nearest(
    input: Var,
    out_shape: Any = None,
    scale: Any = None,
    name: str | None = None,
    actual_shape: Var = None,
    align_corners: bool = True,
    data_format: str = "NCHW",
) -> Var:
    """`image_resize` that copies the nearest pixel, or without `align_corners` the one at or before the place."""
    return image_resize(input, out_shape, scale, name, "NEAREST", actual_shape, align_corners, 1, data_format)


def image_resize_short(input: Var, out_short_len: int, resample: str = "BILINEAR") -> Var:
    """Resize pictures in proportion, so that their shorter side gets this length."""
    if len(input.shape) != 4 or (short := min(input.shape[2:])) < 1:
        raise ShapeError(f"image_resize_short got the shape {input.shape}, but needs N, C and a known height and width")
    sizes = [int(size * (out_short_len / short) + 0.5) for size in input.shape[2:]]
    return image_resize(input, sizes, resample=resample)
