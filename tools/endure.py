"""Long checks: that `kill -9` while saving loses nothing, and that memory stays flat."""

import argparse
import multiprocessing
import os
import random
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import caffe
import demitasse as dm
from demitasse.paddle import fluid
from demitasse.paddle import v2 as paddle

WIDTH = 400
X, LABELS = np.random.default_rng(0).standard_normal((4, WIDTH), np.float32), np.arange(4) % 2
CAFFE_NET = f"""
layer {{ name: "in" type: "DummyData" top: "x" top: "label" dummy_data_param {{
    shape {{ dim: [4, {WIDTH}] }} shape {{ dim: 4 }} data_filler {{ type: "gaussian" }} data_filler {{ }} }} }}
layer {{ name: "fc" type: "InnerProduct" bottom: "x" top: "fc"
    inner_product_param {{ num_output: {WIDTH} weight_filler {{ type: "xavier" }} }} }}
layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }}"""

# Each kind returns three functions: one trains a step, one saves, and one loads all that lies under a final name.


def native():
    trainer = dm.Trainer(dm.nn.Linear(WIDTH), dm.nn.cross_entropy, dm.optim.Adam(1e-3))
    return (
        lambda: trainer.step(X, LABELS),
        lambda: trainer.save_checkpoint("saved"),
        lambda: trainer.load_checkpoint("saved"),
    )


def caffe_snapshots(form):
    Path("net.prototxt").write_text(CAFFE_NET)
    settings = f'net: "net.prototxt" base_lr: 1e-3 lr_policy: "fixed" snapshot_prefix: "run" snapshot_format: {form}'
    Path("solver.prototxt").write_text(settings)
    solver = caffe.get_solver("solver.prototxt")

    def load():
        for weights in Path().glob("*.caffemodel*"):
            solver.net.copy_from(weights, strict=True)
        for state in sorted(Path().glob("*.solverstate*"), key=os.path.getmtime):
            solver.restore(state)
        for old in Path().glob("run_iter_*"):
            old.unlink()

    return lambda: solver.step(1), solver.snapshot, load


def v2():
    x = paddle.layer.data("x", paddle.data_type.dense_vector(WIDTH))
    cost = paddle.layer.mse_cost(paddle.layer.fc(x, WIDTH), x)
    trainer = paddle.trainer.SGD(cost, paddle.parameters.create(cost), paddle.optimizer.Adam())
    return (
        lambda: trainer.train(lambda: [[(row,) for row in X]]),
        lambda: trainer.save_checkpoint("saved"),
        lambda: trainer.load_checkpoint("saved"),
    )


def fluid_program():
    loss = fluid.layers.mean(fluid.layers.fc(fluid.data("x", [4, WIDTH]), WIDTH))
    fluid.optimizer.Adam().minimize(loss)
    executor, program = fluid.Executor(fluid.CPUPlace()), fluid.default_main_program()
    executor.run(fluid.default_startup_program())
    return (
        lambda: executor.run(feed={"x": X}, fetch_list=[loss]),
        lambda: fluid.save(program, "saved"),
        lambda: fluid.load(program, "saved"),
    )


KINDS = {
    "native": native,
    "Caffe, binary": lambda: caffe_snapshots("BINARYPROTO"),
    "Caffe, HDF5": lambda: caffe_snapshots("HDF5"),
    "v2": v2,
    "Fluid": fluid_program,
}


def kills(count):
    for name, make in KINDS.items():
        step, save, load = make()
        step(), save()
        start, cut_short = time.perf_counter(), 0
        step(), save()
        a_save = time.perf_counter() - start
        for _ in range(count):
            child = multiprocessing.get_context("fork").Process(target=keep_saving, args=(step, save))
            child.start()
            time.sleep(random.uniform(1, 5) * a_save)
            child.kill()
            child.join()
            if child.exitcode != -9:
                raise SystemExit(f"{name}: the child ended by itself")
            load()
            for partial in Path().glob(".*.partial"):
                partial.unlink()
                cut_short += 1
        print(f"{name}: everything loaded after each of {count} kills, {cut_short} of them within a write", flush=True)
        if not cut_short:
            raise SystemExit("no kill met a write, so nothing was shown")


def keep_saving(step, save):
    while True:
        step(), save()


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def require_flat(name, step, count):
    """Caches may fill in the first half."""
    sizes = []
    for number in range(count):
        step(number)
        sizes.append(resident_mb())
    middle, end = max(sizes[: count // 2]), max(sizes[count // 2 :])
    print(f"{name}: at most {middle:.1f} MB in the first half of {count}, and {end:.1f} MB in the second", flush=True)
    if end > middle + 2:
        raise SystemExit("the memory grows")


def memory(steps):
    for name in "native", "Caffe, binary", "v2", "Fluid":
        step, *_ = KINDS[name]()
        require_flat(f"{name}, training", lambda _, step=step: step(), steps)
    sizes = [(height, width) for height in range(20, 60) for width in range(20, 45)]
    random.Random(0).shuffle(sizes)
    model = dm.compile(dm.nn.Sequential(dm.nn.Conv2d(16, 3), dm.nn.ReLU(), dm.nn.MaxPool2d(2), dm.nn.Conv2d(8, 3)))
    require_flat("native, new sizes", lambda n: model(np.zeros((1, 3, *sizes[n]), np.float32)), len(sizes))
    Path("deploy.prototxt").write_text("""input: "x" input_shape { dim: [1, 3, 20, 20] }
        layer { name: "c" type: "Convolution" bottom: "x" top: "c"
            convolution_param { num_output: 16 kernel_size: 3 } }""")
    net = caffe.Net("deploy.prototxt", caffe.TEST)
    require_flat("Caffe, new sizes", lambda n: (net.blobs["x"].reshape(1, 3, *sizes[n]), net.forward()), len(sizes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["kills", "memory"])
    parser.add_argument("--count", type=int, help="kills of each kind (200), or training steps (20,000)")
    args = parser.parse_args()
    caffe.init_log(2)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        kills(args.count or 200) if args.check == "kills" else memory(args.count or 20_000)
