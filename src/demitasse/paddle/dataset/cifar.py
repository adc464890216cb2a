"""Small photographs. A sample is (3,072 float32 values from 0 to 1, in planes of red, green and blue; the class)."""

import operator
from pathlib import Path

import numpy as np

from demitasse.data import downloads
from demitasse.data.blocks import Array
from demitasse.data.datasets import ADDRESSES, CHECKSUMS
from demitasse.data.formats import pickled_dicts, reporting_damage
from demitasse.paddle.dataset._files import data_file, fetched, remembered
from demitasse.paddle.reader.protocol import Reader, Samples
from demitasse.paddle.unsupported import refusing

__all__ = ["fetch", "test10", "test100", "train10", "train100"]
__getattr__ = refusing(__name__, __all__)

URL_PREFIX = ADDRESSES["cifar"]
_NAMES = "cifar-10-python.tar.gz", "cifar-100-python.tar.gz"
CIFAR10_URL, CIFAR100_URL = (URL_PREFIX + name for name in _NAMES)
CIFAR10_MD5, CIFAR100_MD5 = (CHECKSUMS["cifar"][name] for name in _NAMES)

_VALUES = 3 * 32 * 32


def train10(cycle: bool = False) -> Reader:
    """The 50,000 training pictures of CIFAR-10; with `cycle`, over and over."""
    return _reader(fetched(_data_files()[0]), "data_batch", cycle)


def test10(cycle: bool = False) -> Reader:
    """The 10,000 test pictures of CIFAR-10; with `cycle`, over and over."""
    return _reader(fetched(_data_files()[0]), "test_batch", cycle)


def train100() -> Reader:
    """The 50,000 training pictures of CIFAR-100."""
    return _reader(fetched(_data_files()[1]), "train", cycle=False)


def test100() -> Reader:
    """The 10,000 test pictures of CIFAR-100."""
    return _reader(fetched(_data_files()[1]), "test", cycle=False)


def fetch() -> None:
    """Download the archives that are not there."""
    downloads.fetch(_data_files())


def _data_files() -> list[downloads.DataFile]:
    return [data_file(CIFAR10_URL, "cifar", CIFAR10_MD5), data_file(CIFAR100_URL, "cifar", CIFAR100_MD5)]


def _reader(path: Path, part_of_name: str, cycle: bool) -> Reader:
    def pictures() -> Samples:
        while True:
            for rows, labels in _batches(path, part_of_name):
                for row, label in zip(rows, labels, strict=True):
                    yield np.divide(row, 255, dtype=np.float32), label
            if not cycle:
                return

    return pictures


@remembered
def _batches(path: Path, part_of_name: str) -> list[tuple[Array, list[int]]]:
    batches = []
    for name, batch in pickled_dicts(path, lambda name: part_of_name in name):
        with reporting_damage(path):
            rows = np.asarray(batch["data"])
            labels = list(map(operator.index, batch["fine_labels" if "fine_labels" in batch else "labels"]))
            if rows.dtype != np.uint8 or rows.shape != (len(labels), _VALUES):
                needed = f"its {len(labels)} labels need uint8 of the shape {len(labels), _VALUES}"
                raise ValueError(f"{name} holds {rows.dtype} of the shape {rows.shape}, but {needed}")
        batches.append((rows, labels))
    with reporting_damage(path):
        if not any(labels for _, labels in batches):
            raise ValueError(f"it has no pictures under a name with {part_of_name!r}")
    return batches
