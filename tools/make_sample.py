"""Rebuild the `sample` data set that ships in the package, from the first pictures of each Fashion-MNIST class."""

import gzip

import numpy as np
from numpy.typing import NDArray

from demitasse import data
from demitasse.data.datasets import SAMPLE_FOLDER, idx_names
from demitasse.data.formats import IDX_BYTES
from demitasse.io.atomic import write_atomically

PER_CLASS = {"train": 500, "test": 100}


def idx_file(values: NDArray[np.uint8]) -> bytes:
    """Return an array in the gzipped IDX format, without a date, so that a rebuild changes nothing."""
    header = IDX_BYTES + bytes([values.ndim]) + np.array(values.shape, ">u4").tobytes()
    return gzip.compress(header + values.tobytes(), mtime=0)


def main() -> None:
    for split, count in PER_CLASS.items():
        whole = data.fashion_mnist(split)
        ((pictures, labels),) = whole.batch(len(whole))
        chosen = np.sort(np.concatenate([np.flatnonzero(labels == label)[:count] for label in np.unique(labels)]))
        columns = np.rint(pictures[chosen, 0] * 255), labels[chosen]
        for name, column in zip(idx_names(split), columns, strict=True):
            write_atomically(SAMPLE_FOLDER / name, idx_file(column.astype(np.uint8)))


if __name__ == "__main__":
    main()
