"""Each benchmark net, on a small input, runs the same kernels through `import caffe` as in the native API."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from caffe.proto import caffe_pb2
from google.protobuf import text_format

import caffe
import demitasse as dm

MODELS = Path(__file__).parents[2] / "benchmarks" / "models"


@pytest.fixture(autouse=True)
def with_plans(monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "auto")


def description(name, **shapes):
    """The net, with an Input layer in place of what makes its data."""
    net = text_format.Parse((MODELS / f"{name}.prototxt").read_text(), caffe_pb2.NetParameter())
    inputs = {"shape": [{"dim": shape} for shape in shapes.values()]}
    layers = [layer for layer in net.layer if layer.name not in shapes]
    return caffe_pb2.NetParameter(
        layer=[{"name": "in", "type": "Input", "top": shapes, "input_param": inputs}, *layers]
    )


def kernels(plan):
    """Less those that look at Caffe's labels, which are floats, and at its clamped loss, to warn of them."""
    return Counter(k.name for k in plan.kernels if "warn_where" not in k.ops and k.ops[-1:] != ("cast",))


def plan_of(net):
    (run,) = net._execution.stages(net._execution.everything)
    return run.compiled.plan


@pytest.mark.parametrize(
    ("name", "shape"), [("lenet", (4, 1, 28, 28)), ("resnet32", (2, 3, 32, 32)), ("vgg", (2, 3, 32, 32))]
)
def test_a_training_step(name, shape):
    model = getattr(dm.models, name)().train().build(shape)
    step = dm.train.Step(
        lambda x, y: dm.nn.cross_entropy(model(x), y), dm.optim.SGD(1e-3, momentum=0.9, weight_decay=5e-4)
    )
    step(np.zeros(shape, np.float32), np.zeros(shape[0], np.int64))
    settings = text_format.Parse((MODELS / f"{name}_solver.prototxt").read_text(), caffe_pb2.SolverParameter())
    settings.ClearField("net")
    settings.net_param.CopyFrom(description(name, data=shape, label=shape[:1]))
    solver = caffe.get_solver(settings)
    for _ in range(2):  # reading the loss must not change the second plan
        solver.step(1)
        assert solver.net.blobs["loss"].data > 0
        assert kernels(plan_of(solver.net)) == kernels(step.plan)


@pytest.mark.parametrize("name", ["resnet50", "mobilenet"])
def test_inference(name):
    x = np.zeros((1, 3, 64, 64), np.float32)
    model = getattr(dm.models, name)().train(False).build(x.shape)
    infer = dm.compile(lambda x: dm.ops.softmax(model(x)))
    infer(x)
    net = caffe.Net(description(name, data=x.shape), caffe.TEST)
    for layer in net.layers:
        if layer.type == "BatchNorm":
            layer.blobs[1].data[...] = layer.blobs[2].data[...] = 1
    for _ in range(2):
        net.forward(data=x)
        assert kernels(plan_of(net)) == kernels(infer.plan)
