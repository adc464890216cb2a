"""The `compute_image_mean` command."""

import os
from collections.abc import Sequence
from contextlib import closing

from demitasse.caffe import log
from demitasse.caffe.feeding import databases, datums
from demitasse.caffe.files import binary, blobs
from demitasse.caffe.tools import flags
from demitasse.core.errors import DataError, WriteError
from demitasse.data.mean_picture import MeanPicture

__all__ = ["main"]

_REPORT_EVERY = 10000


@flags.command
def main(argv: Sequence[str] | None = None) -> None:
    """Average the pictures of a database, log the mean of each channel, and save the mean picture."""
    parser = flags.Parser("compute_image_mean", "Average the pictures of a database, for `transform_param`.")
    parser.add_argument("database", metavar="INPUT_DB", help="the folder of the database")
    parser.add_argument("output", metavar="OUTPUT_FILE", nargs="?", help="the .binaryproto file to write")
    parser.flag("backend", "lmdb", "lmdb or leveldb")
    options = parser.parse_args(argv)
    if options.output and not os.path.isdir(folder := os.path.dirname(options.output) or "."):
        raise WriteError(f"cannot write {options.output}: there is no folder {folder}")
    mean = _mean(options.database, options.backend)
    pixels = mean.pixels()
    if options.output:
        log.info(f"Write to {options.output}")
        blob = blobs.to_message(pixels)
        blob.ClearField("shape")  # scripts that read a mean file look at the four old fields
        blob.num, blob.channels, blob.height, blob.width = 1, *pixels.shape
        binary.write_message(options.output, blob)
    log.info(f"Number of channels: {len(pixels)}")
    for channel, value in enumerate(mean.channels()):
        log.info(f"mean_value channel [{channel}]: {value:g}")


def _mean(database: str, backend: str) -> MeanPicture:
    with closing(databases.read_records(database, backend)) as records:
        samples = datums.samples(records, database)
        first = next(samples)
        log.info("Starting iteration")
        mean = MeanPicture(first.picture)
        for picture, _, origin in samples:
            if picture.shape != first.picture.shape:
                raise DataError(
                    f"{origin} has the shape {picture.shape}, but a mean needs that of {first.origin}, "
                    f"{first.picture.shape}; convert_imageset has -resize_height and -resize_width"
                )
            mean.add(picture)
            if mean.count % _REPORT_EVERY == 0:
                log.info(f"Processed {mean.count} files.")
    if mean.count % _REPORT_EVERY:
        log.info(f"Processed {mean.count} files.")
    return mean
