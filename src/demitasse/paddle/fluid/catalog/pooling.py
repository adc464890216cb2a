"""Pooling."""

from collections.abc import Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError
from demitasse.core.tensor import Tensor
from demitasse.ops.covering_pool import adaptive_avg_pool, adaptive_max_pool, pool_every_window
from demitasse.paddle.fluid.catalog.windows import (
    borders,
    channels_first,
    in_format,
    padding_attributes,
    require_choice,
    sizes,
    with_overhang,
)
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply, blaming

__all__ = ["adaptive_pool2d", "pool2d"]


def pool_attributes(
    pool_size: Any,
    pool_type: str,
    pool_stride: Any,
    pool_padding: Any,
    global_pooling: bool,
    ceil_mode: bool,
    exclusive: bool,
    data_format: str = "NCHW",
) -> dict[str, Any]:
    """The attributes of the operator pool2d, from a layer's arguments."""
    require_choice(pool_type, "pool_type", "max", "avg")
    padding = padding_attributes(pool_padding, 2, data_format)
    if ceil_mode and padding["padding_algorithm"] == "VALID":
        raise ArgumentError('got ceil_mode=True, which pads, with pool_padding="VALID"')
    return padding | {
        "pooling_type": pool_type,
        "ksize": sizes(pool_size, 2, "pool_size", -1 if global_pooling else 1),
        "strides": sizes(pool_stride, 2, "pool_stride", -1 if global_pooling else 1),
        "global_pooling": global_pooling,
        "ceil_mode": ceil_mode,
        "exclusive": exclusive,
        "data_format": data_format,
    }


def pool2d(
    input: Var,
    pool_size: Any = -1,
    pool_type: str = "max",
    pool_stride: Any = 1,
    pool_padding: Any = 0,
    global_pooling: bool = False,
    use_cudnn: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
    exclusive: bool = True,
    data_format: str = "NCHW",
) -> Var:
    """The "max" or "avg" of each window, or of the whole picture. An `exclusive` mean leaves out the padding.

        a side s becomes (s + 2 * pool_padding - pool_size) // pool_stride + 1, rounded up with ceil_mode

    The stride is 1 by default, not the window's size.
    """
    with blaming("pool2d"):
        attrs = pool_attributes(
            pool_size, pool_type, pool_stride, pool_padding, global_pooling, ceil_mode, exclusive, data_format
        )
    return apply("pool2d", {"X": input}, name, use_cudnn=use_cudnn, **attrs)


def adaptive_pool2d(
    input: Var, pool_size: Any, pool_type: str = "max", require_index: bool = False, name: str | None = None
) -> Any:
    """Pools to an output of `pool_size`. With `require_index`, it also returns each maximum's flat position.

    Along a side of s pixels, bin i of n covers those from floor(i * s / n) up to ceil((i + 1) * s / n).
    """
    with blaming("adaptive_pool2d"):
        require_choice(pool_type, "pool_type", "max", "avg")
        attrs = {"pooling_type": pool_type, "ksize": sizes(pool_size, 2, "pool_size"), "adaptive": True}
        if require_index and pool_type == "avg":
            raise ArgumentError('got require_index=True, but only pool_type="max" has positions')
    if pool_type == "avg":
        return apply("pool2d", {"X": input}, name, **attrs)
    made = LayerHelper("max_pool2d_with_index", name=name)._apply_all("max_pool2d_with_index", {"X": input}, **attrs)
    return (made["Out"][0], made["Mask"][0]) if require_index else made["Out"][0]


@lowers("pool2d")
def _pool2d(
    X: Tensor,
    *,
    pooling_type: str,
    ksize: Sequence[int],
    global_pooling: bool = False,
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    exclusive: bool = True,
    adaptive: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    padding_algorithm: str = "EXPLICIT",
) -> Tensor:
    require_choice(pooling_type, "pooling_type", "max", "avg")
    x, average = channels_first(X, data_format, 4), pooling_type == "avg"
    if global_pooling or adaptive:
        counts = sizes(1 if global_pooling else ksize, 2, "ksize")
        return in_format(adaptive_avg_pool(x, counts) if average else adaptive_max_pool(x, counts)[0], data_format)
    size, stride = sizes(ksize, 2, "ksize"), sizes(strides, 2, "strides")
    padding = borders(x.shape[2:], size, stride, paddings, padding_algorithm)
    padding = with_overhang(padding, x.shape[2:], size, [2 * step - 1 if ceil_mode else step for step in stride])
    y = pool_every_window(x, size, stride, padding, round_up=ceil_mode, average=average, count_padding=not exclusive)
    return in_format(y, data_format)


@lowers("max_pool2d_with_index", outputs="Out Mask", ignores="pooling_type")
def _max_pool2d_with_index(
    X: Tensor,
    *,
    ksize: Sequence[int],
    global_pooling: bool = False,
    adaptive: bool = False,
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
) -> tuple[Tensor, Tensor]:
    x = channels_first(X, "NCHW", 4)
    if global_pooling or adaptive:
        return adaptive_max_pool(x, sizes(1 if global_pooling else ksize, 2, "ksize"))
    return ops.max_pool_with_positions(x, ksize, stride=strides, padding=paddings)
