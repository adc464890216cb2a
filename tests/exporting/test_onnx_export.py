import math
import sys

import numpy as np
import pytest

import demitasse as dm
from demitasse import nn, ops
from demitasse.exporting import table
from demitasse.ops.region_pool import region_max_pool
from demitasse.ops.resampling import resample
from demitasse.ops.response_norm import response_norm_across_channels

onnx = pytest.importorskip("onnx")
checking = pytest.importorskip("demitasse.exporting.checking")

PICTURES = np.random.default_rng(0).standard_normal((2, 3, 7, 8)).astype("float32")
CHANNELS = np.float32([0.5, 1, 2]).reshape(3, 1, 1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.onnx"


def operators(path):
    return " ".join(node.op_type for node in onnx.load(path).graph.node)


def run(path, **inputs):
    return checking.open_session(path).run(None, inputs)


class Net(nn.Module):
    def __init__(self):
        self.conv, self.norm, self.drop, self.head = nn.Conv2d(4, 3), nn.BatchNorm(), nn.Dropout(0.5), nn.Linear(5)

    def forward(self, pictures):
        features = ops.relu(self.norm(self.conv(pictures))).mean((2, 3))
        return {"scores": self.head(self.drop(features)), "features": features}


def test_a_net_that_takes_regions_needs_no_examples(path):
    dm.export_onnx(lambda x, regions: region_max_pool(x, regions, 2, scale=6), [(1, 3, 7, 8), (20, 5)], path)
    assert operators(path) == "MaxRoiPool"


def test_a_module_is_exported_for_evaluation_under_its_own_names(path):
    dm.seed(0)
    net = Net()
    net(PICTURES)  # moves the statistics
    export = dm.export_onnx(net, (None, 3, 7, 8), path)
    assert net.training
    assert export.inputs == {"pictures": ("batch", 3, 7, 8)}
    assert export.outputs == {"scores": ("batch", 5), "features": ("batch", 4)}
    assert operators(path) == "Conv BatchNormalization Relu GlobalAveragePool Flatten Gemm"
    graph = onnx.load(path).graph
    assert {"conv", "norm", "head"} <= {node.name for node in graph.node}
    assert {x.name for x in graph.initializer} == set(net.named_variables()) - {"drop.stream"}
    np.testing.assert_allclose(run(path, pictures=PICTURES)[0], net.eval()(PICTURES)["scores"], atol=1e-5)


def resized(alignment, linear, size=(14, 24)):
    return lambda x: resample(resample(x, 2, size[0], alignment, linear), 3, size[1], alignment, linear)


def normalised(power):
    return lambda x: response_norm_across_channels(x, 3, scale=0.2, shift=2, power=power)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: ops.leaky_relu(x, 0.1), "LeakyRelu"),
        (lambda x: ops.leaky_relu(x, CHANNELS), "PRelu"),
        (lambda x: ops.elu(x, 0.5), "Elu"),
        (lambda x: ops.clip(x, 0, 0.5), "Clip"),
        (lambda x: ops.minimum(ops.relu(x), 0.5), "Clip"),
        (lambda x: ops.where(x < 0, 1, ops.where(x > 1, 1, x)), "Greater Greater Where Where"),
        (lambda x: x * CHANNELS + CHANNELS, "BatchNormalization"),
        (lambda x: x * ops.sqrt(ops.full((), 4.0)), "Mul"),
        (lambda x: ops.softmax(x, -1), "Softmax"),
        (lambda x: ops.log_softmax(x, 2), "LogSoftmax"),
        (lambda x: ops.take(x, [2, 0], 1), "Gather"),
        (lambda x: x[:, 1:, 2:5], "Slice"),
        (lambda x: x.reshape(-1, 21, 8).reshape(-1, 7, 3, 8), "Reshape"),
        (lambda x: ops.max_pool(x, 3, stride=2, ceil_mode=True), "MaxPool"),
        (lambda x: ops.avg_pool(x, 3, stride=2, padding=1, ceil_mode=True), "AveragePool"),
        (lambda x: ops.avg_pool(x, 3, stride=1, padding=1, count_padding=True), "AveragePool"),
        (lambda x: ops.avg_pool(x, 3, stride=2, padding=1, count_padding=True, ceil_mode=True), "AveragePool Mul"),
        (lambda x: ops.avg_pool(x, (7, 8)), "GlobalAveragePool"),
        (lambda x: x.mean((2, 3), keepdims=True), "GlobalAveragePool"),
        (lambda x: ops.conv_transpose(x, PICTURES[0][:, None, :2, :2], [1.0], stride=2), "ConvTranspose"),
        (normalised(0.75), "LRN"),
        (normalised(0.6), "LRN"),
        (resized("start", linear=False), "Resize"),
        (resized("ends", linear=True), "Resize"),
        (resized("edges", linear=True, size=(5, 11)), "Resize"),
        (resized("start", linear=True), "Resize"),
        (resized("ends", linear=False, size=(9, 5)), "Gather Gather"),
    ],
)
def test_compositions_become_the_usual_operators(function, expected, path):
    dm.export_onnx(function, PICTURES, path, free_batch=True)
    sizes = {"Shape", "Gather", "Concat"} if expected == "Resize" else set()
    assert [name for name in operators(path).split() if name not in sizes] == expected.split()
    np.testing.assert_allclose(run(path, x=PICTURES)[0], function(dm.tensor(PICTURES)), atol=1e-5)


def test_a_convolution_that_is_read_twice_runs_once(path):
    def function(x):
        raw = ops.conv(x, np.ones((3, 3, 1, 1), "float32"))
        return raw, raw + CHANNELS

    assert list(dm.export_onnx(function, PICTURES, path).outputs) == ["output_0", "output_1"]
    assert operators(path) == "Conv Add"


def test_outputs_may_be_inputs_constants_or_each_other(path):
    export = dm.export_onnx(lambda x: {"x": x, "a": (y := -x), "b": y, "c": ops.ones(2)}, PICTURES, path)
    assert list(export.outputs) == ["x_2", "a", "b", "c"]
    for found, expected in zip(run(path, x=PICTURES), [PICTURES, -PICTURES, -PICTURES, [1, 1]], strict=True):
        np.testing.assert_array_equal(found, expected)


def test_sizes_that_python_works_out_follow_the_batch(path):
    def function(steps, scale):
        count = steps.shape[1]
        rows = ops.concatenate([steps.reshape(2 * count, 3), ops.ones((count + 1, 3))])
        return rows * scale / count + ops.arange(len(rows)).reshape(-1, 1)

    export = dm.export_onnx(function, [(2, None, 3), (3,)], path)
    assert export.outputs == {"output": ("3*batch+1", 3)}
    steps, scale = np.ones((2, 11, 3), "float32"), CHANNELS.ravel()
    np.testing.assert_allclose(run(path, steps=steps, scale=scale)[0], function(dm.tensor(steps), scale), rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda x: x.reshape(2, 7, 24), "the batch size cannot be free: for a batch of 6"),
        (lambda x: sum(x[i] for i in range(len(x))), "the batch size cannot be free"),
        (lambda x: x * math.sqrt(len(x)), "the batch size cannot be free"),
        (lambda x: x * len(x) ** 2, "at a batch size of 1, the output output differs"),
    ],
)
def test_a_batch_size_that_cannot_be_free_is_refused(function, problem, path):
    with pytest.raises(dm.ExportError, match=problem):
        dm.export_onnx(function, PICTURES, path, free_batch=True)
    assert not path.exists()
    dm.export_onnx(function, PICTURES, path)


class Foreign(nn.Module):
    def forward(self, x):
        return ops.python_call(np.sinh, [x * 2], [x.spec])[0]


class Peeking(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


def test_what_has_no_form_is_refused_by_name_or_cut_off(path):
    net = nn.Sequential(nn.Conv2d(2, 3), Foreign(), nn.ReLU(), Foreign())
    with pytest.raises(dm.ExportError, match=r"(?s)layer 1 \(Foreign\) uses the op python_call.*layer 3 "):
        dm.export_onnx(net, PICTURES, path)
    export = dm.export_onnx(net, PICTURES, path, cut_unsupported=True, free_batch=True)
    assert (export.cut, list(export.outputs), operators(path)) == (("1", "3"), ["0"], "Conv")
    with pytest.raises(dm.ExportError, match="python_call"):
        dm.export_onnx(Foreign(), PICTURES, path, cut_unsupported=True)
    with pytest.raises(dm.ExportError, match=r"layer 1 \(Peeking\) reads a tensor's values"):
        dm.export_onnx(nn.Sequential(nn.ReLU(), Peeking()), PICTURES, path)


@pytest.mark.parametrize(("operator", "problem"), [("Sin", "output differs from ours"), ("Wrong", "cannot load")])
def test_a_wrong_export_leaves_the_old_file(operator, problem, path, monkeypatch):
    path.write_text("old")
    monkeypatch.setitem(table.RULES, "tanh", lambda w, op, y, x: w.add(operator, x))
    with pytest.raises(dm.ExportError, match=problem):
        dm.export_onnx(lambda x: ops.tanh(x), (4, 5), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def spelt_out_softmax(x):
    powers = ops.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


@pytest.mark.parametrize("batch", [2, None])
@pytest.mark.parametrize(
    "ending",
    [
        ops.softmax,
        ops.sigmoid,
        ops.tanh,
        spelt_out_softmax,
        lambda x: ops.softmax(ops.relu(x).reshape(-1, 1, 3)).mean(1),
        lambda x: ops.clip(x, 0, 1),
        lambda x: ops.relu(-abs(x)),
        lambda x: ops.argmax(x, 1),
        lambda x: x > 0,
    ],
)
def test_an_ending_that_saturates_hides_no_error(ending, batch, path, monkeypatch):
    def function(x):
        return ending((x + 3) @ np.float32([[100, -100, 30]] * 4))

    assert dm.export_onnx(function, (batch, 4), path).difference < 1e-5
    assert len(onnx.load(path).graph.output) == 1
    monkeypatch.setitem(table.RULES, "matmul", lambda w, op, y, a, b: w.add("MatMul", a, b.array * np.float32(0.6)))
    with pytest.raises(dm.ExportError, match=r"the input of \w+ differs from ours"):
        dm.export_onnx(function, (batch, 4), path)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.sigmoid((x - x.mean(1, keepdims=True)).sum(1)),  # it reads nothing but rounding
        lambda x: ops.maximum(ops.log(ops.softmax(x * 200)), -20),  # runtimes underflow at different points
    ],
)
def test_rounding_that_the_ending_hides_is_no_error(function, path):
    dm.export_onnx(function, (None, 500), path)


def test_the_difference_overlooks_nothing():
    expected = np.float32([1, -1, np.nan, np.inf, np.finfo("float32").min])
    assert checking.difference(expected.copy(), expected) == 0
    for place, wrong in enumerate([1.01, np.nan, 0, 1e9, 0]):
        found = expected.copy()
        found[place] = wrong
        assert checking.difference(found, expected) > checking.TOLERANCE


def test_random_indices_stay_in_their_range(path):
    rows = np.arange(12, dtype="float32").reshape(6, 2)
    dm.export_onnx(lambda ids: ops.take(rows, ids), dm.Spec((None, 4), "int64"), path)
    np.testing.assert_array_equal(run(path, ids=np.array([[5, 0, 1, 5]]))[0], rows[[[5, 0, 1, 5]]])


def test_state_is_frozen_with_a_warning(path):
    total = dm.Variable(np.float32(5))

    def function(x):
        total.assign(total + x.sum())
        return total

    with pytest.warns(dm.DemitasseWarning, match="starts from the present state"):
        dm.export_onnx(function, (2,), path)
    assert total.value.item() == 5
    assert run(path, x=np.float32([1, 2]))[0] == 8


@pytest.mark.parametrize(
    ("inputs", "problem"),
    [
        (None, "got no inputs"),
        ((None, 3, None), "only the batch size can be free"),
        ("1,3", "needs a shape"),
        ([(2,), (2,)], "got 2 inputs"),
        (dm.Ragged(np.ones(3), [[0, 1, 3]]), "sequences of different lengths"),
    ],
)
def test_bad_inputs_are_explained(inputs, problem, path):
    with pytest.raises(dm.DemitasseError, match=problem):
        dm.export_onnx(lambda x: x + 1, inputs, path)


@pytest.mark.parametrize("library", ["onnx", "onnxruntime"])
def test_a_missing_library_names_the_extra(library, path, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(dm.MissingPackageError, match=r"demitasse\[onnx\]"):
        dm.export_onnx(ops.tanh, (2,), path)
