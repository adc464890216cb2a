"""Feed each of our parsers spoilt copies of a sound file. Only a DemitasseError may come out, and soon."""

import argparse
import gzip
import io
import os
import random
import re
import signal
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np

import caffe
import demitasse as dm
from demitasse.caffe.feeding import databases, datums, picture_lists, window_file
from demitasse.caffe.files import definitions, states
from demitasse.caffe.registry import TYPES
from demitasse.data import formats
from demitasse.paddle import fluid
from demitasse.paddle import v2 as paddle

PATIENCE = 10  # seconds of processor time for one file
NET = """name: "n" input: "x" input_shape { dim: [1, 2, 6, 6] } input: 'label' input_shape { dim: 1 }  # a comment
layer { name: "c" type: "Convolution" bottom: "x" top: "c" param { lr_mult: 1e0 }
  convolution_param { num_output: 3 kernel_size: 3 pad: 1 weight_filler { type: "gaussian" std: 0.1 } } }
layer { name: "p" type: "Pooling" bottom: "c" top: "p" pooling_param { pool: AVE kernel_size: 2 stride: 2 } }
layer { name: "f" type: "InnerProduct" bottom: "p" top: "f" inner_product_param { num_output: 2 } }
layer { name: "l" type: "SoftmaxWithLoss" bottom: "f" bottom: "label" top: "l" include { phase: TRAIN } }"""
SOLVER = 'net: "net" base_lr: 0.1 lr_policy: "multistep" stepvalue: [1, 2] type: "Adam" snapshot_prefix: "run"'
ODD_NUMBERS = b"0", b"-1", b"1e99", b"nan", b"4294967296", b"99999999999999999999", b"0x7f", b"1.5", b"[]", b"null"


def solver():
    Path("net").write_text(NET)
    Path("solver").write_text(SOLVER)
    made = caffe.get_solver("solver")
    made.snapshot()
    return made


# Each target makes its sound file, and returns its path and a function that reads it.


def net_text():
    solver()
    return "net", lambda: caffe.Net("net", caffe.TRAIN)


def solver_text():
    solver()
    return "solver", lambda: definitions.read_solver("solver", TYPES)


def caffe_weights():
    net = solver().net
    return "run_iter_0.caffemodel", lambda: net.copy_from("run_iter_0.caffemodel")


def solver_state():
    solver()
    return "run_iter_0.solverstate", lambda: states.read_state("run_iter_0.solverstate")


def lmdb():
    with databases.open_writer("db", "lmdb") as writer:
        for number in range(40):
            picture = np.zeros((1, 4, 900 if number == 3 else 30), np.uint8)
            writer.put(b"%d" % number, caffe.io.array_to_datum(picture, number).SerializeToString())
    return "db/data.mdb", lambda: list(datums.samples(databases.read_records("db", "lmdb"), "db"))


def picture_list():
    Path("list").write_text("a b.png 1\r\n猫.png\t0\n\nc.png 12 \n", encoding="utf-8")
    return "list", lambda: picture_lists.read_list("list", "")


def windows():
    Path("windows").write_text(
        "# 0\na.png\n3 8 8\n2\n1 1 0 0 6 6\n0 0.1 2 1 7 7\n# 1\nb.png\n3\n9\n9\n1\n2 0.7 0 0 5 5\n"
    )
    return "windows", lambda: window_file.read_windows("windows")


def idx():
    def read():
        Path("idx.gz").write_bytes(gzip.compress(Path("idx").read_bytes()))
        formats.read_idx(Path("idx.gz"), 2)

    Path("idx").write_bytes(b"\0\0\x08\x02\0\0\0\x02\0\0\0\x03abcdef")
    return "idx", read


def v2_net():
    paddle.reset_graph()
    x = paddle.layer.data("x", paddle.data_type.dense_vector(3))
    output = paddle.layer.fc(paddle.layer.batch_norm(x), 2, paddle.activation.Softmax())
    return output, paddle.parameters.create(output)


def v2_tar():
    with open("tar", "wb") as file:
        v2_net()[1].to_tar(file)
    return "tar", lambda: paddle.parameters.Parameters.from_tar(io.BytesIO(Path("tar").read_bytes()))


def v2_topology():
    output, parameters = v2_net()
    with open("topology", "wb") as file:
        paddle.topology.Topology(output).serialize_for_inference(file)
    return "topology", lambda: paddle.inference.Inference(parameters, fileobj=io.BytesIO(Path("topology").read_bytes()))


def fluid_model(part="__model__"):
    executor = fluid.Executor(fluid.CPUPlace())
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        y = fluid.layers.fc(fluid.layers.conv2d(fluid.data("x", [None, 2, 5, 5]), 2, 3, act="relu"), 2)
        executor.run(fluid.default_startup_program())
        fluid.io.save_inference_model("model", ["x"], [y], executor, params_filename="values")
    return f"model/{part}", lambda: fluid.io.load_inference_model("model", executor, params_filename="values")


def fluid_values():
    return fluid_model("values")


TARGETS = {
    target.__name__: target
    for target in (
        *(net_text, solver_text, caffe_weights, solver_state, lmdb, picture_list, windows, idx),
        *(v2_tar, v2_topology, fluid_model, fluid_values),
    )
}


def spoilt(content, chance):
    data = bytearray(content)
    busy = [place for place, byte in enumerate(content) if byte]  # some formats are mostly padding
    for _ in range(chance.choice([1, 1, 2, 5])):
        start = min(chance.choice(busy) + chance.randrange(3), len(data))
        end, numbers = start + chance.choice([1, 2, 4, 8, 40]), list(re.finditer(rb"\d+", data))
        match chance.randrange(7):
            case 0:
                del data[start:end]
            case 1:
                data[start:start] = data[start:end] * chance.choice([1, 3, 500])
            case 2:
                data[start:end] = chance.choice([b"\0", b"\xff", b"\x7f"]) * (end - start)
            case 3 if numbers:
                found = chance.choice(numbers)
                data[found.start() : found.end()] = chance.choice(ODD_NUMBERS)
            case 4 if chance.random() < 0.3:
                del data[start:]
            case _:
                data[start : start + 1] = chance.randbytes(1)
    return bytes(data)


class Hang(BaseException):
    pass


def give_up(*_):
    raise Hang


def fuzz(name, seconds, most, seed):
    """Return the number of files tried, and a traceback for each place that something stray came from."""
    caffe.set_random_seed(seed)  # of the weights in the files that are spoilt
    path, read = TARGETS[name]()
    read()
    content, strays, tried, end = Path(path).read_bytes(), {}, 0, time.process_time() + seconds
    while time.process_time() < end and tried != most:
        Path(path).write_bytes(spoilt(content, random.Random(f"{seed} {(tried := tried + 1)}")))
        signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
        try:
            read()
        except dm.DemitasseError:
            pass
        except (Exception, Hang) as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            strays.setdefault((last.filename, last.lineno), f"file {tried}:\n{traceback.format_exc(-3)}")
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return tried, list(strays.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=600, help="of processor time, for each")
    parser.add_argument("--files", type=int, help="at most, for each")
    parser.add_argument("--seed", type=int, default=0)
    args, failed = parser.parse_args(), False
    signal.signal(signal.SIGVTALRM, give_up)
    warnings.simplefilter("ignore")
    caffe.init_log(3)
    for name in args.targets:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            tried, strays = fuzz(name, args.seconds, args.files, args.seed)
        print(f"{name}: {tried} files, {len(strays)} faults", *strays, sep="\n", flush=True)
        failed |= bool(strays)
    raise SystemExit(failed)
