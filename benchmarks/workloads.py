"""The five workloads as steps, through `import caffe` and through the native API. Imports count towards the first."""

import os
from pathlib import Path

from peer_torch import WORKLOADS

MODELS = Path(__file__).with_name("models")


def batch(name):
    import numpy as np

    shape, generator = WORKLOADS[name].shape, np.random.default_rng(0)
    return generator.standard_normal(shape, np.float32), generator.integers(10, size=shape[0])


def native_step(name):
    """Return a function that runs a step on a fixed batch, and one that gives its plan."""
    import demitasse as dm

    shape, train, parameters = WORKLOADS[name]
    model = getattr(dm.models, name)().train(train).build(shape)
    _check_count(name, sum(w.size for w in model.parameters()), parameters)
    images, labels = batch(name)
    if train:
        sgd = dm.optim.SGD(1e-3, momentum=0.9, weight_decay=5e-4)
        step = dm.train.Step(lambda x, y: dm.nn.cross_entropy(model(x), y), sgd)
        return lambda: float(step(images, labels)), lambda: step.plan
    infer = dm.compile(lambda x: dm.ops.softmax(model(x)))
    return lambda: infer(images), lambda: infer.plan


def caffe_step(name, fixed_batch=False):
    """Likewise, from the prototxt. A training net draws a new batch at each step, unless `fixed_batch` is set."""
    os.environ.setdefault("GLOG_minloglevel", "1")
    import caffe

    images, labels = batch(name)
    if WORKLOADS[name].train:
        solver = caffe.get_solver(_solver_settings(name, images.shape if fixed_batch else None))
        net = solver.net
        if fixed_batch:
            net.blobs["data"].data[...], net.blobs["label"].data[...] = images, labels

        def step():
            solver.step(1)
            return float(net.blobs["loss"].data)
    else:
        net = caffe.Net(MODELS / f"{name}.prototxt", caffe.TEST)
        net.blobs["data"].data[...] = images
        for layer in net.layers:
            if layer.type == "BatchNorm":  # a variance of 1, as in the native net
                layer.blobs[1].data[...] = layer.blobs[2].data[...] = 1

        def step():
            return net.forward()["prob"].argmax()

    learnt = (blob for layer in net.layers if layer.type != "BatchNorm" for blob in layer.blobs)
    _check_count(name, sum(blob.count for blob in learnt), WORKLOADS[name].params)
    return step, lambda: net._execution.stages(net._execution.everything)[-1].compiled.plan


def _solver_settings(name, fixed_shape):
    from caffe.proto import caffe_pb2
    from google.protobuf import text_format

    settings = text_format.Parse((MODELS / f"{name}_solver.prototxt").read_text(), caffe_pb2.SolverParameter())
    text_format.Parse((MODELS / settings.net).read_text(), settings.net_param)
    settings.ClearField("net")
    if fixed_shape:
        shapes = {"shape": [{"dim": fixed_shape}, {"dim": fixed_shape[:1]}]}
        layers = settings.net_param.layer
        del layers[0]  # DummyData, whose ArgMax follows
        layers[0].CopyFrom(
            caffe_pb2.LayerParameter(name="data", type="Input", top=["data", "label"], input_param=shapes)
        )
    return settings


def _check_count(name, found, needed):
    if found != needed:
        raise SystemExit(f"{name} has {found} parameters, but the peer's has {needed}")
