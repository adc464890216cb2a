"""Data sets that are read by index."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError
from demitasse.ops.rules import whole_number
from demitasse.paddle.reader import batch
from demitasse.paddle.unsupported import refusing

__all__ = ["BatchSampler", "Dataset"]
__getattr__ = refusing(__name__, __all__)


class Dataset:
    """A subclass gives its samples by `__getitem__`, and their number by `__len__`."""

    def __getitem__(self, idx: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a method __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} needs a method __len__")


class BatchSampler:
    """Gives the indices of each batch, out of a data set's or out of `indices`. `np.random.seed` fixes a shuffle."""

    def __init__(
        self,
        dataset: Dataset | None = None,
        indices: Sequence[int] | None = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        with locating("BatchSampler"):
            if (dataset is None) == (indices is None):
                raise ArgumentError("needs either a dataset or indices")
            self.batch_size = whole_number(batch_size, "batch_size", 1)
        self.indices = list(range(len(dataset or ())) if indices is None else indices)
        self.shuffle, self.drop_last = shuffle, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        if self.shuffle:
            np.random.shuffle(self.indices)
        return iter(batch(self.indices.copy().__iter__, self.batch_size, self.drop_last)())

    def __len__(self) -> int:
        whole, left = divmod(len(self.indices), self.batch_size)
        return whole + bool(left and not self.drop_last)
