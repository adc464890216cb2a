import contextlib
import io
import re
from pathlib import Path

import h5py
import lmdb
import numpy as np
from kit import BATCH, COUNT, LABELS, PICTURES, RANK, case, error_of, flat, trained
from PIL import Image

import caffe

OWN = BATCH // COUNT
HOME = Path(f"caffe-{COUNT}-{RANK}")
BYTES = np.clip(PICTURES * 60 + 128, 0, 255).astype(np.uint8)
AUGMENTED = "transform_param { scale: 0.01 mean_value: 128 crop_size: 5 mirror: true }"
SOURCES = {
    "Data": f'{AUGMENTED} data_param {{ source: "{HOME}/db" backend: LMDB batch_size: SIZE }}',
    "ImageData": f'{AUGMENTED} image_data_param {{ source: "{HOME}/list" shuffle: true batch_size: SIZE }}',
    "HDF5Data": f'hdf5_data_param {{ source: "{HOME}/files" shuffle: true batch_size: SIZE }}',
    "MemoryData": "memory_data_param { channels: 1 height: 6 width: 6 batch_size: SIZE }",
}
NOISE = """
layer { name: "norm" type: "BatchNorm" bottom: "a" top: "a" }
layer { name: "drop" type: "Dropout" bottom: "a" top: "a" }"""


def write_data():
    HOME.mkdir()
    with lmdb.open(str(HOME / "db")) as database, database.begin(write=True) as records:
        for number, (picture, label) in enumerate(zip(BYTES, LABELS.tolist(), strict=True)):
            records.put(b"%03d" % number, caffe.io.array_to_datum(picture, label).SerializeToString())
            Image.fromarray(picture[0]).save(HOME / f"{number}.png")
    (HOME / "list").write_text("".join(f"{HOME}/{number}.png {label}\n" for number, label in enumerate(LABELS)))
    for name, rows in ("a.h5", slice(17)), ("b.h5", slice(17, None)):
        with h5py.File(HOME / name, "w") as file:
            file["x"], file["label"] = PICTURES[rows], LABELS[rows].astype(np.float32)
    (HOME / "files").write_text(f"{HOME}/a.h5\n{HOME}/b.h5\n")


def solver_of(source="Data", settings="", middle="", width=8):
    tops, filler = 'top: "x" top: "label"', 'weight_filler { type: "xavier" }'
    training, test = SOURCES[source].replace("SIZE", str(OWN)), SOURCES["Data"].replace("SIZE", "4")
    tests = "test_iter: 3 test_interval: 2" if source == "Data" else ""
    (HOME / "solver").write_text(f"""
        base_lr: 0.2 lr_policy: "fixed" momentum: 0.9 weight_decay: 0.05 clip_gradients: 0.3 display: 1
        random_seed: {1 + RANK} {tests} {settings}
        net_param {{
          layer {{ name: "in" type: "{source}" {tops} {training} include {{ phase: TRAIN }} }}
          layer {{ name: "in" type: "Data" {tops} {test} include {{ phase: TEST }} }}
          layer {{ name: "a" type: "InnerProduct" bottom: "x" top: "a"
                   inner_product_param {{ num_output: {width} {filler} }} }}
          {middle}
          layer {{ name: "h" type: "TanH" bottom: "a" top: "h" }}
          layer {{ name: "b" type: "InnerProduct" bottom: "h" top: "b"
                   inner_product_param {{ num_output: 3 {filler} }} }}
          layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "b" bottom: "label" top: "loss" }}
        }}""")
    return caffe.get_solver(str(HOME / "solver"))


def weights_of(solver):
    return [blob.data.copy() for name in "ab" for blob in solver.net.params[name]]


def stepped(solver):
    """What it tells is the losses in its log, of training and of tests."""

    def train():
        with contextlib.redirect_stderr(io.StringIO()) as log:
            solver.step(5)
        return [[float(text) for text in re.findall(r"loss = (\S+)", log.getvalue())]]

    return trained(lambda: weights_of(solver), train)


write_data()


@case
def database():
    return stepped(solver_of())


@case
def picture_list():
    return stepped(solver_of("ImageData"))


@case
def hdf5():
    return stepped(solver_of("HDF5Data"))


@case
def memory():
    solver = solver_of("MemoryData")
    solver.net.set_input_arrays(PICTURES[:24], LABELS[:24].astype(np.float32))
    return stepped(solver)


@case
def iter_size():
    return stepped(solver_of(settings="iter_size: 2"))


@case
def callback_on_one_rank():
    """That rank cannot make its iteration one plan."""
    solver = solver_of()
    if not RANK:
        solver.add_callback(lambda: None, lambda: None)
    return stepped(solver)


@case
def different_rates():
    solver = solver_of()
    solver.param.base_lr = 0.2 if RANK else 0.02
    return error_of(lambda: solver.step(1))


@case
def exact_resume():
    prefix = f"caffe-exact-{COUNT}"
    whole = solver_of(settings=f'snapshot: 3 snapshot_prefix: "{prefix}"', middle=NOISE)
    whole.step(5)
    again = solver_of(middle=NOISE)
    again.restore(f"{prefix}_iter_3.solverstate")
    again.step(2)
    return [flat(weights_of(solver)) for solver in (whole, again)]


@case
def resume_from_two():
    solver_of(settings=f'snapshot: 2 snapshot_prefix: "caffe-{COUNT}"').step(2)
    again = solver_of()
    again.restore("caffe-2_iter_2.solverstate")
    return stepped(again)


@case
def dropout_mask():
    solver = solver_of(middle=NOISE, width=64)
    solver.step(1)
    return solver.net.blobs["a"].data[0] != 0


@case
def different_nets():
    return error_of(lambda: solver_of(width=8 + RANK))
