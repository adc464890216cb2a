"""Runs a net on any number of samples, a batch at a time."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from demitasse.caffe.errors import UsageError
from demitasse.core.spec import Array

Arrays = Mapping[str, Array]


def sample_count(arrays: Arrays) -> int:
    counts = {name: len(array) for name, array in arrays.items()}
    if len(set(counts.values())) != 1:
        raise UsageError(f"got arrays of the lengths {counts}, but needs at least one, and all of one length")
    return next(iter(counts.values()))


def batches(arrays: Arrays, size: int) -> Iterator[dict[str, Array]]:
    """Yield the arrays in pieces of `size`. Zeros fill up the last."""
    for start in range(0, sample_count(arrays) if arrays else 0, size):
        pieces = {name: np.asarray(array[start : start + size]) for name, array in arrays.items()}
        yield {name: np.pad(x, [(0, size - len(x))] + [(0, 0)] * (x.ndim - 1)) for name, x in pieces.items()}


def joined(results: Sequence[Arrays], names: Sequence[str], count: int, size: int) -> dict[str, Array]:
    """Put the batches' results together, without the filling. One that is not by sample, as a loss, stays whole."""
    whole = {}
    for name in names:
        parts = [np.atleast_1d(result[name]) for result in results]
        by_sample = all(len(part) == size and result[name].ndim for part, result in zip(parts, results, strict=True))
        whole[name] = np.concatenate(parts)[: count if by_sample else None] if parts else np.zeros(0, np.float32)
    return whole
