"""Use an installed demitasse as a new user would, from an empty folder: train, predict, and run each front end."""

import importlib.util
import os
import platform
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import demitasse as dm

SOLVER = """base_lr: 0.1 lr_policy: "fixed" max_iter: 2 snapshot_prefix: "caffe" solver_mode: CPU net_param {
  layer { name: "in" type: "DummyData" top: "x" dummy_data_param { shape { dim: [2, 3] } data_filler { value: 1 } } }
  layer { name: "fc" type: "InnerProduct" bottom: "x" top: "y"
    inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
  layer { name: "loss" type: "EuclideanLoss" bottom: "y" bottom: "x" top: "loss" } }"""
PADDLE = """import caffe, paddle.v2, paddle.fluid as fluid
print(fluid.Executor(fluid.CPUPlace()).run(fetch_list=[fluid.layers.ones([2], "float32") * 21])[0])"""


def run(program, *arguments):
    command = [Path(sysconfig.get_path("scripts"), program), *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def check_contents():
    package = Path(dm.__file__).parent
    assert package.is_relative_to(sysconfig.get_path("platlib")), f"{package} is not an installed copy"
    assert (package / "py.typed").exists()
    builds = ["baseline", "avx2", "avx512"] if platform.machine() in ("x86_64", "AMD64") else ["baseline"]
    for build in builds:
        assert importlib.util.find_spec(f"demitasse.backends.cpu._{build}"), f"the {build} kernels are missing"


def train_and_predict():
    run("demitasse", "train", "--model", "lenet", "--data", "sample", "--epochs", "1")
    test = dm.data.sample("test")
    pictures = {f"{number}.png": example for number, example in enumerate(test.take(20))}
    for name, (picture, _) in pictures.items():
        Image.fromarray(np.rint(picture[0] * 255).astype(np.uint8)).save(name)
    answers = run("demitasse", "predict", "run", "--top", "1", *pictures)
    lines = [line for line in answers.splitlines() if ".png" in line]
    right = sum(test.classes[label] in line for line, (_, label) in zip(lines, pictures.values(), strict=True))
    assert right >= 12, answers


def run_front_ends():
    Path("solver.prototxt").write_text(SOLVER)
    run("caffe", "train", "-solver", "solver.prototxt", "-minloglevel", "1")
    assert Path("caffe_iter_2.caffemodel").exists()
    Path("script.py").write_text(PADDLE)
    assert run("demitasse", "run", "script.py").strip() == "[21. 21.]"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        check_contents()
        print(run("demitasse", "doctor"))
        train_and_predict()
        run_front_ends()
        assert "stride" in run("demitasse", "explain", "Convolution")
    print("The installed copy works.")
