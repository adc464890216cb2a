"""Blobs, weights and solver states on disk."""

import re
import struct

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from demitasse import DemitasseError
from demitasse.caffe.files import binary, blobs, packed
from demitasse.caffe.files.states import State, read_state, write_state
from demitasse.caffe.files.weights import read_message, read_weights, write_hdf5, write_message
from demitasse.caffe.proto import caffe_pb2

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
STATE = State(7, "café_iter_7.caffemodel", 2, [MATRIX, np.array(3, np.float32), np.zeros((0, 2), np.float32)] * 4)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def model():
    return caffe_pb2.NetParameter(
        name="n", layer=[{"name": "fc", "blobs": [blobs.to_message(MATRIX, -MATRIX)]}, {"name": "relu"}]
    )


@pytest.mark.parametrize("shape", [(), (0, 3), (31,), (32,), (64, 65)])
def test_a_blob_is_the_message_that_protobuf_would_make(shape):
    data = np.random.default_rng(0).normal(size=shape[::-1]).T  # neither float32 nor contiguous
    expected = caffe_pb2.BlobProto(data=data.ravel().tolist(), diff=(-data).ravel().tolist())
    if shape:
        expected.shape.dim.extend(shape)
    assert blobs.to_message(data, -data).SerializeToString() == expected.SerializeToString()
    saved = blobs.from_message(expected)
    assert_array_equal(saved.data, data.astype(np.float32), strict=True)
    assert saved.data.flags.writeable
    assert not saved.legacy


@pytest.mark.parametrize(
    "values",
    [
        b"".join(b"\x2d" + struct.pack("<f", x) for x in range(6)),
        b"\x2a\x08" + MATRIX.tobytes()[:8] + b"\x2a\x10" + MATRIX.tobytes()[8:],
        caffe_pb2.BlobProto(double_data=range(6)).SerializeToString(),
        packed.BlobProto(raw_data_type=2, raw_data=MATRIX.astype("<f2").tobytes()).SerializeToString(),
    ],
    ids=["one by one", "in two runs", "doubles", "halves"],
)
def test_values_are_read_however_they_are_stored(values, tmp_path):
    shape = caffe_pb2.BlobProto(num=1, channels=1, height=2, width=3).SerializeToString()
    (tmp_path / "net").write_bytes(
        b"\xa2\x06%c\x3a%c%b" % (len(shape + values) + 2, len(shape + values), shape + values)
    )
    saved = read_weights(tmp_path / "net")[""][0]
    assert_array_equal(saved.data, MATRIX[None, None], strict=True)
    assert (saved.diff, saved.legacy) == (None, True)


def test_a_blob_file_may_hold_its_floats_one_by_one(tmp_path):
    shape = caffe_pb2.BlobProto(num=1, channels=1, height=1, width=1).SerializeToString()
    (tmp_path / "mean").write_bytes(shape + b"\x2d" + struct.pack("<f", 5))
    assert blobs.read_blob("mean").data.tolist() == [[[[5]]]]


def test_a_blob_with_too_few_values_is_refused():
    net = model()
    net.layer[0].blobs[0].shape.dim[0] = 3
    with pytest.raises(DemitasseError, match=r"blob 0 of layer fc in .* has 6 values, but its shape is \(3, 3\)"):
        read_weights(net)


def test_weights_of_every_age_are_read():
    blob = blobs.to_message(MATRIX)
    old = caffe_pb2.NetParameter(
        layers=[{"name": "v1", "blobs": [blob]}, {"layer": {"name": "v0", "blobs": [blob, blob]}}, {"name": "v1"}]
    )
    write_message("old", old)
    assert {name: list(saved) for name, saved in read_weights("old").items()} == {"v1": [0], "v0": [0, 1]}
    assert read_message("old", caffe_pb2.NetParameter) == old


def test_the_fields_of_a_fork_are_not_looked_at(tmp_path):
    layer = model().layer[0].SerializeToString() + b"\xca\x08\x02\xff\xff"  # field 137, but no EmbedParameter
    (tmp_path / "fork").write_bytes(b"\xa2\x06%c%b" % (len(layer), layer))
    assert_array_equal(read_weights("fork")["fc"][0].diff, -MATRIX)


def test_hdf5_weights_keep_any_layer_name():
    names = ["a", "a/b", "a/0", "c/d/e", "/a", "a/", "a//b", ".", "", "%a", "%%25a", "7", "é"]
    data = {name: {0: MATRIX + i, 10: np.float32(i)} for i, name in enumerate(names)}
    write_hdf5("w", {**data, "relu": {}, "7/relu": {}}, {"a": {0: -MATRIX}})
    weights = read_weights("w")
    assert weights.pop("relu") == {}
    assert sorted(weights) == sorted(names)
    for name in names:
        assert_array_equal(weights[name][0].data, data[name][0], strict=True)
        assert_array_equal(weights[name][10].data, data[name][10], strict=True)
    assert_array_equal(weights["a"][0].diff, -MATRIX)
    assert weights["a"][10].diff is None
    with h5py.File("w") as file:
        assert_array_equal(file["data/c/d/e/0"], MATRIX + 3)
        assert list(file["data/7"]) == ["0", "10"]  # Caffe counts all that is in a layer's group


@pytest.mark.parametrize("hdf5", [False, True])
@pytest.mark.parametrize("learned_net", [STATE.learned_net, "", "caf\udce9"])
def test_a_state_comes_back(hdf5, learned_net):
    write_state("s", State(7, learned_net, 2, STATE.history), hdf5)
    state = read_state("s")
    assert (state.iter, state.learned_net, state.current_step) == (7, learned_net, 2)
    for got, expected in zip(state.history, STATE.history, strict=True):
        assert_array_equal(got, expected, strict=True)


def test_an_hdf5_state_has_the_types_that_caffe_reads():
    write_state("s", State(7, "abc", 2, []), hdf5=True)
    with h5py.File("s") as file:
        assert [(file[name].shape, file[name].dtype) for name in ("iter", "current_step", "learned_net")] == [
            ((1,), "i4"),
            ((1,), "i4"),
            ((), "S4"),
        ]


@pytest.mark.parametrize(
    ("read", "name", "message"),
    [
        (read_weights, "empty", "empty is empty"),
        (read_weights, "zeros", "filled with zeros"),
        (read_weights, "page", "page is an HTML page"),
        (read_weights, "pointer", "`git lfs pull`"),
        (read_weights, "text", "text is a definition in text (.prototxt), but needs to be a model's weights"),
        (read_weights, "cut_model", "cut_model (40 bytes) is cut short"),
        (read_weights, "cut_model.h5", "cut_model.h5 is cut short"),
        (read_weights, "state", "state is a solver's state"),
        (read_weights, "state.h5", "state.h5 is a solver's state"),
        (read_weights, "mean", "mean is a single blob"),
        (read_weights, "samples.h5", "without the group 'data'"),
        (read_weights, "absent", "there is no file absent"),
        (lambda path: read_weights(path, "hdf5"), "model", "in binary, but needs to be"),
        (lambda path: read_weights(path, "binary"), "model.h5", "model.h5 is an HDF5 file"),
        (read_state, "model", "model is a model's weights (.caffemodel), but needs to be a solver's state"),
        (read_state, "model.h5", "model.h5 is a model's weights"),
        (read_state, "mean", "mean is a single blob"),
        (blobs.read_blob, "state", "state is a solver's state"),
        (blobs.read_blob, "model", "model is a model's weights"),
        (blobs.read_blob, "mean.npy", "mean.npy is a NumPy array"),
    ],
)
def test_a_wrong_file_is_refused_as_what_it_is(read, name, message, wrong_files, monkeypatch):
    monkeypatch.chdir(wrong_files)
    with pytest.raises(DemitasseError, match=re.escape(message)) as raised:
        read(name)
    assert isinstance(raised.value, RuntimeError)


@pytest.fixture(scope="module")
def wrong_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wrong")
    write_message(folder / "model", model())
    write_hdf5(folder / "model.h5", {"fc": {0: MATRIX}})
    write_state(folder / "state", STATE, hdf5=False)
    write_state(folder / "state.h5", STATE, hdf5=True)
    write_message(folder / "mean", caffe_pb2.BlobProto(num=1, channels=1, height=1, width=1, data=[1]))
    np.save(folder / "mean.npy", MATRIX)
    with h5py.File(folder / "samples.h5", "w") as file:
        file["data"] = MATRIX
    contents = {
        "empty": b"",
        "zeros": bytes(5000),
        "page": b"\n\n<!DOCTYPE html>\n<html lang='en'>",
        "pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
        "text": b'\nname: "n"\nlayer {}\n',
        "cut_model": (folder / "model").read_bytes()[:40],
        "cut_model.h5": (folder / "model.h5").read_bytes()[:1000],
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return folder


def test_more_than_protobuf_holds_is_refused_and_the_old_file_kept(tmp_path, monkeypatch):
    with pytest.raises(DemitasseError, match="more than 2 GB; use HDF5"):
        blobs.to_message(np.broadcast_to(np.float32(0), 2**29))
    net = model()
    (tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr(binary, "SIZE_LIMIT", 50)
    with pytest.raises(DemitasseError, match="more than 2 GB; use HDF5"):
        write_message("model", net)
    assert (tmp_path / "model").read_bytes() == b"old"


def test_a_failed_hdf5_write_keeps_the_old_file(tmp_path):
    (tmp_path / "w").write_bytes(b"old")
    with pytest.raises(ValueError, match="could not convert"):
        write_hdf5("w", {"a": {0: MATRIX}, "b": {0: "no number"}})
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("w", b"old")]
