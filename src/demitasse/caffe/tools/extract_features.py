"""`extract_features`: the values of some blobs, as a database with one Datum for each picture."""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from demitasse.caffe import log
from demitasse.caffe.blob import Activation
from demitasse.caffe.errors import UsageError, suggestion
from demitasse.caffe.feeding.databases import open_writer
from demitasse.caffe.net import Net
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.tools import devices, user_modules
from demitasse.caffe.tools.flags import Parser, command, listed

_REPORT_EVERY = 1000


@command
def main(argv: Sequence[str] | None = None) -> None:
    """Run `extract_features WEIGHTS NET BLOBS DATABASES BATCHES BACKEND [CPU|GPU] [DEVICE]`."""
    parser = Parser("extract_features", "Run a trained net on its data, and store the values of some blobs.")
    parser.add_argument("weights", metavar="WEIGHTS", help="a .caffemodel")
    parser.add_argument("model", metavar="NET", help="a net's prototxt, with a data layer for the phase TEST")
    parser.add_argument("blobs", metavar="BLOBS", type=listed, help="names, with commas between them")
    parser.add_argument("databases", metavar="DATABASES", type=listed, help="a new folder for each blob, likewise")
    parser.add_argument("batches", metavar="BATCHES", type=int, help="the number of batches")
    parser.add_argument("backend", metavar="BACKEND", choices=["lmdb", "leveldb"], help="lmdb or leveldb")
    parser.add_argument("mode", metavar="CPU|GPU", nargs="?", default="CPU", help="default: CPU")
    parser.add_argument("device", metavar="DEVICE", nargs="?", default="0", help="the GPU's number")
    parser.flag("layers", "", "Python files or modules that register layer types, with commas between them")
    parser.flag("py2", False, "read the layers' Python files as Python 2")
    flags = parser.parse_args(argv)
    _check(flags)
    # Caffe's usage text says `[DEVICE_ID=0]`, and people type that.
    devices.choose(flags.device.removeprefix("DEVICE_ID=") if flags.mode.upper() == "GPU" else "")
    with user_modules.loaded(flags.layers, flags.py2):
        net = Net(flags.model, caffe_pb2.TEST, weights=flags.weights)
        for name in flags.blobs:
            if name not in net.blobs:
                raise UsageError(f"{flags.model} has no blob {name!r}{suggestion(name, net.blobs)}")
            if len(shape := net.blobs[name].shape) > 4:
                raise UsageError(f"the blob {name} has the shape {shape}, but a Datum needs at most four axes")
        _extract(net, flags)
    log.info("Successfully extracted the features!")


def _check(flags: Namespace) -> None:
    if not flags.blobs or len(flags.blobs) != len(flags.databases):
        raise UsageError(f"got {len(flags.blobs)} blobs and {len(flags.databases)} databases, but needs one for each")
    if len(set(map(os.path.realpath, flags.databases))) < len(flags.databases):
        raise UsageError(f"got the databases {', '.join(flags.databases)}, but needs a different one for each blob")
    if flags.batches < 1:
        raise UsageError(f"BATCHES is {flags.batches}, but needs to be at least 1")
    if flags.mode.upper() not in ("CPU", "GPU"):
        raise UsageError(f"got {flags.mode!r} after the backend, but needs CPU or GPU")


def _extract(net: Net, flags: Namespace) -> None:
    counts = [0] * len(flags.blobs)
    with ExitStack() as stack:
        writers = []
        for path in flags.databases:
            log.info(f"Opening dataset {path}")
            writers.append(stack.enter_context(open_writer(path, flags.backend)))
        log.info("Extracting Features")
        for _ in range(flags.batches):
            net.forward(blobs=flags.blobs)
            for i, (name, writer) in enumerate(zip(flags.blobs, writers, strict=True)):
                for record in _records(net.blobs[name]):
                    writer.put(b"%010d" % counts[i], record)
                    counts[i] += 1
                    if counts[i] % _REPORT_EVERY == 0:
                        _report(name, counts[i])
    for name, count in zip(flags.blobs, counts, strict=True):
        _report(name, count)


def _records(blob: Activation) -> Iterator[bytes]:
    channels, height, width = blob.channels, blob.height, blob.width
    for row in blob.data.reshape(blob.num, channels * height * width):
        yield caffe_pb2.Datum(
            channels=channels, height=height, width=width, float_data=row.tolist()
        ).SerializeToString()


def _report(name: str, count: int) -> None:
    log.info(f"Extracted features of {count} query images for feature blob {name}")
