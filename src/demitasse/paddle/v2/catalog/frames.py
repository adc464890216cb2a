"""How a row is read as a picture of (channels, height, width)."""

import math
from collections.abc import Sequence

from demitasse.core.context import located
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.tensor import Tensor
from demitasse.ops.rules import per_axis, whole_number
from demitasse.paddle.v2.catalog.draft import require_layer
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output

Pair = int | Sequence[int]


def channels_of(input: Node, num_channels: int | None) -> int:
    require_layer(input)
    if num_channels is None and input.num_filters is None:
        raise ArgumentError(f"needs num_channels, since {input.name} does not tell how many it has")
    channels = whole_number(input.num_filters if num_channels is None else num_channels, "num_channels", 1)
    if input.size % channels:
        raise ShapeError(f"got {input.name} of size {input.size}, but needs a multiple of its {channels} channels")
    return channels


def frame_of(input: Node, num_channels: int | None) -> list[int]:
    """A picture whose height and width nobody gave is as square as can be."""
    channels = channels_of(input, num_channels)
    pixels = input.size // channels
    width = input.width or math.isqrt(pixels)
    height = input.height or pixels // width
    if height * width != pixels:
        advice = "check num_channels" if input.width else "give the data layer a height and a width"
        raise ShapeError(
            f"cannot read {input.name}, of size {input.size}, as {channels} x {height} x {width}; {advice}"
        )
    return [channels, height, width]


def y_and_x(x: Pair, y: int | None, name: str, least: int = 1) -> list[int]:
    """A plain argument is for the width, and for the height too unless `NAME_y` is given. A pair is (x, y)."""
    across, down = per_axis(x, 2, name, least)
    return [down if y is None else whole_number(y, f"{name}_y", least), across]


def picture(x: Output, frame: Sequence[int]) -> Tensor:
    """An array that was fed with a height and a width keeps them."""
    channels, height, width = frame
    if x.dense.ndim == 4:
        if math.prod(x.dense.shape[2:]) != height * width:
            problem = f"got pictures of shape {x.dense.shape[1:]}, but needs (channels, height, width) = {tuple(frame)}"
            raise located(ShapeError(problem), "picture")
        return x.dense
    return x.dense.reshape(x.rows, channels, height, width)
