"""A resumed run equals an unbroken one, and a forked child goes on where its parent stands."""

import multiprocessing
from pathlib import Path

import h5py
import numpy as np
import pytest
from caffe_nets import NORMALIZED, solver_of, weights_of
from PIL import Image

import caffe
from demitasse.caffe.feeding import hdf5_data
from demitasse.caffe.feeding.databases import open_writer
from demitasse.caffe.files import states

pytestmark = pytest.mark.usefixtures("in_own_folder")

PICTURES = np.random.default_rng(0).integers(256, size=(11, 3, 8, 8), dtype=np.uint8)
AUGMENTED = "transform_param { crop_size: 6 mirror: true scale: 0.004 }"


def database(backend):
    with open_writer("db", backend) as writer:
        for number, picture in enumerate(PICTURES):
            writer.put(b"%02d" % number, caffe.io.array_to_datum(picture, number % 3).SerializeToString())
    return (
        f'type: "Data" {AUGMENTED} data_param {{ source: "db" backend: {backend.upper()} batch_size: 4 rand_skip: 9 }}'
    )


def picture_files():
    for number, picture in enumerate(PICTURES):
        Image.fromarray(picture.transpose(1, 2, 0)).save(f"{number}.png")
    return range(len(PICTURES))


def picture_list():
    Path("list").write_text("".join(f"{number}.png {number % 3}\n" for number in picture_files()))
    return f'type: "ImageData" {AUGMENTED} image_data_param {{ source: "list" batch_size: 4 shuffle: true }}'


def windows():
    Path("list").write_text("".join(f"# {n}\n{n}.png\n3 8 8\n2\n1 1 0 0 6 6\n0 0 2 1 7 7\n" for n in picture_files()))
    options = 'source: "list" batch_size: 4 scale: 0.004'
    return f'type: "WindowData" transform_param {{ crop_size: 6 mirror: true }} window_data_param {{ {options} }}'


def hdf5_files(shuffle="true"):
    for name, rows in {"a.h5": np.arange(3), "b.h5": np.arange(3, 11)}.items():
        with h5py.File(name, "w") as file:
            file["x"], file["label"] = PICTURES[rows] / 255, rows % 3
    Path("list").write_text("a.h5\nb.h5\n")
    return f'type: "HDF5Data" hdf5_data_param {{ source: "list" batch_size: 4 shuffle: {shuffle} }}'


def dummy(filler):
    shapes = "shape { dim: [4, 5] } shape { dim: 4 }"
    return f'type: "DummyData" dummy_data_param {{ {shapes} data_filler {{ type: "{filler}" }} data_filler {{ }} }}'


SOURCES = {
    "lmdb": lambda: database("lmdb"),
    "leveldb": lambda: database("leveldb"),
    "list": picture_list,
    "windows": windows,
    "hdf5": hdf5_files,
    "gaussian": lambda: dummy("gaussian"),
    "xavier": lambda: dummy("xavier"),
}


def write_solver(source, snapshot_format="BINARYPROTO"):
    Path("net.prototxt").write_text(f"""
        layer {{ name: "in" top: "x" top: "label" {source} }}
        layer {{ name: "drop" type: "Dropout" bottom: "x" top: "thin" }}
        layer {{ name: "fc" type: "InnerProduct" bottom: "thin" top: "fc"
                 inner_product_param {{ num_output: 3 weight_filler {{ type: "xavier" }} }} }}
        layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }}""")
    Path("solver.prototxt").write_text(f"""
        net: "net.prototxt" base_lr: 0.1 momentum: 0.9 lr_policy: "fixed" test_interval: 2 test_iter: 1
        snapshot_prefix: "run" snapshot_format: {snapshot_format}""")
    return "solver.prototxt"


def outcome(solver, steps):
    solver.step(steps)
    return [blob.data.tobytes() for blob in (*solver.net.params["fc"], solver.test_nets[0].blobs["x"])]


@pytest.mark.parametrize("snapshot_format", ["BINARYPROTO", "HDF5"])
@pytest.mark.parametrize("source", SOURCES)
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(source, snapshot_format):
    path = write_solver(SOURCES[source](), snapshot_format)
    unbroken, resumed = caffe.get_solver(path), caffe.get_solver(path)
    unbroken.step(7)  # into the third pass
    unbroken.snapshot()
    resumed.step(1)
    resumed.restore("run_iter_7.solverstate" + ".h5" * (snapshot_format == "HDF5"))
    assert outcome(resumed, 4) == outcome(unbroken, 4)


def test_so_has_one_whose_batches_all_differ_in_shape():
    def take_steps(solver, sizes):
        for size in sizes:
            solver.net.blobs["x"].reshape(size, 3)
            solver.net.blobs["label"].reshape(size)
            solver.net.blobs["x"].data[...] = np.random.default_rng(size).standard_normal((size, 3))
            solver.net.blobs["label"].data[...] = np.arange(size) % 2
            solver.step(1)
        return weights_of(solver.net).tobytes()

    unbroken, resumed = (solver_of('momentum: 0.9 snapshot_prefix: "run"', NORMALIZED) for _ in range(2))
    take_steps(unbroken, range(4, 14))
    unbroken.snapshot()
    resumed.restore("run_iter_10.solverstate")
    assert take_steps(resumed, range(14, 18)) == take_steps(unbroken, range(14, 18))


def test_a_snapshot_of_version_1_still_resumes():
    saved = states.read_state(Path(__file__).parents[1] / "fixtures" / "progress_v1.solverstate")
    saved.learned_net = ""
    states.write_state("copy", saved, hdf5=False)
    solver = caffe.get_solver(write_solver(hdf5_files(shuffle="false")))
    solver.restore("copy")
    solver.step(1)
    np.testing.assert_allclose(solver.net.blobs["x"].data, PICTURES[6:10] / 255, rtol=1e-6)  # 7 batches of 4, round 11


def test_a_later_version_is_refused(monkeypatch):
    solver = caffe.get_solver(write_solver(dummy("gaussian")))
    with monkeypatch.context() as patched:
        patched.setattr(states, "_PROGRESS_VERSION", 2)
        solver.snapshot()
    with pytest.raises(ValueError, match="format version 2, but this demitasse reads 1"):
        solver.restore("run_iter_0.solverstate")


@pytest.mark.parametrize("shuffle", ["true", "false"])
def test_a_large_hdf5_file_gives_the_same_batches_without_being_held(shuffle, monkeypatch):
    path, outcomes, read = write_solver(hdf5_files(shuffle)), [], []
    rows_of = hdf5_data._rows_of
    for most in 1 << 20, 0:
        monkeypatch.setattr(hdf5_data, "_MOST_HELD_BYTES", most)
        caffe.set_random_seed(1)
        outcomes.append(outcome(caffe.get_solver(path), 6))
        monkeypatch.setattr(hdf5_data, "_rows_of", lambda data, rows: read.append(len(rows)) or rows_of(data, rows))
    assert outcomes[0] == outcomes[1]
    assert 0 < max(read) <= 4


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("steps_before", [0, 2])
@pytest.mark.parametrize("source", ["lmdb", "leveldb", "list", "windows", "hdf5"])
def test_parent_and_forked_child_both_go_on(source, steps_before):
    solver, context = caffe.get_solver(write_solver(SOURCES[source]())), multiprocessing.get_context("fork")
    solver.step(steps_before)
    results = context.Queue()
    child = context.Process(target=lambda: results.put(outcome(solver, 4)), daemon=True)
    child.start()
    in_child = results.get(timeout=60)
    child.join()
    assert outcome(solver, 4) == in_child
