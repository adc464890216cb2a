"""Pooling whose windows follow from the output's size: one that is rounded up, or one that is given."""

import functools
from collections.abc import Sequence

import numpy as np

from demitasse.core.spec import Array, int32, is_known
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops import elementwise as e
from demitasse.ops.index import take
from demitasse.ops.pool import SumPool, avg_pool, max_pool, max_pool_with_positions
from demitasse.ops.shape import flatten, pad, reshape, zeros
from demitasse.ops.window import Window


def window_count(length: int, size: int, stride: int, padding: int, round_up: bool) -> int:
    """Along one axis. `padding` is that of both ends together."""
    return (length + padding - size + (stride - 1 if round_up else 0)) // stride + 1


def pool_every_window(
    x: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[tuple[int, int]],
    *,
    round_up: bool,
    average: bool,
    count_padding: bool,
) -> Tensor:
    """Unlike under `ceil_mode`, a window that misses the picture stays, as 0, and an overhang counts as padding."""
    borders, empty = [], []
    for n, k, s, (before, after) in zip(x.shape[2:], size, stride, padding, strict=True):
        count = window_count(n, k, s, before + after, round_up)
        touching = min(count, (n + before + s - 1) // s)
        borders.append((before, max(0, (touching - 1) * s + k - n - before) if count > 0 else after))
        empty.append((0, max(0, count - touching)))
    if average:
        y = avg_pool(x, size, stride=stride, padding=borders, count_padding=count_padding)
    else:
        y = max_pool(x, size, stride=stride, padding=borders)
    return pad(y, empty) if any(after for _, after in empty) else y


def _bins(length: int, count: int) -> tuple[Array, Array]:
    """Each bin's indices, filled up to one width with repeats of its last; and which of them are no repeats."""
    edges = np.arange(count + 1) * length
    starts, ends = edges[:-1, None] // count, -(-edges[1:, None] // count)
    indices = starts + np.arange((ends - starts).max())
    return np.minimum(indices, ends - 1), indices < ends


def _side_by_side(x: Tensor, tables: Sequence[Array]) -> tuple[Tensor, list[int]]:
    """A picture in which the bins have one size and do not overlap, and that size."""
    for axis, table in enumerate(tables, 2):
        if table.size != x.shape[axis]:
            x = take(x, table.reshape(-1), axis)
    return x, [table.shape[1] for table in tables]


def adaptive_avg_pool(x: Tensor, counts: Sequence[int]) -> Tensor:
    """The mean of each bin. Bin i of m, along a size n, goes from floor(i * n / m) up to ceil((i + 1) * n / m)."""
    if not is_known(x.shape[2:]):
        return zeros((*x.shape[:2], *counts), x.dtype)
    tables, firsts = zip(*map(_bins, x.shape[2:], counts), strict=True)
    spread, size = _side_by_side(x, tables)
    if all(first.all() for first in firsts):
        return avg_pool(spread, size)
    shares = functools.reduce(np.multiply.outer, [(f / f.sum(1, keepdims=True)).reshape(-1) for f in firsts])
    return SumPool(Window.of(len(size), size, size, 0))(spread * tensor(shares, x.dtype))


def adaptive_max_pool(x: Tensor, counts: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The maximum of each of those bins, and its flat position in its picture."""
    if not is_known(x.shape[2:]):
        return zeros((*x.shape[:2], *counts), x.dtype), zeros((*x.shape[:2], *counts), int32)
    tables = [_bins(length, count)[0] for length, count in zip(x.shape[2:], counts, strict=True)]
    spread, size = _side_by_side(x, tables)
    maxima, positions = max_pool_with_positions(spread, size)
    if spread is x:
        return maxima, positions
    origins = np.ravel_multi_index(np.ix_(*(table.reshape(-1) for table in tables)), x.shape[2:])
    return maxima, reshape(take(tensor(origins.reshape(-1), int32), e.maximum(flatten(positions), 0)), maxima.shape)
