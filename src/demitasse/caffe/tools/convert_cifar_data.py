"""The `convert_cifar_data` command."""

import os
from collections.abc import Sequence

import numpy as np

from demitasse.caffe import log
from demitasse.caffe.feeding import datums
from demitasse.caffe.feeding.databases import Writer, open_writer
from demitasse.caffe.files.opening import read_bytes
from demitasse.caffe.tools import flags
from demitasse.core.errors import DataError

__all__ = ["main"]

_RECORD = np.dtype([("label", "u1"), ("picture", "u1", (3, 32, 32))])
_TRAINING_FILES = 5
_RECORDS_PER_FILE = 10000


@flags.command
def main(argv: Sequence[str] | None = None) -> None:
    """Put CIFAR-10 into two new databases, for training and for testing."""
    parser = flags.Parser("convert_cifar_data", "Put CIFAR-10 into cifar10_train_TYPE and cifar10_test_TYPE.")
    parser.add_argument("input_folder", help="where data_batch_1.bin to data_batch_5.bin and test_batch.bin are")
    parser.add_argument("output_folder", help="where to make the two databases")
    parser.add_argument("db_type", help="lmdb or leveldb")
    options = parser.parse_args(argv)
    source, backend = options.input_folder, options.db_type
    with (
        open_writer(os.path.join(options.output_folder, f"cifar10_train_{backend}"), backend) as training,
        open_writer(os.path.join(options.output_folder, f"cifar10_test_{backend}"), backend) as testing,
    ):
        log.info("Writing Training data")
        for index in range(_TRAINING_FILES):
            log.info(f"Training Batch {index + 1}")
            _copy(os.path.join(source, f"data_batch_{index + 1}.bin"), training, index * _RECORDS_PER_FILE)
        log.info("Writing Testing data")
        _copy(os.path.join(source, "test_batch.bin"), testing, 0)


def _copy(path: str, writer: Writer, first_key: int) -> None:
    content = read_bytes(path, "a file of the binary version of CIFAR-10")
    count, rest = divmod(len(content), _RECORD.itemsize)
    if rest or not 0 < count <= _RECORDS_PER_FILE:
        raise DataError(
            f"{path} has {len(content):,} bytes, but needs {_RECORDS_PER_FILE:,} records of {_RECORD.itemsize:,} "
            "bytes, as in the binary version of CIFAR-10"
        )
    if count < _RECORDS_PER_FILE:
        log.warning(f"{path} has only {count:,} records, where CIFAR-10 has {_RECORDS_PER_FILE:,}.")
    for key, record in enumerate(np.frombuffer(content, _RECORD), first_key):
        writer.put(b"%05d" % key, datums.packed(record["picture"], int(record["label"])))
