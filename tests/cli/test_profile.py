import json
from pathlib import Path

import pytest

NET = """
layer { name: "data" type: "DummyData" top: "data" top: "label"
        dummy_data_param { shape { dim: 2 dim: 3 dim: 8 dim: 8 } shape { dim: 2 } } }
layer { name: "first\\033[2J" type: "Convolution" bottom: "data" top: "first"
        convolution_param { num_output: 4 kernel_size: 5 weight_filler { type: "xavier" } } }
layer { name: "scores" type: "InnerProduct" bottom: "first" top: "scores" inner_product_param { num_output: 3 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }
"""
SOLVER = """
net: "net.prototxt" base_lr: 0.01 lr_policy: "fixed" max_iter: 3 solver_mode: CPU
snapshot: 1 snapshot_prefix: "saved" test_iter: 7 test_interval: 1
"""


@pytest.fixture(autouse=True)
def caffe_files(workplace):
    Path("net.prototxt").write_text(NET)
    Path("solver.prototxt").write_text(SOLVER)


def calls_of(kernel, out):
    return [int(cells[0]) for cells in map(str.split, out.splitlines()) if kernel in cells[2:]]


def test_a_prediction(cli):
    done = cli("profile lenet --channels 1 --batch 2 --steps 3 --trace trace.json")
    assert done.status == 0 and done.out.startswith("3 predictions, ")
    assert "2x20x24x24" in done.out and "gradient" not in done.out
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert sum(event["cat"] == "conv" for event in events) == sum(calls_of("conv", done.out)) > 0


def test_a_training_step_of_the_users_model(cli):
    done = cli("profile net.py:tiny --train --size 8 --classes 5 --steps 1")
    assert done.out.startswith("1 training step, ") and "32x5" in done.out
    assert calls_of("conv_weight_gradient", done.out) == [1]


def test_a_caffe_net(cli):
    done = cli("profile net.prototxt")
    assert done.status == 0 and "2x4x4x4" in done.out
    assert r"first\x1b[2J (Convolution)" in done.out and "\x1b" not in done.out and done.err == ""


def test_a_caffe_solver_neither_tests_nor_saves(cli):
    before = set(Path().iterdir())
    done = cli("profile solver.prototxt --train --steps 4")
    assert calls_of("conv_weight_gradient", done.out) == [4] and set(calls_of("conv", done.out)) == {4}
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lenett", "'lenett' is no file, and none of lenet, vgg"),
        ("net.py", "needs to be lenet, vgg, resnet32, resnet18, resnet50, resnet50_v1.5, mobilenet"),
        ("net.prototxt --batch 2", "--batch is for native models"),
        ("net.prototxt --train", "net.prototxt"),
        ("solver.prototxt", "solver.prototxt"),
        ("lenet --trace missing/trace.json", "cannot write missing/trace.json"),
    ],
)
def test_mistakes(cli, line, message):
    done = cli(f"profile {line}")
    assert done.status == 1 and message in done.err
