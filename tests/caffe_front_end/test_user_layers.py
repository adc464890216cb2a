"""Layers that users add: functions of tensors, and classes that work on blobs."""

import sys
from pathlib import Path

import numpy as np
import pytest
from agreement import assert_close
from caffe.proto import caffe_pb2
from caffe_nets import INPUT, MLP, X, classifier, layer, net_of, solver_of, weights_of
from numpy.testing import assert_array_equal

import caffe
from demitasse import ops
from demitasse.caffe.registry import TYPES
from demitasse.core.errors import DemitasseError

pytestmark = pytest.mark.usefixtures("in_own_folder")


@pytest.fixture(autouse=True)
def types_are_forgotten():
    before = dict(TYPES)
    yield
    TYPES.clear()
    TYPES.update(before)


def gain(layer, x, *, start: float = 1.0):
    return x * layer.weight(x.shape[1:], start)


class Gain(caffe.Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(bottom[0].channels)
        self.blobs[0].data[...] = 2

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = bottom[0].data * self.blobs[0].data

    def backward(self, top, propagate_down, bottom):
        self.blobs[0].diff[...] += (top[0].diff * bottom[0].data).sum(0)
        bottom[0].diff[...] = top[0].diff * self.blobs[0].data


@pytest.mark.parametrize(("definition", "options"), [(gain, "my_gain_param { start: 2 }"), (Gain, "")])
@pytest.mark.parametrize("settings", ["", "iter_size: 2 clip_gradients: 0.1"])
def test_a_users_layer_trains_as_the_built_in_one_does(definition, options, settings):
    caffe.register_layer("MyGain")(definition)
    solvers = [
        solver_of(f"momentum: 0.9 weight_decay: 0.1 {settings}", classifier(layer(kind, "h", "a", more)))
        for kind, more in (
            ("MyGain", options + " param { lr_mult: 3 }"),
            ("Scale", "scale_param { filler { value: 2 } } param { lr_mult: 3 }"),
        )
    ]
    solvers[0].net.copy_from(solvers[1].net.to_proto())
    for solver in solvers:
        solver.step(3)
    assert (solvers[0].net.params["h"][0].data != 2).all()
    assert_close(*(weights_of(solver.net) for solver in solvers))


def test_a_function_fuses_as_a_built_in_layer_does(monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "auto")
    caffe.register_layer("MyTanH")(lambda layer, x: ops.tanh(x))
    kernels = []
    for text in MLP, MLP.replace("TanH", "MyTanH"):
        solver = solver_of(text=text)
        solver.step(1)
        (run,) = solver.net._execution.stages(solver.net._execution.everything)
        kernels.append([kernel.name for kernel in run.compiled.plan.kernels])
    assert kernels[0] == kernels[1]


def test_fields_have_their_types_and_defaults():
    seen = []

    @caffe.register_layer("Fields", param="other_param")
    def fields(layer, x, *, size: int, names: list[str] = (), rate=0.1, filler: caffe_pb2.FillerParameter = None):
        seen.append((size, names, rate, layer.training))
        return x * layer.weight([size], filler)

    options = 'other_param { size: 3 names: ["a", "b"] filler { value: 4 } }'
    assert_array_equal(net_of(INPUT + layer("Fields", "y", "x", options), caffe.TEST).forward()["y"], 4 * X)
    assert seen[0] == (3, ["a", "b"], 0.1, False)
    with pytest.raises(RuntimeError, match=r"layer y \(Fields, net.prototxt:2\): it needs size in its other_param"):
        net_of(INPUT + layer("Fields", "y", "x"))
    with pytest.raises(RuntimeError, match=r"net.prototxt:2: layer y: .*did you mean 'size'"):
        net_of(INPUT + layer("Fields", "y", "x", "other_param { sise: 3 }"))


def test_fields_stay_in_a_nets_message_but_not_in_its_file():
    caffe.register_layer("Times")(lambda layer, x, *, factor=1.0: factor * x)
    net = net_of(INPUT + layer("Times", "y", "x", "times_param { factor: 3 }"))
    again = caffe.Net(net.to_proto(), caffe.TEST)
    again.blobs["x"].data[...] = X
    assert_array_equal(again.forward()["y"], 3 * X)
    net.save("net.caffemodel")
    saved = caffe_pb2.NetParameter.FromString(Path("net.caffemodel").read_bytes())
    saved.DiscardUnknownFields()
    assert saved.SerializeToString() == Path("net.caffemodel").read_bytes()


def test_a_loss_has_a_weight_and_its_labels_get_no_diff():
    caffe.register_layer("MyLoss", loss=True, labels=[1])(lambda layer, x, y: (x.sum(1) * y).sum())
    net = net_of("force_backward: true\n" + INPUT + layer("MyLoss", "loss", "x label"))
    labels = net.blobs["label"].data
    assert net.forward_backward() == pytest.approx(X.sum(1) @ labels)
    assert_array_equal(net.blobs["x"].diff, np.tile(labels[:, None], 3))
    assert not net.blobs["label"].diff.any()


def test_statistics_and_state_advance_once_a_pass_and_only_the_first_are_saved():
    @caffe.register_layer("Counter")
    def counter(layer, x):
        saved, unsaved = layer.statistic([1]), layer.state([1])
        saved.assign(saved + 1)
        unsaved.assign(unsaved + 1)
        return x + unsaved

    solver = solver_of("weight_decay: 0.5", classifier(layer("Counter", "h", "a")))
    solver.step(2)
    net = solver.net
    net.forward()
    net.backward()
    assert_close(net.blobs["h"].data, net.blobs["a"].data + 3)
    assert [list(blob.data) for blob in net.to_proto().layer[2].blobs] == [[3]]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda layer, x: np.ones(3), "returned an ndarray, but needs to return tensors"),
        (lambda layer, x: (x, x), "it has 1 tops in the net, but makes 2"),
        (lambda layer, x, y: x, "it has 1 bottom, but needs 2"),
        (lambda layer, x: x * float(x.sum()), "reads a tensor's values"),
        (lambda layer, x: x @ x, r"\(4, 3\)"),
    ],
)
def test_a_mistake_in_a_function_names_its_layer(function, message):
    caffe.register_layer("Mine")(function)
    with pytest.raises(DemitasseError, match=rf"layer y \(Mine, net.prototxt:2\): .*{message}"):
        net_of(INPUT + layer("Mine", "y", "x"))


def test_a_layers_own_exception_comes_through_with_a_note_and_the_solver_goes_on(monkeypatch):
    caffe.register_layer("MyGain")(Gain)
    solver, twin = (solver_of("momentum: 0.9", classifier(layer("MyGain", "h", "a"))) for _ in range(2))
    with monkeypatch.context() as patch, pytest.raises(KeyError) as caught:
        patch.setattr(Gain, "backward", lambda *_: {}["mine"])
        solver.step(1)
    assert caught.value.args == ("mine",)
    if sys.version_info >= (3, 11):
        assert caught.value.__notes__ == ["It was raised in layer h (MyGain, net.prototxt:3)"]
    for each in solver, twin:
        each.step(2)
    assert_array_equal(weights_of(solver.net), weights_of(twin.net))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ('module: "my_gains" layer: "Gane"', "did you mean 'Gain'"),
        ('module: "no_gains" layer: "Gain"', "no module 'no_gains': put its folder on PYTHONPATH"),
        ('module: "my_gains"', "needs a `module` and a `layer`"),
    ],
)
def test_a_python_layer_that_is_not_found_says_why(names, message, monkeypatch):
    module = type(sys)("my_gains")
    module.Gain = Gain
    monkeypatch.setitem(sys.modules, "my_gains", module)
    with pytest.raises(RuntimeError, match=rf"layer y \(Python, net.prototxt:2\): .*{message}"):
        net_of(INPUT + layer("Python", "y", "x", f"python_param {{ {names} }}"))
