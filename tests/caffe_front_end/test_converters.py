"""The commands that make databases and mean files."""

import gzip
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from demitasse.caffe.feeding import datums
from demitasse.caffe.feeding.databases import read_records
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.settings import set_random_seed
from demitasse.caffe.tools import (
    compute_image_mean,
    convert_cifar_data,
    convert_imageset,
    convert_mnist_data,
    convert_mnist_siamese_data,
)

DIGITS = np.arange(20, dtype=np.uint8).repeat(6).reshape(20, 2, 3)


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    set_random_seed(0)
    os.mkdir("in")
    Image.new("RGB", (3, 2), (10, 20, 30)).save("in/a.png")
    Image.new("RGB", (3, 2), (20, 41, 60)).save("in/b c.png")
    Image.new("RGB", (2, 3)).save("in/tall.png")
    Path("in/list").write_text("a.png 4\nb c.png 5\n")
    Path("in/digits").write_bytes(b"\0\0\x08\x03" + np.array(DIGITS.shape, ">u4").tobytes() + DIGITS.tobytes())
    Path("in/labels").write_bytes(gzip.compress(b"\0\0\x08\x01\0\0\0\x14" + bytes([0, 1] * 10)))


def stored(path="db", backend="lmdb"):
    return {key.decode(): caffe_pb2.Datum.FromString(value) for key, value in read_records(path, backend)}


@pytest.mark.parametrize("backend", ["lmdb", "leveldb"])
def test_pictures_become_records_and_then_a_mean(backend, capfd):
    assert convert_imageset.main(["--backend", backend, "in/", "in/list", "db"]) == 0
    records = dict(read_records("db", backend))
    assert list(records) == [b"00000000_a.png", b"00000001_b c.png"]
    pixels = bytes([30] * 6 + [20] * 6 + [10] * 6)
    assert records[b"00000000_a.png"] == b"\x08\x03\x10\x02\x18\x03\x22\x12" + pixels + b"\x28\x04\x38\x00"
    assert compute_image_mean.main([f"-backend={backend}", "db", "mean"]) == 0
    data = [45] * 6 + [30.5] * 6 + [15] * 6
    expected = caffe_pb2.BlobProto(num=1, channels=3, height=2, width=3, data=data)
    assert Path("mean").read_bytes() == expected.SerializeToString()
    log = capfd.readouterr().err
    assert "] A total of 2 images.\n" in log
    assert "] mean_value channel [1]: 30.5\n" in log


@pytest.mark.parametrize("flags", [[], ["-encoded"], ["-encode_type", "BMP"]])
def test_grey_and_resized(flags):
    resize = ["-resize_height", "4", "-resize_width", "1"]
    assert convert_imageset.main([*flags, "-gray", "-check_size", *resize, "in", "in/list", "db"]) == 0
    first, _ = datums.samples(read_records("db", "lmdb"), "db")
    assert first.picture.tolist() == [[[18]] * 4]
    assert stored()["00000000_a.png"].encoded == bool(flags)


def test_files_are_stored_as_they_are_and_shuffled_with_their_labels():
    Path("in/list").write_text("".join(f"a.png {n}\n" for n in range(20)))
    assert convert_imageset.main(["-encoded", "-shuffle", "in/", "in/list", "db"]) == 0
    labels = [datum.label for datum in stored().values()]
    assert labels != sorted(labels) == list(range(20))
    assert stored()["00000019_a.png"].data == Path("in/a.png").read_bytes()


def test_unreadable_pictures_are_reported_and_left_out(capfd):
    Path("in/list").write_text("gone.png 1\na.png 2\nlist 3\n")
    assert convert_imageset.main(["in/", "in/list", "db"]) == 0
    assert list(stored()) == ["00000001_a.png"]
    log = capfd.readouterr().err
    assert all(words in log for words in ("line 1) does not exist", "line 3): it is text", "2 of the 3 pictures"))


def test_a_mean_needs_one_size(capfd):
    Path("in/list").write_text("a.png 1\ntall.png 2\n")
    assert convert_imageset.main(["in/", "in/list", "db"]) == 0
    assert compute_image_mean.main(["db", "mean"]) == 1
    assert "'00000001_tall.png' of db has the shape (3, 3, 2)" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("tool", "words", "message"),
    [
        (convert_imageset, "elsewhere/ in/list db", "none of the pictures"),
        (convert_imageset, "-check_size in/ in/list db", "line 2) has the shape (3, 3, 2)"),
        (convert_imageset, "-resize_width 3 in/ in/list db", "both or neither"),
        (convert_imageset, "-encode_type pgn in/ in/list db", "needs one of jpg"),
        (convert_imageset, "-backend lmbd in/ in/list db", "did you mean 'lmdb'"),
        (convert_imageset, "in/ in/list in", "exists already"),
        (compute_image_mean, "db mean", "there is no database db"),
        (compute_image_mean, "db no/mean", "there is no folder no"),
        (convert_mnist_data, "in/labels in/digits db", "cannot read in/labels as MNIST's pictures"),
        (convert_cifar_data, "in . lmdb", "there is no file in/data_batch_1.bin"),
    ],
)
def test_a_failure_says_why_and_leaves_nothing(tool, words, message, capfd):
    Path("in/list").write_text("a.png 1\ntall.png 2\n")
    assert tool.main(words.split()) == 1
    assert message in capfd.readouterr().err
    assert os.listdir() == ["in"]


def test_mnist():
    assert convert_mnist_data.main(["in/digits", "in/labels", "db"]) == 0
    assert len(stored()) == 20
    assert stored()["00000013"] == caffe_pb2.Datum(channels=1, height=2, width=3, data=bytes([13] * 6), label=1)


def test_siamese_pairs_are_labelled_by_whether_they_match():
    assert convert_mnist_siamese_data.main(["in/digits", "in/labels", "db"]) == 0
    pairs = stored(backend="leveldb").values()
    assert len(pairs) == 20
    assert {(pair.channels, pair.label) for pair in pairs} == {(2, 0), (2, 1)}
    assert all(pair.label == (pair.data[0] % 2 == pair.data[6] % 2) for pair in pairs)


def test_cifar_makes_both_databases_or_neither(monkeypatch):
    monkeypatch.setattr(convert_cifar_data, "_RECORDS_PER_FILE", 2)
    for number in range(1, 6):
        Path(f"in/data_batch_{number}.bin").write_bytes((bytes([number]) + bytes(range(256)) * 12) * 2)
    Path("in/test_batch.bin").write_bytes(bytes(5000))
    assert convert_cifar_data.main(["in", ".", "lmdb"]) == 1
    assert os.listdir() == ["in"]
    Path("in/test_batch.bin").write_bytes(bytes(2 * 3073))
    assert convert_cifar_data.main(["in", ".", "lmdb"]) == 0
    expected = caffe_pb2.Datum(channels=3, height=32, width=32, data=bytes(range(256)) * 12, label=5)
    assert stored("cifar10_train_lmdb")["00009"] == expected
    assert list(stored("cifar10_test_lmdb")) == ["00000", "00001"]
