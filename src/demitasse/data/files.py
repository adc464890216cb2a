"""Pictures that stay in their files until they are needed."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from demitasse.data import checks
from demitasse.data.blocks import Block, merged
from demitasse.data.decoding import decode
from demitasse.data.pipeline import Pipeline, pipeline_of
from demitasse.data.sampling import Ids

PathLike = str | os.PathLike[str]


def pictures(paths: PathLike | Iterable[PathLike], *, channels: int = 3) -> Pipeline:
    """Give the item (picture,) for each file, in order. For prediction, follow it with the stages used in testing."""
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    return pipeline_of(PictureFiles("", names, checks.channel_count(channels)))


@dataclass(eq=False)
class PictureFiles:
    """The source whose samples are files. Their names are relative to `root`, which saves memory on large sets."""

    root: str
    names: Sequence[str]
    channels: int
    labels: NDArray[np.int64] | None = None
    classes: tuple[str, ...] | None = None
    in_memory = False

    def __len__(self) -> int:
        return len(self.names)

    def read(self, ids: Ids, enough_pixels: int | None) -> Iterable[Block]:
        return merged(self._read_one(one_id, enough_pixels) for one_id in ids[:, None])

    def describe(self, sample: int) -> str:
        return os.path.join(self.root, self.names[sample])

    def _read_one(self, ids: Ids, enough_pixels: int | None) -> Block:
        picture = decode(self.describe(ids[0]), self.channels, enough_pixels)[None]
        return Block(self, ids, (picture,) if self.labels is None else (picture, self.labels[ids]))
