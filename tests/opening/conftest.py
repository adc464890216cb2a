"""A small net in each format, with batch norm and dropout, and what its own front end makes of some pictures."""

from typing import Any, NamedTuple

import numpy as np
import pytest

import demitasse as dm
from demitasse import caffe
from demitasse.cli import main
from demitasse.paddle import fluid, v2

PROTOTXT = """
input: "data" input_shape { dim: 4 dim: 3 dim: 6 dim: 6 }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv" param { lr_mult: 1 } param { lr_mult: 0 }
        convolution_param { num_output: 4 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "pool" type: "Pooling" bottom: "conv" top: "pool" pooling_param { pool: AVE global_pooling: true } }
layer { name: "drop" type: "Dropout" bottom: "pool" top: "features" dropout_param { dropout_ratio: 0.1 } }
layer { name: "fc" type: "InnerProduct" bottom: "features" top: "fc"
        inner_product_param { num_output: 5 weight_filler { type: "xavier" } } }
layer { name: "prob" type: "Softmax" bottom: "fc" top: "prob" }
"""
V2_NET = """
from demitasse.paddle import v2 as paddle

def build():
    x = paddle.layer.data("image", paddle.data_type.dense_vector(3 * 6 * 6))
    x = paddle.layer.img_conv(x, filter_size=3, num_filters=4, num_channels=3, act=paddle.activation.Linear())
    x = paddle.layer.batch_norm(x, act=paddle.activation.Relu())
    x = paddle.layer.img_pool(x, pool_size=4, pool_type=paddle.pooling.Avg())
    x = paddle.layer.dropout(x, 0.1, name="features")
    return paddle.layer.fc(x, 5, act=paddle.activation.Softmax())
"""
NATIVE_NET = """
from demitasse import nn

class Net(nn.Module):
    def __init__(self, classes):
        self.head = nn.Linear(classes)
        self.body = nn.Sequential(nn.Conv2d(4, 3), nn.BatchNorm(), nn.ReLU(), nn.GlobalAvgPool(), nn.Dropout(0.1))

    def forward(self, x):
        return self.head(self.body(x))
"""
PICTURES = np.random.default_rng(0).normal(size=(4, 3, 6, 6)).astype(np.float32)


class Saved(NamedTuple):
    arguments: tuple[str, ...]  # of open_model
    features: str  # the layer before the classifier
    expected: Any  # for `pictures`
    pictures: Any = PICTURES


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dm.seed(0)
    caffe.set_random_seed(0)
    v2.reset_graph()
    yield
    v2.reset_graph()


@pytest.fixture
def cli(capsys):
    def cli(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        return ending.value.code, *capsys.readouterr()

    return cli


@pytest.fixture
def caffe_net(tmp_path):
    (tmp_path / "net.prototxt").write_text(PROTOTXT)
    net = caffe.Net("net.prototxt", caffe.TEST)
    for blob, value in zip(net.params["norm"], (0.2, 3, 2), strict=True):
        blob.data[...] = value
    net.save("net.caffemodel")
    return Saved(("net.prototxt", "net.caffemodel"), "drop", net.forward(data=PICTURES)["prob"].copy())


@pytest.fixture
def save_fluid():
    """Save what `build` makes, which returns its inputs and outputs, and return the outputs for a feed."""

    def save(folder, build, feed, **options):
        program, startup, executor = fluid.Program(), fluid.Program(), fluid.Executor(fluid.CPUPlace())
        startup.random_seed = 1
        with fluid.program_guard(program, startup), fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):
            outputs = build()
            executor.run(startup)
            fluid.io.save_inference_model(folder, list(feed), outputs, executor, program, **options)
            return executor.run(program.clone(for_test=True), feed, outputs, return_numpy=False)

    return save


def _fluid_classifier():
    x = fluid.layers.conv2d(fluid.data("image", [None, 3, 6, 6]), 4, 3)
    x = fluid.layers.pool2d(fluid.layers.batch_norm(x, act="relu"), pool_type="avg", global_pooling=True)
    return [fluid.layers.fc(fluid.layers.dropout(x, 0.1), 5, act="softmax")]


@pytest.fixture
def fluid_folder(save_fluid):
    (expected,) = save_fluid("apart", _fluid_classifier, {"image": PICTURES})
    return Saved(("apart",), "dropout_0.tmp_0", np.array(expected))


@pytest.fixture
def fluid_combined(save_fluid):
    (expected,) = save_fluid("joined", _fluid_classifier, {"image": PICTURES}, model_filename="a", params_filename="b")
    return Saved(("joined",), "dropout_0.tmp_0", np.array(expected))


@pytest.fixture
def v2_topology(tmp_path):
    (tmp_path / "v2_net.py").write_text(V2_NET)
    exec(V2_NET, names := {})
    output = names["build"]()
    parameters = v2.parameters.create(output)
    parameters["___batch_norm_0__.w2"] = np.ones((1, 4), np.float32)
    with open("net.tar", "wb") as tar, open("topology", "wb") as topology:
        parameters.to_tar(tar)
        v2.topology.Topology(output).serialize_for_inference(topology)
    return Saved(("topology", "net.tar"), "features", v2.infer(output, parameters, [(x.ravel(),) for x in PICTURES]))


@pytest.fixture
def v2_function(v2_topology, monkeypatch):
    monkeypatch.setattr("demitasse.runner.enabling._install", lambda: None)  # it would outlast the test
    return v2_topology._replace(arguments=("v2_net.py:build", "net.tar"))


@pytest.fixture
def run_folder(tmp_path, cli, monkeypatch):
    from PIL import Image

    monkeypatch.setattr("demitasse.cli.training.plots.installed", lambda: False)
    (tmp_path / "own.py").write_text(NATIVE_NET)
    random = np.random.default_rng(0)
    for name in "abcde":
        (tmp_path / "data" / name).mkdir(parents=True)
        for index in range(5):
            Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8)).save(f"data/{name}/{index}.png")
    assert cli("train", "--model", "own.py:Net", "--data", "data", "--epochs", 1)[0] == 0
    exec(NATIVE_NET, names := {})
    net = names["Net"](5).build((1, 3, 6, 6))
    dm.nn.load_weights(net, "run/weights.safetensors")
    return Saved(("run",), "body.4", net.eval()(PICTURES).numpy())


@pytest.fixture(params=["caffe_net", "fluid_folder", "fluid_combined", "v2_topology", "v2_function", "run_folder"])
def saved(request):
    return request.getfixturevalue(request.param)
