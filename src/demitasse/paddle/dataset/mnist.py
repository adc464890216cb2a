"""Handwritten digits. A sample is (784 float32 pixels from -1 to 1, the digit)."""

from pathlib import Path

import numpy as np

from demitasse.data import downloads
from demitasse.data.datasets import ADDRESSES, CHECKSUMS, idx_names
from demitasse.data.formats import read_idx, reporting_damage
from demitasse.paddle.dataset._files import data_file, remembered
from demitasse.paddle.reader.protocol import Reader, Samples
from demitasse.paddle.unsupported import refusing

__all__ = ["fetch", "test", "train"]
__getattr__ = refusing(__name__, __all__)

URL_PREFIX = ADDRESSES["mnist"]
_NAMES = *idx_names("train"), *idx_names("test")
TRAIN_IMAGE_URL, TRAIN_LABEL_URL, TEST_IMAGE_URL, TEST_LABEL_URL = (URL_PREFIX + name for name in _NAMES)
TRAIN_IMAGE_MD5, TRAIN_LABEL_MD5, TEST_IMAGE_MD5, TEST_LABEL_MD5 = (CHECKSUMS["mnist"][name] for name in _NAMES)

_LEVELS = np.arange(256, dtype=np.float32) / 255 * 2 - 1
_read_idx = remembered(read_idx)


def train() -> Reader:
    """The 60,000 training digits."""
    return _reader(*downloads.fetch(_data_files()[:2]))


def test() -> Reader:
    """The 10,000 test digits."""
    return _reader(*downloads.fetch(_data_files()[2:]))


def fetch() -> None:
    """Download the files that are not there."""
    downloads.fetch(_data_files())


def _data_files() -> list[downloads.DataFile]:
    return [
        data_file(TRAIN_IMAGE_URL, "mnist", TRAIN_IMAGE_MD5),
        data_file(TRAIN_LABEL_URL, "mnist", TRAIN_LABEL_MD5),
        data_file(TEST_IMAGE_URL, "mnist", TEST_IMAGE_MD5),
        data_file(TEST_LABEL_URL, "mnist", TEST_LABEL_MD5),
    ]


def _reader(picture_file: Path, label_file: Path) -> Reader:
    def digits() -> Samples:
        pictures, labels = _read_idx(picture_file, 3), read_idx(label_file, 1)
        with reporting_damage(label_file):
            if len(labels) != len(pictures):
                raise ValueError(f"it holds {len(labels)} labels, but {picture_file.name} has {len(pictures)} pictures")
        for picture, label in zip(pictures, labels.tolist(), strict=True):
            yield _LEVELS.take(picture.ravel()), label

    return digits
