from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import caffe
import demitasse as dm
from demitasse.paddle import fluid
from demitasse.paddle import v2 as paddle

onnx = pytest.importorskip("onnx")
checking = pytest.importorskip("demitasse.exporting.checking")

PICTURES = np.random.default_rng(0).standard_normal((4, 3, 12, 13)).astype("float32")
FIRST = """
input: "data" input_shape { dim: 4 dim: 3 dim: 12 dim: 13 }
layer { name: "conv/1" type: "Convolution" bottom: "data" top: "maps"
        convolution_param { num_output: 6 kernel_size: 3 } }
"""
DETECTOR = """
layer { name: "loc" type: "InnerProduct" bottom: "maps" top: "offsets" inner_product_param { num_output: 440 } }
layer { name: "conf" type: "InnerProduct" bottom: "maps" top: "scores" inner_product_param { num_output: 220 } }
layer { name: "priors" type: "PriorBox" bottom: "maps" bottom: "data" top: "priors" prior_box_param { min_size: 4 } }
layer { name: "decode" type: "DetectionOutput" bottom: "offsets" bottom: "scores" bottom: "priors" top: "boxes"
        detection_output_param { num_classes: 2 } }
"""
EXPORT = "export net.prototxt --weights net.caffemodel"


def caffe_net(rest):
    Path("net.prototxt").write_text(FIRST + rest)
    net, generator = caffe.Net("net.prototxt", caffe.TEST), np.random.default_rng(1)
    for blobs in net.params.values():
        for blob in blobs:
            blob.data[...] = generator.uniform(-0.1, 0.2, blob.data.shape)
    net.save("net.caffemodel")
    return net


def layer(kind, options="", more=""):
    return f'layer {{ name: "last" type: "{kind}" bottom: "maps" {more} top: "y" {options} }}'


def run(**inputs):
    return checking.open_session("net.onnx").run(None, inputs)


def operators():
    return " ".join(node.op_type for node in onnx.load("net.onnx").graph.node)


SMALLER = 'layer { name: "s" type: "Pooling" bottom: "maps" top: "s" pooling_param { kernel_size: 4 } }'


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        (layer("Pooling", "pooling_param { kernel_size: 3 stride: 2 }"), "MaxPool"),
        (layer("Pooling", "pooling_param { kernel_size: 2 stride: 3 pad: 1 }"), "MaxPool"),
        (layer("Pooling", "pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }"), "AveragePool Mul"),
        (layer("Pooling", "pooling_param { pool: AVE kernel_size: 3 stride: 2 }"), "AveragePool"),
        (layer("Pooling", "pooling_param { pool: AVE kernel_size: 1 stride: 4 }"), "AveragePool Pad"),
        (layer("LRN", "lrn_param { local_size: 3 alpha: 5 k: 2 }"), "LRN"),
        (layer("LRN", "lrn_param { norm_region: WITHIN_CHANNEL alpha: 5 }"), None),
        (SMALLER + layer("Crop", "crop_param { offset: [1, 2] }", 'bottom: "s"'), "Slice"),
        (layer("Upsample", "upsample_param { scale: 2 }"), "Resize"),
        (layer("ReLU6"), "Clip"),
        (layer("PReLU"), "PRelu"),
        (layer("InnerProduct", "inner_product_param { num_output: 2 }"), "Flatten Gemm"),
    ],
)
def test_caffes_layers_come_out_right(cli, rest, expected):
    net = caffe_net(rest)
    outcome = cli(f"{EXPORT} -o net.onnx --free-batch")
    assert outcome.status == 0, outcome.err
    assert "data  (batch, 3, 12, 13)" in outcome.out and "output  y  (batch, " in outcome.out
    assert expected is None or operators() == f"Conv {expected}"
    np.testing.assert_allclose(run(data=PICTURES)[0], net.forward(data=PICTURES)["y"], atol=1e-4)
    assert onnx.load("net.onnx").graph.node[0].name == "conv/1"


def test_a_detector_is_refused_or_cut_before_its_decoding(cli):
    net = caffe_net(DETECTOR)
    outcome = cli(f"{EXPORT} -o net.onnx")
    assert outcome.status == 1 and not Path("net.onnx").exists()
    assert "layer decode (DetectionOutput) uses the op suppress" in outcome.err and "--cut-unsupported" in outcome.err
    outcome = cli(f"{EXPORT} -o net.onnx --cut-unsupported")
    assert outcome.status == 0 and "ends before decode" in outcome.err
    net.forward(data=PICTURES)
    names = [output.name for output in onnx.load("net.onnx").graph.output]
    assert names == ["offsets", "scores", "priors"]
    for name, found in zip(names, run(data=PICTURES), strict=True):
        np.testing.assert_allclose(found, net.blobs[name].data, atol=1e-4)
    assert "maps  (1, 6, 10, 11)" in cli(f"{EXPORT} -o net.onnx --output maps --input-shape 1,3,12,13").out


PYTHON_LAYER = """
import caffe

class Twice(caffe.Layer):
    def setup(self, bottom, top): pass
    def reshape(self, bottom, top): top[0].reshape(*bottom[0].shape)
    def forward(self, bottom, top): top[0].data[...] = 2 * bottom[0].data
"""


def test_a_python_layer_is_refused_or_cut_off(cli, monkeypatch):
    caffe_net("")
    Path("exported_twice.py").write_text(PYTHON_LAYER)
    monkeypatch.syspath_prepend(".")
    Path("net.prototxt").write_text(FIRST + layer("Python", 'python_param { module: "exported_twice" layer: "Twice" }'))
    assert "layer last (Python) needs its values in Python" in cli(f"{EXPORT} -o net.onnx").err
    assert "output  maps" in cli(f"{EXPORT} -o net.onnx --cut-unsupported").out


def test_weights_convert_with_or_without_their_net(cli):
    net = caffe_net(layer("PReLU"))
    expected = {f"{name}.{place}": blob.data for name, blobs in net.params.items() for place, blob in enumerate(blobs)}
    for command in EXPORT, "export net.caffemodel":
        assert "3 tensors" in cli(f"{command} -o net.safetensors").out
        np.testing.assert_equal(load_file("net.safetensors"), expected)
        Path("net.safetensors").unlink()


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        (f"{EXPORT} -o net.caffemodel", "needs to end in .onnx"),
        (f"{EXPORT} -o missing/net.onnx", "its folder is not there"),
        (f"{EXPORT} -o net.safetensors --free-batch", "are for ONNX"),
        (f"{EXPORT} -o net.onnx --output map", "did you mean 'maps'"),
        ("export net.prototxt -o net.onnx", "--weights"),
        ("export net.caffemodel -o net.onnx", "holds only weights"),
    ],
)
def test_mistakes_are_explained(cli, command, problem):
    caffe_net("")
    before = sorted(Path().iterdir())
    outcome = cli(command)
    assert outcome.status == 1 and problem in outcome.err
    assert sorted(Path().iterdir()) == before


def test_a_run_folder(cli, train, colours):
    assert train().status == 0
    assert cli("export run -o net.onnx").status == 0
    model = dm.open_model("run")
    pictures = np.random.default_rng(0).standard_normal((5, *model.inputs["pictures"].shape[1:])).astype("float32")
    np.testing.assert_allclose(run(pictures=pictures)[0], model(pictures), atol=1e-4)


def saved_by_fluid(build):
    main, startup, executor = fluid.Program(), fluid.Program(), fluid.Executor(fluid.CPUPlace())
    with fluid.program_guard(main, startup), fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):
        y = build()
        executor.run(startup)
        fluid.io.save_inference_model("model", ["x"], [y], executor, main)


def test_a_fluid_model(cli):
    def build():
        x = fluid.layers.conv2d(fluid.data("x", [None, 3, 12, 13]), 4, 3, act="relu6")
        x = fluid.layers.pool2d(fluid.layers.batch_norm(x), 3, "avg", 2, ceil_mode=True)
        x = fluid.layers.reshape(x, fluid.layers.shape(x))
        return fluid.layers.fc(fluid.layers.reshape(x, [0, 100]), 5, act="softmax")

    saved_by_fluid(build)
    assert cli("export model -o net.onnx").status == 0
    assert operators() == "Conv Clip BatchNormalization AveragePool Flatten Gemm Softmax"
    np.testing.assert_allclose(run(x=PICTURES)[0], dm.open_model("model")(PICTURES), atol=1e-5)


def test_sequences_are_refused(cli):
    saved_by_fluid(lambda: fluid.layers.sequence_pool(fluid.data("x", [None, 3], lod_level=1), "sum"))
    outcome = cli("export model -o net.onnx")
    assert outcome.status == 1 and "the input x holds sequences" in outcome.err


V2_NET = """
import paddle.v2 as paddle

def net():
    x = paddle.layer.data(name="x", type=paddle.data_type.dense_vector(468), height=12, width=13)
    x = paddle.layer.img_conv(input=x, filter_size=3, num_filters=4, num_channels=3, name="conv")
    x = paddle.layer.img_pool(input=paddle.layer.batch_norm(input=x, name="norm"), pool_size=3, stride=2)
    return paddle.layer.fc(input=x, size=5, act=paddle.activation.Softmax(), name="classes")
"""


def test_a_v2_model(cli):
    Path("v2_net.py").write_text(V2_NET.replace("import paddle.v2", "import demitasse.paddle.v2"))
    topology = dm.open_model("v2_net.py:net", untrained=True)._origin
    with open("net.tar", "wb") as file:
        paddle.parameters.create(topology.layers).to_tar(file)
    outcome = cli("export net.tar --net v2_net.py:net -o net.onnx")
    assert "classes  (batch, 5)" in outcome.out, outcome.err
    assert operators() == "Conv Relu BatchNormalization Relu MaxPool Flatten Gemm Softmax"
    np.testing.assert_allclose(run(x=PICTURES)[0], dm.open_model("net.tar", net="v2_net.py:net")(PICTURES), atol=1e-5)
