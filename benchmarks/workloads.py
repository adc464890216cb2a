"""The five workloads as steps, ours and the peers'. Imports count towards the first."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from peer_torch import WORKLOADS, onnxruntime_step, torch_step

MODELS = Path(__file__).with_name("models")


def batch(name):
    import numpy as np

    shape, generator = WORKLOADS[name].shape, np.random.default_rng(0)
    return generator.standard_normal(shape, np.float32), generator.integers(10, size=shape[0])


def our_step(name, threads, native=False):
    os.environ["DEMITASSE_THREADS"] = str(threads)
    return (native_step if native else caffe_step)(name)[0]


def peer_step(name, threads, mode):
    if mode == "onnxruntime":
        return onnxruntime_step(name, "cpu", threads)
    return torch_step(name, mode, "cpu", threads, "tf32")


def openvino_step(name, threads):
    """On the file that ONNX Runtime gets. It would choose bfloat16 where the CPU has it."""
    sys.modules["openvino_telemetry"] = None  # or importing it reports to its makers
    import openvino

    with tempfile.TemporaryDirectory() as folder:
        export = f"import peer_torch; peer_torch.export_onnx({name!r}, {folder + '/model.onnx'!r})"
        subprocess.run([sys.executable, "-W", "ignore", "-c", export], cwd=Path(__file__).parent, check=True)
        settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
        request = openvino.Core().compile_model(folder + "/model.onnx", "CPU", settings).create_infer_request()
    images, _ = batch(name)
    return lambda: request.infer([images], share_inputs=True)


def native_step(name):
    """Return a function that runs a step on a fixed batch, and one that gives its plan."""
    import demitasse as dm

    shape, train, parameters = WORKLOADS[name]
    model = getattr(dm.models, name)().train(train).build(shape)
    _check_count(name, sum(w.size for w in model.parameters()), parameters)
    images, labels = batch(name)
    if dm.get_device() != "cpu":  # the peer's batch lies on the card too
        images, labels = (dm.Variable(array, trainable=False).value for array in (images, labels))
    if train:
        sgd = dm.optim.SGD(1e-3, momentum=0.9, weight_decay=5e-4)
        step = dm.train.Step(lambda x, y: dm.nn.cross_entropy(model(x), y), sgd)
        return lambda: float(step(images, labels)), lambda: step.plan
    infer = dm.compile(lambda x: dm.ops.softmax(model(x)))
    if dm.get_device() != "cpu":
        return lambda: (infer(images), dm.backends.wait()), lambda: infer.plan
    return lambda: infer(images), lambda: infer.plan


def caffe_step(name, fixed_batch=False):
    """Likewise, from the prototxt. A training net draws a new batch at each step, unless `fixed_batch` is set."""
    os.environ.setdefault("GLOG_minloglevel", "1")
    import caffe

    images, labels = batch(name)
    if WORKLOADS[name].train:
        shapes = {"shape": [{"dim": images.shape}, {"dim": labels.shape}]}
        solver = caffe.get_solver(
            solver_settings(name, **{"type": "Input", "input_param": shapes} if fixed_batch else {})
        )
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


def solver_settings(name, **source):
    """With the fields of a `source` layer, that gives the data and the labels."""
    from caffe.proto import caffe_pb2
    from google.protobuf import text_format

    settings = text_format.Parse((MODELS / f"{name}_solver.prototxt").read_text(), caffe_pb2.SolverParameter())
    text_format.Parse((MODELS / settings.net).read_text(), settings.net_param)
    settings.ClearField("net")
    if source:
        layers = settings.net_param.layer
        del layers[0]  # DummyData, whose ArgMax follows
        layers[0].CopyFrom(caffe_pb2.LayerParameter(name="data", top=["data", "label"], **source))
    return settings


def _check_count(name, found, needed):
    if found != needed:
        raise SystemExit(f"{name} has {found} parameters, but the peer's has {needed}")
