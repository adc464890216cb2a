import gzip
import hashlib
import io
import pickle
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from demitasse import data
from demitasse.core.errors import ArgumentError, DataError, MissingFileError
from demitasse.data import datasets, downloads

PICTURES, LABELS = "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"
TINY_MNIST = {
    PICTURES: gzip.compress(bytes([0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 0, 255, 255, 0])),
    LABELS: gzip.compress(bytes([0, 0, 8, 1, 0, 0, 0, 2, 7, 3])),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if body := self.server.files.get(self.path.lstrip("/")):  # or else hang up, like a broken network
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Every data set's address leads to this local server, and its files to an empty folder."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests = {}, []
        monkeypatch.setenv("DEMITASSE_DATA", str(tmp_path))
        monkeypatch.setattr(downloads, "PADDLE_CACHE", str(tmp_path / "paddle"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for folder in datasets.ADDRESSES:
            monkeypatch.setitem(datasets.ADDRESSES, folder, f"http://127.0.0.1:{server.server_port}/")
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def put(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def archive_of(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in members.items():
            body, member = pickle.dumps(content), tarfile.TarInfo(f"cifar/{name}")
            member.size = len(body)
            archive.addfile(member, io.BytesIO(body))
    return buffer.getvalue()


def contents(pipeline):
    return [(picture.tolist(), label) for picture, label in pipeline]


def test_a_download_happens_once(server, monkeypatch):
    server.files = TINY_MNIST
    for name, content in TINY_MNIST.items():
        monkeypatch.setitem(datasets.CHECKSUMS["mnist"], name, hashlib.md5(content).hexdigest())
    for _ in range(2):
        assert contents(data.mnist("test")) == [([[[0, 1]]], 7), ([[[1, 0]]], 3)]
    assert server.requests == [f"/{PICTURES}", f"/{LABELS}"]


def test_a_download_with_the_wrong_checksum_is_not_kept(server, tmp_path):
    server.files = TINY_MNIST
    with pytest.raises(DataError, match=f"{PICTURES} arrived with the wrong checksum"):
        data.mnist("test")
    assert not list((tmp_path / "mnist").iterdir())


def test_a_failed_download_says_which_files_to_put_where(tmp_path):
    with pytest.raises(MissingFileError) as caught:
        data.fashion_mnist("test")
    for name in TINY_MNIST:
        assert f"/{name} at {tmp_path / 'fashion-mnist' / name}" in str(caught.value)


def test_files_that_are_there_need_no_checksum(server, tmp_path):
    put(tmp_path / "fashion-mnist", TINY_MNIST)
    clothes = data.fashion_mnist("test")
    assert [clothes.classes[label] for label in clothes.labels()] == ["Sneaker", "Dress"]
    assert not server.requests


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"<html>",
        TINY_MNIST[LABELS][:-6],
        TINY_MNIST[PICTURES],
        gzip.compress(bytes([0, 0, 8, 1, 0, 0])),
        gzip.compress(bytes([0, 0, 8, 1, 0, 0, 0, 2, 7])),
        gzip.compress(bytes([0, 0, 8, 1, 0, 0, 0, 1, 7])),
        gzip.compress(bytes([0, 0, 8, 1, 0, 0, 0, 2, 7, 10])),
    ],
    ids=["empty", "a page", "cut", "pictures", "short header", "short body", "too few", "out of range"],
)
def test_a_damaged_idx_file_is_named(tmp_path, content):
    put(tmp_path / "mnist", {**TINY_MNIST, LABELS: content})
    with pytest.raises(DataError, match=f"{LABELS} is damaged"):
        data.mnist("test")


def test_cifar10_batches_come_in_their_numbers_order(tmp_path, noise):
    rows = noise(6, 3072)
    names = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    members = {names[index]: {b"data": rows[[index]], b"labels": [index % 2]} for index in (3, 0, 5, 2, 1, 4)}
    members["batches.meta"] = {b"label_names": [b"airplane", b"bird"]}
    put(tmp_path / "cifar", {"cifar-10-python.tar.gz": archive_of(members)})
    ((pictures, labels),) = data.cifar10("train").batch(9)
    assert_array_equal(pictures, rows[:5].reshape(5, 3, 32, 32) / np.float32(255))
    assert labels.tolist() == [0, 1, 0, 1, 0]
    assert (data.cifar10("test").labels().tolist(), data.cifar10("test").classes) == ([1], ("airplane", "bird"))


def test_cifar100_and_its_damage(tmp_path, noise):
    batch = {"data": noise(2, 3072), "fine_labels": [2, 0], "coarse_labels": [0, 0]}
    members = {"meta": {"fine_label_names": ["apple", "bear", "train"]}, "test": batch}
    whole = archive_of(members)
    put(tmp_path / "cifar", {"cifar-100-python.tar.gz": whole})
    assert data.cifar100("test").labels().tolist() == [2, 0]
    with pytest.raises(DataError, match="lacks 'train'"):
        data.cifar100("train")
    wrong_batches = [1, 2], {**batch, "data": noise(2, 100)}, {**batch, "fine_labels": [0]}
    wrong_sum = whole[:-8] + bytes(4) + whole[-4:]
    for damaged in b"", whole[:3000], wrong_sum, *(archive_of({**members, "test": wrong}) for wrong in wrong_batches):
        put(tmp_path / "cifar", {"cifar-100-python.tar.gz": damaged})
        with pytest.raises(DataError, match=r"cifar-100-python\.tar\.gz is damaged"):
            data.cifar100("test")


def test_the_sample_is_balanced_and_its_labels_fit_its_pictures(server):
    ((pictures, labels),), ((test_pictures, test_labels),) = (data.sample(s).batch(5000) for s in ("train", "test"))
    assert pictures.shape == (5000, 1, 28, 28)
    assert (np.bincount(labels).tolist(), np.bincount(test_labels).tolist()) == ([500] * 10, [100] * 10)
    distances = [np.square(test_pictures - pictures[labels == label].mean(0)).sum((1, 2, 3)) for label in range(10)]
    assert np.mean(np.argmin(distances, axis=0) == test_labels) > 0.6
    assert not server.requests


def test_an_unknown_split():
    with pytest.raises(ArgumentError, match="'valid'"):
        data.cifar10("valid")
