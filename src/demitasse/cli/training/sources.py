"""What `--data` and `--test-data` name: a data set, a folder or a list file."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demitasse import data
from demitasse.core.errors import ArgumentError, DataError, MissingFileError
from demitasse.core.warning import warn
from demitasse.data import Pipeline


class DataSet(NamedTuple):
    split: Callable[[str], Pipeline]
    channels: int
    flip: bool  # whether a mirror image keeps its class


DATA_SETS = {
    "sample": DataSet(data.sample, 1, flip=True),
    "mnist": DataSet(data.mnist, 1, flip=False),
    "fashion-mnist": DataSet(data.fashion_mnist, 1, flip=True),
    "cifar10": DataSet(data.cifar10, 3, flip=True),
    "cifar100": DataSet(data.cifar100, 3, flip=True),
}
HELD_OUT = 0.1
MOST_CLASSES = 100_000  # a higher label in a list is likelier an identifier, and its model would fill the memory


@dataclass(frozen=True)
class Splits:
    train: Pipeline
    test: Pipeline
    classes: tuple[str, ...]
    channels: int
    held_out: bool

    def digest(self) -> str:
        """Changes when a class or a picture is added, removed or relabelled."""
        summary = self.classes, self.train.labels().tolist(), self.test.labels().tolist()
        return hashlib.sha256(ascii(summary).encode()).hexdigest()[:16]


def located(source: str) -> str:
    """Spell a source so that it means the same in any working directory. A data set's name stays as it is."""
    if source in DATA_SETS:
        return source
    path = os.path.expanduser(source)
    if not os.path.exists(path):
        raise MissingFileError(f"there is no folder or list file '{source}', nor is it one of {', '.join(DATA_SETS)}")
    return os.path.realpath(path)


def open_splits(source: str, test_source: str | None, root: str | None) -> Splits:
    if root and not any(name and _is_list(name) for name in (source, test_source)):
        raise ArgumentError("--root says where a list file's pictures are, but no list file was given")
    channels = DATA_SETS[source].channels if source in DATA_SETS else 3
    train = _open(source, "train", root, None, channels)
    classes = _classes_of(train, source)
    if test_source or _has_test_split(source):
        test = _open(test_source or source, "test", root, classes, channels)
        if test.classes != classes:
            raise DataError(f"{test_source} has other classes than {source}, so it cannot test that model")
        return Splits(train, test, classes, channels, held_out=False)
    if np.bincount(train.labels()).max() < 2:
        raise DataError(f"{source} has only one picture a class, so none is left to test on; add more, or --test-data")
    one_of_each = len(np.unique(train.labels())) / len(train)
    return Splits(*train.split(min(max(HELD_OUT, one_of_each), 0.5)), classes, channels, held_out=True)


def _is_list(source: str) -> bool:
    return source not in DATA_SETS and not os.path.isdir(source)


def _has_test_split(source: str) -> bool:
    return source in DATA_SETS or (os.path.isdir(source) and data.has_test_split(source))


def _open(source: str, split: str, root: str | None, classes: tuple[str, ...] | None, channels: int) -> Pipeline:
    if source in DATA_SETS:
        return DATA_SETS[source].split(split)
    if _is_list(source):
        return data.list_file(source, root, classes=classes, channels=channels)
    return data.folder(source, split if data.has_test_split(source) else None, classes=classes, channels=channels)


def _classes_of(train: Pipeline, source: str) -> tuple[str, ...]:
    """A list file has no names for its classes, so they go by their labels."""
    labels = np.unique(train.labels())
    if len(labels) < 2:
        raise DataError(f"{source} has pictures of only one class, but a classifier needs at least two")
    if train.classes:
        return train.classes
    count = int(labels[-1]) + 1
    if count > MOST_CLASSES:
        raise DataError(f"{source} has the label {count - 1}, but needs labels from 0 to at most {MOST_CLASSES - 1}")
    if len(unused := np.setdiff1d(np.arange(count), labels)):
        others = f" or {len(unused) - 1} others" if len(unused) > 1 else ""
        message = f"{source} has no picture with the label {unused[0]}{others}; labels count from 0"
        warn(message)
    return tuple(map(str, range(count)))
