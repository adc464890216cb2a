"""The data layers: what the conformance cases leave out, which is mostly mistakes, threads and untidy files."""

import gc
import threading
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import caffe
from demitasse.caffe.feeding import datums
from demitasse.caffe.feeding.databases import open_writer
from demitasse.caffe.proto import caffe_pb2
from demitasse.core.errors import DemitasseError
from demitasse.data import bgr_pictures

LMDB = 'data_param { source: "db" backend: LMDB batch_size: 2 }'
LIST = 'image_data_param { source: "list.txt" batch_size: 2 }'
HDF5 = 'hdf5_data_param { source: "list.txt" batch_size: 2 }'
WINDOWS = 'window_data_param { source: "list.txt" batch_size: 4 } transform_param { crop_size: 4 }'


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caffe.set_random_seed(0)


def net_of(kind, options, phase=caffe.TRAIN):
    Path("net.prototxt").write_text(f'layer {{ name: "source" type: "{kind}" top: "data" top: "label" {options} }}')
    return caffe.Net("net.prototxt", phase)


def labels(net, batches):
    return [label for _ in range(batches) for label in net.forward()["label"].ravel().tolist()]


def record(label, shape=(3, 5, 5)):
    return datums.packed(np.random.default_rng(label).integers(256, size=shape, dtype=np.uint8), label)


def write_database(records):
    with open_writer("db", "lmdb") as writer:
        for index, value in enumerate(records):
            writer.put(b"key%02d" % index, value)


def write_picture(name, colour=(10, 20, 30)):
    Image.new("RGB", (6, 5), colour).save(name)


def write_hdf5(name, **arrays):
    with h5py.File(name, "w") as file:
        file.update(arrays)


def test_a_seed_fixes_crops_and_mirrors_however_far_the_thread_reads_ahead():
    write_database(map(record, range(5)))

    def batches(seed, prefetch):
        caffe.set_random_seed(seed)
        options = LMDB.replace("}", f"prefetch: {prefetch} }} transform_param {{ crop_size: 3 mirror: true }}")
        net = net_of("Data", options)
        return np.stack([net.forward()["data"].copy() for _ in range(6)])

    assert np.array_equal(batches(1, 0), batches(1, 9))
    assert not np.array_equal(batches(1, 4), batches(2, 4))


def test_the_mean_image_follows_a_random_crop_and_mirror():
    picture = np.arange(75, dtype=np.uint8).reshape(3, 5, 5)
    write_database([datums.packed(picture, 0)])
    Path("mean").write_bytes(caffe.io.array_to_blobproto(picture[None] - 4.0).SerializeToString())
    net = net_of("Data", LMDB + 'transform_param { crop_size: 3 mirror: true mean_file: "mean" scale: 0.5 }')
    assert all((net.forward()["data"] == 2).all() for _ in range(5))


@pytest.mark.parametrize("kind", ["Data", "ImageData"])
def test_rand_skip_moves_only_the_start(kind):
    write_database(map(record, range(6)))
    write_picture("a.png")
    Path("list.txt").write_text("".join(f"a.png {n}\n" for n in range(6)))
    starts = set()
    for _ in range(15):
        seen = labels(net_of(kind, (LMDB if kind == "Data" else LIST).replace("}", "rand_skip: 3 }")), 4)
        assert seen == [(seen[0] + n) % 6 for n in range(8)]
        starts.add(seen[0])
    assert starts == {0, 1, 2}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (b"\xff\xff", "'key03' of db is damaged"),
        (b"", r"'key03' of db has the channels, height and width \(0, 0, 0\)"),
        (caffe_pb2.Datum(channels=3, height=5, width=5, data=bytes(300)).SerializeToString(), "300 values.*float_data"),
        (caffe_pb2.Datum(data=b"text", encoded=True).SerializeToString(), "cannot read the record 'key03'"),
        (record(3, (3, 4, 5)), r"'key03' of db has the shape \(3, 4, 5\), but the record 'key02'"),
    ],
    ids=["damaged", "blank", "floats as bytes", "no picture", "other size"],
)
def test_a_bad_record_fails_in_its_own_forward_and_in_each_later_one(bad, message):
    write_database([record(0), record(1), record(2), bad])
    net = net_of("Data", LMDB)
    assert labels(net, 1) == [0, 1]
    texts = set()
    for _ in range(7):
        with pytest.raises(DemitasseError, match=message) as caught:
            net.forward()
        texts.add(str(caught.value))
    assert len(texts) == 1


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("Data", 'data_param { source: "db" batch_size: 2 }', "db is an LMDB.*backend: LMDB"),
        ("Data", 'data_param { source: "db" }', "batch_size"),
        ("Data", "", "needs a source"),
        ("Data", LMDB + "transform_param { crop_size: 6 }", "too small for crop_size: 6"),
        ("Data", LMDB + "transform_param { mean_value: [1, 2] }", "got 2 mean_values"),
        ("Data", LMDB + 'transform_param { mean_file: "mean" }', r"mean has the shape \(3, 4, 4\).*\(3, 5, 5\)"),
        ("Data", LMDB + 'transform_param { mean_file: "mean" mean_value: 1 }', "both mean_file and mean_value"),
        ("Data", LMDB + "transform_param { force_color: true force_gray: true }", "both force_color"),
        ("ImageData", LIST, "there is no file list.txt"),
        ("ImageData", LIST.replace("}", "new_height: 3 }"), "both or neither"),
        ("HDF5Data", HDF5 + "transform_param { scale: 2 }", "transforms nothing"),
        ("WindowData", WINDOWS.replace("batch", "context_pad: 2 batch"), "twice the context_pad"),
        ("WindowData", WINDOWS.replace("batch", 'crop_mode: "sqare" batch'), "did you mean 'square'"),
        ("MemoryData", "memory_data_param { batch_size: 1 channels: 1 }", "height and width"),
        ("MemoryData", "memory_data_param { batch_size: 1 channels: 1 height: 1 width: 1 }", "set_input_arrays"),
        ("DummyData", "dummy_data_param { shape {} shape {} shape {} }", "shape 3 times"),
        ("DummyData", "dummy_data_param { shape {} num: 1 }", "only one form"),
    ],
)
def test_mistakes_in_the_settings(kind, options, message):
    write_database([record(0)])
    Path("mean").write_bytes(caffe.io.array_to_blobproto(np.zeros((1, 3, 4, 4))).SerializeToString())
    with pytest.raises(DemitasseError, match=message):
        net_of(kind, options).forward()


def test_a_setting_in_the_wrong_block_gets_a_warning(capfd):
    write_database([record(0)])
    net_of("Data", LMDB.replace("}", "scale: 0.5 }"))
    assert "scale has no effect in data_param; it belongs in transform_param" in capfd.readouterr().err


def test_the_thread_ends_with_the_net():
    write_database([record(0)])
    before = set(threading.enumerate())
    net = net_of("Data", LMDB)
    net.forward()
    [thread] = set(threading.enumerate()) - before
    del net
    gc.collect()
    assert not thread.is_alive()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_untidy_picture_lists(encoding):
    write_picture("café au lait.png")
    write_picture("b.png")
    Path("list.txt").write_bytes("café au lait.png\t7 \r\n\r\n# a remark\r\n  b.png   -2".encode(encoding))
    output = net_of("ImageData", LIST).forward()
    assert output["label"].tolist() == [7, -2]
    assert output["data"][:, :, 0, 0].tolist() == [[30, 20, 10]] * 2


def test_a_list_without_labels_gets_those_that_caffe_finds(capfd):
    write_picture("a.png")
    write_picture("12.png")
    Path("list.txt").write_text("a.png\n12.png\n")
    assert labels(net_of("ImageData", LIST), 1) == [0, 12]
    assert "has no labels" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "lists no pictures"),
        ("a.png 1\n\nb.png 2", r"b.png \(list.txt, line 3\) does not exist"),
        ("a.png 1\nlist.txt 2", r"cannot read the picture list.txt \(list.txt, line 2\)"),
        ("a.png 1\na.png", "line 2: got 'a.png'"),
        ("a.png 0.5", "line 1: the label is '0.5'"),
    ],
)
def test_mistakes_in_a_picture_list(text, message):
    write_picture("a.png")
    Path("list.txt").write_text(text)
    with pytest.raises(DemitasseError, match=message):
        net_of("ImageData", LIST).forward()


def test_an_encoded_record_keeps_its_opacity_unless_colour_is_forced():
    Image.new("RGBA", (2, 2), (1, 2, 3, 4)).save("a.png")
    write_database([caffe_pb2.Datum(data=bgr_pictures.read_file("a.png", ""), encoded=True).SerializeToString()])
    assert net_of("Data", LMDB).forward()["data"][0, :, 0, 0].tolist() == [3, 2, 1, 4]
    forced = net_of("Data", LMDB + "transform_param { force_color: true }")
    assert forced.forward()["data"][0, :, 0, 0].tolist() == [3, 2, 1]


def test_untidy_hdf5_lists():
    for label, name in enumerate(["a b.h5", "c.h5", "d.h5"]):
        write_hdf5(name, data=np.zeros((1, 2)), label=np.array([label], np.uint8))
    Path("list.txt").write_bytes("a b.h5 \r\n\r\nc.h5\td.h5".encode("utf-16"))
    assert labels(net_of("HDF5Data", HDF5), 2) == [0, 1, 2, 0]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"data": np.zeros((2, 3)), "labels": [0, 1]}, "no data set for the top 'label'.*did you mean 'labels'"),
        ({"data": np.zeros((2, 3)), "label": [0]}, "numbers of rows"),
        ({"data": np.zeros((0, 3)), "label": []}, "above 0"),
        ({"data": np.zeros((2, 4)), "label": [0, 1]}, r"shape \(4,\), but those before had \(3,\)"),
        ({"data": np.zeros((2, 3)), "label": [b"cat", b"dog"]}, "needs rows of numbers"),
        (None, "there is no file b.h5"),
    ],
)
def test_mistakes_in_a_later_hdf5_file(arrays, message):
    write_hdf5("a.h5", data=np.zeros((2, 3)), label=[5, 6])
    if arrays:
        write_hdf5("b.h5", **arrays)
    Path("list.txt").write_text("a.h5\nb.h5\n")
    net = net_of("HDF5Data", HDF5)
    assert labels(net, 1) == [5, 6]
    with pytest.raises(DemitasseError, match=message) as caught:
        net.forward()
    assert "list.txt, line 2" in str(caught.value)


def test_an_hdf5_file_in_place_of_its_list():
    write_hdf5("list.txt", data=[1])
    with pytest.raises(DemitasseError, match="is an HDF5 file, but needs to be a text file"):
        net_of("HDF5Data", HDF5)


def test_hdf5_output_keeps_the_rows_of_every_forward():
    write_database(map(record, range(3)))
    sink = 'type: "HDF5Output" bottom: "data" bottom: "label" hdf5_output_param { file_name: "out.h5" }'
    net = net_of("Data", f'{LMDB} }} layer {{ name: "sink" {sink}')
    net.forward()
    net.forward()
    with h5py.File("out.h5") as file:
        assert file["label"][()].tolist() == [[[[n]]] for n in (0, 1, 2, 0)]
        assert np.array_equal(file["data"][2:], net.blobs["data"].data)


WINDOW_FILE = "# 0\na b.png\n3 5 6\n2\n7 0.9 0 0 3 3\n2 0.1 1 1 5 4\n"


@pytest.mark.parametrize(
    "text",
    [WINDOW_FILE, WINDOW_FILE.replace("\n", " \r\n\r\n"), WINDOW_FILE.replace("\n", "\t"), "\ufeff" + WINDOW_FILE],
)
def test_untidy_window_files(text):
    write_picture("a b.png")
    Path("list.txt").write_bytes(text.encode())
    output = net_of("WindowData", WINDOWS).forward()
    assert output["label"].tolist() == [0, 0, 0, 7]
    assert output["data"].mean(axis=(0, 2, 3)).tolist() == [30, 20, 10]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (WINDOW_FILE, " ", "is empty"),
        ("# 0", "# 1", "line 1: .*the index 0"),
        ("\n2\n", "\n3\n", "got the end, but needs window 3 of 3"),
        ("\n2\n", "\n1\n", "line 6: .*`# 1` or the end"),
        ("0.1", "0,1", "line 6: .*window 2 of 2"),
        ("7 0.9", "0 0.9", r"window 1 of the picture a b.png \(list.txt, line 2\) has the label 0"),
        ("0.9", "0.2", "no foreground window"),
        ("5 4", "6 4", "window 2 of .*outside the picture"),
        ("a b", "c", r"c.png \(list.txt, line 2\) does not exist"),
    ],
)
def test_mistakes_in_a_window_file(old, new, message):
    write_picture("a b.png")
    Path("list.txt").write_text(WINDOW_FILE.replace(old, new))
    with pytest.raises(DemitasseError, match=message):
        net_of("WindowData", WINDOWS).forward()


def test_a_mirrored_window_has_its_padding_on_the_other_side():
    write_picture("a.png", (9, 9, 9))
    Path("list.txt").write_text("# 0 a.png 3 5 6 1 1 1 0 1 1 2")
    options = 'source: "list.txt" batch_size: 16 fg_fraction: 1 context_pad: 1 cache_images: true'
    net = net_of("WindowData", f"window_data_param {{ {options} }} transform_param {{ crop_size: 4 mirror: true }}")
    assert {tuple(row) for row in net.forward()["data"][:, 0, 1].tolist()} == {(0, 9, 9, 9), (9, 9, 9, 0)}
