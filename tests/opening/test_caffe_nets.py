import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import demitasse as dm
from demitasse import caffe
from demitasse.caffe.registry import TYPES

INPUT = 'input: "x" input_shape { dim: 1 dim: 2 dim: 2 }\n'
X = np.array([[[-1, 2], [3, -4]]], np.float32)
TRAINING = """
layer { name: "a" type: "Data" top: "data" top: "label" include { phase: TRAIN }
        data_param { source: "gone" batch_size: 64 } transform_param { crop_size: 5 } }
layer { name: "b" type: "Data" top: "data" top: "label" include { phase: TEST }
        data_param { source: "gone" batch_size: 2 } transform_param { crop_size: 5 } }
layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param { num_output: 3 } }
layer { name: "accuracy" type: "Accuracy" bottom: "fc" bottom: "label" top: "accuracy" }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
"""
OWN_LAYERS = """
import caffe

@caffe.register_layer("Thrice")
def thrice(layer, x):
    return 3 * x

class Square(caffe.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)
    def forward(self, bottom, top):
        top[0].data[...] = bottom[0].data ** 2
    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = 2 * bottom[0].data * top[0].diff

class Positive(caffe.Layer):
    def setup(self, bottom, top):
        top[0].reshape(1)
    def forward(self, bottom, top):
        kept = bottom[0].data[bottom[0].data > 0]
        top[0].reshape(len(kept))
        top[0].data[...] = kept
"""


def opened(text, **options):
    Path("n.prototxt").write_text(text)
    return dm.open_model("n.prototxt", untrained=True, **options)


def layer(name, kind, bottom, top, more=""):
    return f'layer {{ name: "{name}" type: "{kind}" bottom: "{bottom}" top: "{top}" {more} }}\n'


@pytest.fixture
def own_layers():
    Path("opened_layers.py").write_text(OWN_LAYERS)
    yield "opened_layers.py"
    TYPES.pop("Thrice", None)
    sys.modules.pop("opened_layers", None)


def test_names_and_what_learns_follow_the_prototxt(caffe_net, capsys):
    capsys.readouterr()
    model = dm.open_model(*caffe_net.arguments)
    assert capsys.readouterr() == ("", "")
    assert model.layers == ("conv", "norm", "relu", "pool", "drop", "fc", "prob")
    assert [name for name, x in model.named_variables().items() if x.trainable] == ["conv.0", "fc.0", "fc.1"]
    assert model(np.zeros((2, 3, 9, 7))).shape == (2, 5)


def test_a_blob_is_cut_after_the_layers_that_work_in_place(caffe_net):
    model = dm.open_model(*caffe_net.arguments)
    assert model.cut("conv").layers == ("conv", "norm", "relu")
    assert model.cut("norm")(caffe_net.pictures).numpy().min() < 0
    assert list(model.cut("pool", "fc")(caffe_net.pictures)) == ["pool", "fc"]
    with pytest.raises(dm.ArgumentError, match="relu overwrites conv"):
        model.cut("norm", "fc")


def test_a_training_net_loses_its_data_layers_and_losses():
    model = opened(TRAINING)
    assert (model.inputs, model.outputs, model.layers) == ({"data": ((2, 3, 5, 5), "float32")}, ("fc",), ("fc",))
    assert model._origin.layer[0].transform_param.crop_size == 5
    uncropped = TRAINING.replace("crop_size: 5", "")
    with pytest.raises(dm.DataError, match=r"nothing tells the shape of data.*--input-shape"):
        opened(uncropped)
    assert opened(uncropped, input_shape=(1, 7)).named_variables()["fc.0"].shape == (3, 7)


def test_branches_repeated_names_and_shared_memory_are_as_in_caffe():
    text = INPUT + layer("a", "AbsVal", "x", "y") + layer("a", "Power", "y", "z", "power_param { shift: -2.5 }")
    text += layer("flat", "Flatten", "z", "flat") + layer("relu", "ReLU", "flat", "flat")
    model = opened(text + layer("last", "TanH", "z", "last"))
    assert model.layers == ("a", "a#2", "flat", "relu", "last")
    expected, found = caffe.Net("n.prototxt", caffe.TEST).forward(x=X), model(X)
    assert found.keys() == expected.keys()
    for name, y in found.items():
        assert_allclose(y, expected[name], atol=1e-6)


def test_silenced_blobs_are_outputs_only_if_there_is_no_other():
    text = INPUT + layer("a", "AbsVal", "x", "y") + 'layer { name: "hush" type: "Silence" bottom: "y" }'
    assert opened(text).outputs == ("y",)
    assert opened(text + layer("b", "TanH", "x", "z")).outputs == ("z",)


def test_crops_are_aligned_on_request():
    padded = 'convolution_param { num_output: 1 kernel_size: 1 pad: 1 weight_filler { type: "constant" value: 1 } }'
    text = 'input: "x" input_shape { dim: 1 dim: 1 dim: 2 dim: 2 }' + layer("a", "Convolution", "x", "y", padded)
    text += layer("crop", "Crop", "y", "z", 'bottom: "x"')
    assert_allclose(opened(text, align_crops=True)(X[None]), X[None])
    with pytest.warns(dm.DemitasseWarning, match="Crop"):
        assert opened(text)(X[None]).numpy().tolist() == [[[[0, 0], [0, -1]]]]


def test_own_layers_go_forward_and_back(own_layers):
    python = 'python_param { module: "opened_layers" layer: "Square" }'
    model = opened(INPUT + layer("a", "Thrice", "x", "y") + layer("b", "Python", "y", "z", python), layers=own_layers)
    for _ in range(2):
        assert_allclose(model(X), 9 * X**2)
    assert_allclose(dm.grad(lambda x: model(x).sum())(dm.tensor(X)), 18 * X)
    assert dm.infer(model, (5, 3)).shape == (5, 3)


def test_what_precedes_a_layer_that_needs_values_still_runs_from_a_plan(own_layers, monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "auto")
    python = 'python_param { module: "opened_layers" layer: "Positive" }'
    model = opened(INPUT + layer("a", "Thrice", "x", "y") + layer("b", "Python", "y", "z", python), layers=own_layers)
    assert [model(x).numpy().tolist() for x in (X, -X, abs(X))] == [[6, 9], [3, 12], [3, 6, 9, 12]]
    assert model._runner._plan.plan is not None


@pytest.mark.parametrize(
    ("code", "message"), [("\n1 / 0", "line 2: ZeroDivisionError"), ("def", "line 1: SyntaxError")]
)
def test_a_mistake_in_own_layers_has_its_line(code, message):
    Path("bad-layers.py").write_text(code)
    with pytest.raises(dm.DataError, match=f"bad-layers.py, {message}"):
        opened(INPUT + layer("a", "ReLU", "x", "y"), layers="bad-layers.py")
