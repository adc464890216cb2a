"""The `convert_mnist_siamese_data` command."""

from collections.abc import Sequence

import numpy as np

from demitasse.caffe.feeding import datums
from demitasse.caffe.feeding.databases import open_writer
from demitasse.caffe.settings import next_seed
from demitasse.caffe.tools import flags
from demitasse.caffe.tools.convert_mnist_data import mnist_parser, read_mnist

__all__ = ["main"]


@flags.command
def main(argv: Sequence[str] | None = None) -> None:
    """Put as many random pairs as there are pictures into a new database, labelled 1 if they show the same digit."""
    description = "Put random pairs of MNIST's pictures, as two channels, into a database for a siamese net."
    options = mnist_parser("convert_mnist_siamese_data", description, "leveldb").parse_args(argv)
    pictures, labels = read_mnist(options.pictures, options.labels)
    pairs = np.random.default_rng(next_seed()).integers(len(labels), size=(len(labels), 2)).tolist()
    with open_writer(options.database, options.backend) as writer:
        for index, (one, other) in enumerate(pairs):
            writer.put(b"%08d" % index, datums.packed(pictures[[one, other]], int(labels[one] == labels[other])))
