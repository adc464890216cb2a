"""The `convert_mnist_data` command."""

import zlib
from collections.abc import Sequence

from demitasse.caffe import log
from demitasse.caffe.feeding import datums
from demitasse.caffe.feeding.databases import open_writer
from demitasse.caffe.files.opening import read_bytes
from demitasse.caffe.tools import flags
from demitasse.core.errors import DataError
from demitasse.core.spec import Array
from demitasse.data.formats import parse_idx
from demitasse.io.unpacking import gunzip

__all__ = ["main"]

_GZIP = b"\x1f\x8b"


@flags.command
def main(argv: Sequence[str] | None = None) -> None:
    """Put MNIST's pictures and labels into a new database."""
    parser = mnist_parser("convert_mnist_data", "Put MNIST into a database for the Data layer.", "lmdb")
    options = parser.parse_args(argv)
    pictures, labels = read_mnist(options.pictures, options.labels)
    with open_writer(options.database, options.backend) as writer:
        for index, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
            writer.put(b"%08d" % index, datums.packed(picture[None], label))
    log.info(f"Processed {len(labels)} files.")


def mnist_parser(program: str, description: str, backend: str) -> flags.Parser:
    """Return the command line of a tool that turns MNIST's two files into a database."""
    parser = flags.Parser(program, description)
    parser.add_argument("pictures", metavar="input_image_file", help="such as train-images-idx3-ubyte, gzipped or not")
    parser.add_argument("labels", metavar="input_label_file", help="such as train-labels-idx1-ubyte")
    parser.add_argument("database", metavar="output_db_file", help="the folder to make")
    parser.flag("backend", backend, "lmdb or leveldb")
    return parser


def read_mnist(picture_path: str, label_path: str) -> tuple[Array, list[int]]:
    """Return the pictures as N, H, W, and their labels."""
    pictures, labels = _read(picture_path, "MNIST's pictures", 3), _read(label_path, "MNIST's labels", 1)
    if len(pictures) != len(labels) or not pictures.size:
        raise DataError(
            f"{picture_path} has {len(pictures)} pictures and {label_path} has {len(labels)} labels, "
            "but they need the same number, above 0"
        )
    log.info(f"A total of {len(pictures)} items.")
    log.info(f"Rows: {pictures.shape[1]} Cols: {pictures.shape[2]}")
    return pictures, labels.tolist()


def _read(path: str, needed: str, axes: int) -> Array:
    content = read_bytes(path, needed)
    try:
        return parse_idx(gunzip(content, path) if content.startswith(_GZIP) else content, axes)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DataError(f"cannot read {path} as {needed}: {error}") from None
