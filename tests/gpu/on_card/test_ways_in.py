"""Each front end reaches the card by its own words, and its files move between the devices."""

import os
from pathlib import Path

import front_ends
import numpy as np
import pytest
from agreement import assert_close

import caffe
import demitasse as dm
from demitasse import cli, ops
from demitasse.backends.cuda.segments import CudaSegment
from demitasse.caffe.tools import caffe as caffe_command
from demitasse.paddle import fluid
from demitasse.paddle import v2 as paddle

pytestmark = pytest.mark.usefixtures("in_own_folder")


@pytest.fixture
def starts(monkeypatch):
    """Begins on the CPU, and lists the segments that run on the card."""
    dm.set_device("cpu")
    monkeypatch.setenv("DEMITASSE_DEVICE", "")  # which also undoes --device
    found, start = [], CudaSegment.start
    monkeypatch.setattr(CudaSegment, "start", lambda *arguments: found.append(1) or start(*arguments))
    return found


def to_place(place):
    return lambda model: setattr(model, "executor", fluid.Executor(place()))


@pytest.mark.parametrize(
    ("kind", "to_gpu", "to_cpu"),
    [
        (front_ends.Native, lambda _: dm.set_device("cuda:0"), lambda _: dm.set_device("cpu")),
        (front_ends.Caffe, lambda _: (caffe.set_mode_gpu(), caffe.set_device(0)), lambda _: caffe.set_mode_cpu()),
        (front_ends.V2, lambda _: paddle.init(use_gpu=True), lambda _: paddle.init(use_gpu=False)),
        (front_ends.Fluid, to_place(lambda: fluid.CUDAPlace(0)), to_place(fluid.CPUPlace)),
    ],
    ids=["native", "caffe", "v2", "fluid"],
)
def test_a_front_end_trains_on_the_card_and_saves_for_the_cpu(kind, to_gpu, to_cpu, starts):
    model = kind()
    model.save()
    model.load()
    for _ in range(3):
        model.step()
    expected = model.weights()
    assert not starts

    model = kind()
    to_gpu(model)
    model.load()
    for _ in range(3):
        model.step()
    model.save()
    assert len(starts) >= 3
    found = model.weights()
    assert_close(found, expected, 1e-4)

    to_cpu(model)
    starts.clear()
    model.step()
    model.load()
    assert not starts
    np.testing.assert_array_equal(model.weights(), found)


def test_fluid_takes_the_gpu_unless_a_place_says_otherwise(starts):
    assert fluid.is_compiled_with_cuda() and fluid.Executor().place == fluid.CUDAPlace(0)
    with fluid.dygraph.guard():
        assert dm.backends.current() == "cuda"
        with fluid.dygraph.guard(fluid.CPUPlace()):
            assert dm.backends.current() != "cuda"
    assert dm.backends.current() != "cuda"


def test_a_card_that_is_not_there_is_named():
    with pytest.raises(dm.ArgumentError, match=r"there is no card 99: CUDA finds \d+.*DEMITASSE_DEVICE=cpu"):
        fluid.CUDAPlace(99)
    assert dm.get_device() == "cuda:0"


def test_python_inside_a_plan_gets_numpy_arrays():
    def doubled(x):
        assert type(x) is np.ndarray
        return 2 * x

    function = dm.compile(lambda x: ops.python_call(doubled, [x + 1], [x.spec])[0] + 1)
    assert function(np.ones(3, np.float32)).tolist() == [5, 5, 5]


@pytest.mark.parametrize(("line", "flags"), [("solver_mode: GPU", []), ("", ["-gpu", "0"])])
def test_caffe_train(line, flags, starts, capfd):
    Path("solver").write_text(f"""{line} base_lr: 0.1 lr_policy: "fixed" max_iter: 2 snapshot_after_train: false
        net_param {{
          layer {{ name: "x" type: "DummyData" top: "x" top: "y" dummy_data_param {{ shape {{ dim: 2 dim: 3 }} }} }}
          layer {{ name: "fc" type: "InnerProduct" bottom: "x" top: "fc"
                   inner_product_param {{ num_output: 3 weight_filler {{ type: "xavier" }} }} }}
          layer {{ name: "loss" type: "EuclideanLoss" bottom: "fc" bottom: "y" top: "loss" }}
        }}""")
    assert not caffe_command.main(["train", "-solver", "solver", *flags])
    assert starts and "Use GPU with device ID 0" in capfd.readouterr().err


def test_caffe_device_query(capfd):
    assert not caffe_command.main(["device_query", "-gpu", "0"])
    assert dm.backends.devices.opened(0).name in capfd.readouterr().err
    assert dm.backends.devices.summary().startswith(f"cuda:0 {dm.backends.devices.opened(0).name}")


def test_the_device_flag(starts, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main(["profile", "lenet", "--steps", "1", "--device", "cuda"])
    assert "cudnn" in capsys.readouterr().out and os.environ["DEMITASSE_DEVICE"] == "cuda"
