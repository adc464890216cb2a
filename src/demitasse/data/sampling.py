"""Random choices about samples, made by hashing.

Nothing here has state, so no choice depends on the thread, the batch or the order in which it is made.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]
"""Positions of samples in their source. A sample keeps its id through every shuffle and split."""


def uniform(purpose: str, seed: int, epoch: int, ids: Ids, count: int) -> NDArray[np.float64]:
    """Return `count` rows of numbers in [0, 1), with a column for each sample.

    `purpose` keeps apart stages that were given the same seed.
    """
    key = np.frombuffer(hashlib.shake_128(f"{purpose} {seed} {epoch}".encode()).digest(8 * count), "<u8")
    # SplitMix64: each row is one stream, entered at the sample's id.
    bits = key[:, None] + ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    numbers: NDArray[np.float64] = ((bits ^ (bits >> 31)) >> 11) * 2.0**-53
    return numbers


def shuffled(ids: Ids, seed: int, epoch: int) -> Ids:
    """Return a permutation of `ids`."""
    return ids[np.argsort(uniform("shuffle", seed, epoch, ids, 1)[0], kind="stable")]


def held_out(ids: Ids, labels: NDArray[np.int64], fraction: float, seed: int) -> NDArray[np.bool_]:
    """Mark `fraction` of the samples of each label."""
    _, counts = np.unique(labels, return_counts=True)
    ends = np.cumsum(counts)
    # Rounding the running total keeps the whole right, even when each class's share is under a half.
    quotas = np.diff(np.rint(ends * fraction), prepend=0)
    if counts.max(initial=0) > 1:
        quotas = np.minimum(quotas, counts - 1)  # training must see every class
    by_label = np.lexsort((uniform("split", seed, 0, ids, 1)[0], labels))
    marks = np.empty(len(ids), bool)
    marks[by_label] = np.arange(len(ids)) < np.repeat(ends - counts + quotas, counts)
    return marks
