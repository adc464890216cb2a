"""The `convert_imageset` command."""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from demitasse.caffe import log
from demitasse.caffe.errors import UsageError, suggestion
from demitasse.caffe.feeding import datums
from demitasse.caffe.feeding.databases import open_writer
from demitasse.caffe.feeding.picture_lists import Entry, read_list
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.settings import next_seed
from demitasse.caffe.tools import flags
from demitasse.core.errors import DataError, MissingFileError
from demitasse.core.spec import Array
from demitasse.core.threads import get_threads
from demitasse.data import bgr_pictures, resizing
from demitasse.data.background import in_parallel

__all__ = ["main"]

_REPORT_EVERY = 1000


class _Converted(NamedTuple):
    record: bytes
    shape: tuple[int, ...]
    origin: str


@flags.command
def main(argv: Sequence[str] | None = None) -> None:
    """Put the pictures of a list into a new database. Those that cannot be read are reported and left out."""
    options = _options(argv)
    entries, prefix = read_list(options.list, options.root)
    if options.shuffle:
        log.info("Shuffling data")
        entries = [entries[index] for index in np.random.default_rng(next_seed()).permutation(len(entries))]
    log.info(f"A total of {len(entries)} images.")
    if options.encode_type and not options.encoded:
        log.info("encode_type specified, assuming encoded=true.")
    count = 0
    with open_writer(options.database, options.backend) as writer:
        for count, (key, record) in enumerate(_records(entries, prefix, options), 1):
            writer.put(key, record)
            if count % _REPORT_EVERY == 0:
                log.info(f"Processed {count} files.")
        if not count:
            raise DataError(f"none of the pictures in {options.list} could be read, so no database was written")
    if count % _REPORT_EVERY:
        log.info(f"Processed {count} files.")
    if count < len(entries):
        log.warning(f"{len(entries) - count} of the {len(entries)} pictures were left out; the errors above say why.")


def _options(argv: Sequence[str] | None) -> Namespace:
    parser = flags.Parser("convert_imageset", "Put pictures and their labels into a database for the Data layer.")
    parser.add_argument("root", metavar="ROOTFOLDER/", help="what goes before each name in the list")
    parser.add_argument("list", metavar="LISTFILE", help="a text file with lines of the form `picture label`")
    parser.add_argument("database", metavar="DB_NAME", help="the folder to make")
    parser.flag("backend", "lmdb", "lmdb or leveldb")
    parser.flag("gray", False, "make the pictures grey")
    parser.flag("shuffle", False, "store the pictures in a random order")
    parser.flag("resize_height", 0, "resize to this height; needs -resize_width too")
    parser.flag("resize_width", 0, "resize to this width; needs -resize_height too")
    parser.flag("check_size", False, "stop unless all pictures have one size")
    parser.flag("encoded", False, "store picture files rather than pixels")
    parser.flag("encode_type", "", "store picture files of this type, such as png or jpg")
    options: Namespace = parser.parse_args(argv)
    options.resizes = options.resize_height > 0
    if options.resizes != (options.resize_width > 0):
        raise UsageError("got only one of -resize_height and -resize_width above 0, but needs both or neither")
    kind = options.encode_type = options.encode_type.lower().removeprefix(".")
    if kind and kind not in bgr_pictures.ENCODINGS:
        known = bgr_pictures.ENCODINGS
        raise UsageError(f"got -encode_type {kind}, but needs one of {', '.join(known)}{suggestion(kind, known)}")
    return options


def _records(entries: Sequence[Entry], prefix: str, options: Namespace) -> Iterator[tuple[bytes, bytes]]:
    def attempt(entry: Entry) -> _Converted | Exception:
        try:
            return _converted(entry, prefix, options)
        except (DataError, MissingFileError) as error:
            return error

    first = None
    for index, result in enumerate(in_parallel(attempt, entries, get_threads(), ahead=4 * get_threads())):
        if isinstance(result, Exception):
            log.error(f"Could not open or find file {prefix}{entries[index].name}: {result}")
            continue
        first = first or result
        if options.check_size and result.shape != first.shape:
            raise DataError(
                f"{result.origin} has the shape {result.shape}, but -check_size needs that of {first.origin}, "
                f"{first.shape}; see -resize_height and -resize_width"
            )
        yield os.fsencode(f"{index:08}_{entries[index].name}"), result.record


def _converted(entry: Entry, prefix: str, options: Namespace) -> _Converted:
    origin = f"the picture {prefix}{entry.name} ({options.list}, line {entry.line})"
    content = bgr_pictures.read_file(prefix + entry.name, origin)
    picture = bgr_pictures.decode(content, 1 if options.gray else 3, origin)
    if options.resizes:
        picture = resizing.resized_by_four_neighbours(picture, options.resize_height, options.resize_width)
    if options.encoded or options.encode_type:
        datum = caffe_pb2.Datum(data=_encoded(picture, content, entry.name, options), label=entry.label, encoded=True)
        return _Converted(datum.SerializeToString(), picture.shape, origin)
    return _Converted(datums.packed(picture, entry.label, encoded=False), picture.shape, origin)


def _encoded(picture: Array, content: bytes, name: str, options: Namespace) -> bytes:
    """As in Caffe, a file that has the right type and is not resized is stored as it is, even with -gray."""
    own_type = name.rpartition(".")[2].lower()
    kind = options.encode_type or own_type
    if not options.resizes and (kind == own_type or (kind, own_type) == ("jpg", "jpeg")):
        return content
    if kind not in bgr_pictures.ENCODINGS:
        raise UsageError(f"cannot tell from the name {name} how to encode the picture; give -encode_type")
    return bgr_pictures.encode(picture, kind)
