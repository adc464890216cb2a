"""The arguments that convolution, pooling and normalisation share: sizes, padding, and where the channels are."""

from collections.abc import Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.tensor import Tensor
from demitasse.core.wording import a_type
from demitasse.ops.rules import per_axis
from demitasse.paddle.fluid.layer_helper import Var

_CHANNELS_LAST = {"NCHW": False, "NCDHW": False, "AnyLayout": False, "NHWC": True, "NDHWC": True}


def shape_of(x: Var, axes: int | None = None, least: int = 1) -> list[int]:
    """The shape of a layer's input, which has so many axes."""
    if not hasattr(x, "stop_gradient"):
        raise DTypeError(f"got {a_type(x)}, but needs a variable")
    if len(x.shape) < least or axes not in (None, len(x.shape)):
        raise ShapeError(f"got an input of shape {tuple(x.shape)}, but needs {axes or f'at least {least}'} axes")
    return list(x.shape)


def require_choice(value: Any, name: str, *choices: str) -> None:
    if value not in choices:
        raise ArgumentError(f"got {name}={value!r}, but needs {' or '.join(map(repr, choices))}")


def is_channels_last(data_format: str) -> bool:
    if data_format not in _CHANNELS_LAST:
        raise ArgumentError(f"got the data format {data_format!r}, but needs 'NCHW' or 'NHWC'")
    return _CHANNELS_LAST[data_format]


def channels_of(x: Var, data_format: str, axes: int | None = None) -> int:
    channels = shape_of(x, axes, least=2)[-1 if is_channels_last(data_format) else 1]
    if channels < 0:
        raise ShapeError(f"got an input of shape {tuple(x.shape)} as {data_format}, but needs to know its channels")
    return channels


def channels_first(x: Tensor, data_format: str, axes: int | None = None) -> Tensor:
    """The engine's order of axes."""
    if x.ndim < 2 or axes not in (None, x.ndim):
        raise ShapeError(f"got an input of shape {x.shape}, but needs {axes or 'at least 2'} axes")
    return ops.moveaxis(x, -1, 1) if is_channels_last(data_format) else x


def in_format(y: Tensor, data_format: str) -> Tensor:
    """Undo `channels_first`."""
    return ops.moveaxis(y, 1, -1) if is_channels_last(data_format) else y


def sizes(value: Any, axes: int, name: str, least: int = 1) -> list[int]:
    """A whole number for each spatial axis, from one or from a list."""
    return list(per_axis(value.tolist() if hasattr(value, "tolist") else value, axes, name, least))


def padding_attributes(padding: Any, axes: int, data_format: str = "NCHW") -> dict[str, Any]:
    """An operator's `paddings` and `padding_algorithm`.

    `padding` is "SAME", "VALID", a number, one or two numbers for each spatial axis, or a pair for every axis.
    """
    if isinstance(padding, str):
        require_choice(padding.upper(), "padding", "SAME", "VALID")
        return {"paddings": [0] * axes, "padding_algorithm": padding.upper()}
    if isinstance(padding, Sequence) and len(padding) == axes + 2 and isinstance(padding[0], Sequence):
        pairs = [sizes(pair, 2, "padding", 0) for pair in padding]
        if any(pairs.pop(-1 if is_channels_last(data_format) else 1) + pairs.pop(0)):
            raise ArgumentError(f"got padding={padding!r}, but cannot pad the batch or the channels")
        padding = [end for pair in pairs for end in pair]
    both_ends = isinstance(padding, Sequence) and len(padding) == 2 * axes
    ends = sizes(padding, 2 * axes if both_ends else axes, "padding", 0)
    return {"paddings": ends[::2] if both_ends and ends[::2] == ends[1::2] else ends, "padding_algorithm": "EXPLICIT"}


def borders(
    sides: Sequence[int], window: Sequence[int], strides: Sequence[int], paddings: Sequence[int], algorithm: str
) -> list[tuple[int, int]]:
    """The padding before and after each side. "SAME" makes room for ceil(side / stride) windows."""
    require_choice(algorithm, "padding_algorithm", "EXPLICIT", "SAME", "VALID")
    if algorithm == "VALID":
        return [(0, 0)] * len(sides)
    if algorithm == "SAME":
        axes = zip(sides, window, sizes(strides, len(sides), "strides"), strict=True)
        totals = [max(0, ((n + s - 1) // s - 1) * s + k - n) for n, k, s in axes]
        return [(total // 2, total - total // 2) for total in totals]
    if len(paddings) == 2 * len(sides):
        return list(zip(paddings[::2], paddings[1::2], strict=True))
    return [(end, end) for end in sizes(paddings, len(sides), "paddings", 0)]


def with_overhang(
    padding: Sequence[tuple[int, int]], sides: Sequence[int], window: Sequence[int], limits: Sequence[int]
) -> list[tuple[int, int]]:
    """Fluid's count of windows rounds towards zero, so a side that is short of one by less than `limits` has one."""
    lacks = [k - n - sum(ends) for ends, n, k in zip(padding, sides, window, strict=True)]
    axes = zip(padding, lacks, limits, strict=True)
    return [(before, after + lack if 0 < lack < limit else after) for (before, after), lack, limit in axes]
