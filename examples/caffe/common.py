"""What the examples share: their options, Caffe's commands, and data in the forms that Caffe reads."""

import argparse
import importlib
import os
import shlex
import shutil
import sys
from pathlib import Path

import lmdb
import numpy as np

import caffe

HERE = Path(__file__).resolve().parent


def options(description, name, iterations):
    """Return a parser with the options that every example takes."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    default = HERE.parents[1] / "build" / "examples" / name
    parser.add_argument("--out", type=Path, default=default, help="the folder for all files (default: %(default)s)")
    if iterations:
        parser.add_argument("--iterations", type=int, default=iterations, help="of training (default: %(default)s)")
    return parser


def work_in(folder):
    """Move into the output folder, since the paths in Caffe's files start from the working directory."""
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    print(f"Working in {Path.cwd()}")


def command(line):
    """Show one of Caffe's commands as you would type it, and run it."""
    print(f"\n$ {line}", flush=True)
    name, *arguments = shlex.split(line)
    if status := importlib.import_module(f"demitasse.caffe.tools.{name}").main(arguments):
        sys.exit(status)


def as_bytes(picture):
    """Turn a picture of `demitasse.data`, which runs from 0 to 1, into one from 0 to 255."""
    return np.rint(picture * 255).astype(np.uint8)


def write_lmdb(path, items):
    """Write pairs of a picture and its label as a database for a Data layer, in place of an earlier run's."""
    shutil.rmtree(path, ignore_errors=True)
    with lmdb.open(path, map_size=2**29) as database, database.begin(write=True) as transaction:
        for number, (picture, label) in enumerate(items):
            datum = caffe.io.array_to_datum(as_bytes(picture), label)
            transaction.put(b"%08d" % number, datum.SerializeToString())


def accuracy(net, batches):
    """Return the mean of a net's `accuracy` top over its next batches."""
    return float(np.mean([float(net.forward()["accuracy"]) for _ in range(batches)]))
