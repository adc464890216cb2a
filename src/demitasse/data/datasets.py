"""The well-known data sets."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from demitasse.core.errors import ArgumentError
from demitasse.data.downloads import DataFile, fetch
from demitasse.data.formats import as_text, pickled_dicts, read_idx, reporting_damage
from demitasse.data.memory import arrays
from demitasse.data.pipeline import Pipeline

ADDRESSES = {
    "mnist": "https://storage.googleapis.com/cvdf-datasets/mnist/",
    "fashion-mnist": "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    "cifar": "https://www.cs.toronto.edu/~kriz/",
}
CHECKSUMS = {
    "mnist": {
        "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    },
    "fashion-mnist": {
        "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    },
    "cifar": {
        "cifar-10-python.tar.gz": "c58f30108f718f92721af3b95e74349a",
        "cifar-100-python.tar.gz": "eb9058c3a382ffc7106e4002c42a8d85",
    },
}
SAMPLE_FOLDER = Path(__file__).with_name("fashion_sample")
DIGITS = tuple("0123456789")
CLOTHES = "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"


def mnist(split: str) -> Pipeline:
    """Handwritten digits, grey, 28 by 28: 60,000 in "train" and 10,000 in "test". Downloaded at first use."""
    return _idx_set(_files("mnist", idx_names(split)), DIGITS)


def fashion_mnist(split: str) -> Pipeline:
    """Clothes of 10 kinds, grey, 28 by 28: 60,000 in "train" and 10,000 in "test". Downloaded at first use."""
    return _idx_set(_files("fashion-mnist", idx_names(split)), CLOTHES)


def sample(split: str) -> Pipeline:
    """A part of Fashion-MNIST that needs no download: 5,000 pictures in "train" and 1,000 in "test"."""
    return _idx_set([SAMPLE_FOLDER / name for name in idx_names(split)], CLOTHES)


def cifar10(split: str) -> Pipeline:
    """Photographs of 10 classes, RGB, 32 by 32: 50,000 in "train" and 10,000 in "test". Downloaded at first use."""
    batches = [f"data_batch_{number}" for number in range(1, 6)] if _is_training(split) else ["test_batch"]
    return _cifar_set("cifar-10-python.tar.gz", batches, "batches.meta", "label")


def cifar100(split: str) -> Pipeline:
    """Photographs of 100 classes, RGB, 32 by 32: 50,000 in "train" and 10,000 in "test". Downloaded at first use."""
    return _cifar_set("cifar-100-python.tar.gz", ["train" if _is_training(split) else "test"], "meta", "fine_label")


def idx_names(split: str) -> list[str]:
    """Name the files of a split's pictures and labels, as MNIST does."""
    prefix = "train" if _is_training(split) else "t10k"
    return [f"{prefix}-images-idx3-ubyte.gz", f"{prefix}-labels-idx1-ubyte.gz"]


def data_file(folder: str, name: str) -> DataFile:
    """Describe one of the files in CHECKSUMS."""
    return DataFile(folder, name, ADDRESSES[folder] + name, CHECKSUMS[folder][name])


def _is_training(split: str) -> bool:
    if split not in ("train", "test"):
        raise ArgumentError(f"the split is {split!r}, but needs to be 'train' or 'test'")
    return split == "train"


def _files(folder: str, names: Sequence[str]) -> list[Path]:
    return fetch(data_file(folder, name) for name in names)


def _idx_set(paths: Sequence[Path], classes: Sequence[str]) -> Pipeline:
    picture_file, label_file = paths
    pictures, labels = read_idx(picture_file, axes=3), read_idx(label_file, axes=1)
    with reporting_damage(label_file):
        return arrays(pictures, labels, classes=classes)


def _cifar_set(archive: str, batches: Sequence[str], meta: str, label_key: str) -> Pipeline:
    (path,) = _files("cifar", [archive])
    members = dict(pickled_dicts(path, lambda name: name in (meta, *batches)))
    with reporting_damage(path):
        planes = np.concatenate([members[name].pop("data") for name in batches], dtype=np.uint8, casting="no")
        labels = np.concatenate([members[name][f"{label_key}s"] for name in batches], dtype=np.int64)
        classes = [as_text(name) for name in members[meta][f"{label_key}_names"]]
        # The channels go innermost once, here, and not in every batch.
        pictures = np.stack(list(planes.reshape(len(planes), 3, 32, 32).swapaxes(0, 1)), axis=3)
        return arrays(pictures, labels, classes=classes)
