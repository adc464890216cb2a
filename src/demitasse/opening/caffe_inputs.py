"""From any Caffe net to one for inference: data layers become inputs, and losses go."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from demitasse.caffe.assembly import Assembly
from demitasse.caffe.feeding.transformation import read_mean
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import TYPES
from demitasse.caffe.wiring import is_included, mistake_in
from demitasse.core.errors import DemitasseError
from demitasse.core.spec import Shape
from demitasse.opening.shapes import GivenShapes, by_input

_BATCH_BLOCKS = "data_param", "image_data_param", "hdf5_data_param", "memory_data_param", "window_data_param"
_SINKS = "Silence", "HDF5Output"


def deployed(net: Any, shapes: GivenShapes) -> tuple[Any, list[str]]:
    """Return the net with Input layers in place of its data layers, and the names of its outputs."""
    layers, outputs = inference_layers(net)
    feeders = [layer for layer in layers if feeds(layer, layers)]
    read = {*outputs, *(name for layer in layers for name in layer.bottom)}
    given = by_input(shapes, [name for layer in feeders for name in layer.top if name in read])
    result = caffe_pb2.NetParameter(name=net.name)
    result.state.phase = caffe_pb2.TEST
    for layer in layers:
        copy = result.layer.add()
        copy.CopyFrom(layer)
        for field in "include", "exclude", "phase":
            copy.ClearField(field)
        if any(layer is feeder for feeder in feeders):
            names = [name for name in layer.top if name in read]
            found = given if given.keys() >= set(names) else _shapes(layer, names) | given
            if lacking := [name for name in names if name not in found]:
                problem = f"nothing tells the shape of {lacking[0]}, and no data are at hand to show it"
                raise mistake_in(layer, f"{problem}; give it, as in --input-shape 1,3,224,224 (input_shape= in Python)")
            for field in "top", "input_param", "param", "loss_weight":
                copy.ClearField(field)
            copy.type = "Input"
            copy.top.extend(names)
            for name in names:
                copy.input_param.shape.add().dim.extend(found[name])
    return result, outputs


def inference_layers(net: Any) -> tuple[list[Any], list[str]]:
    """The layers that the outputs need, and the outputs: what no layer reads, and what the losses judge.

    A net that silences all its results ends with its last layer.
    """
    layers = _of_a_phase(net)
    ends: dict[str, None] = {}
    judged: list[str] = []
    verdicts: set[str] = set()  # the tops of losses, and all that is made of them
    body = []
    for layer in layers:
        for name in layer.bottom:
            ends.pop(name, None)
        if not verdicts.isdisjoint(layer.bottom):
            verdicts.update(layer.top)
        elif _judges(layer):
            judged += layer.bottom[: 2 if layer.type == "ContrastiveLoss" else 1]
            verdicts.update(layer.top)
        elif layer.type not in _SINKS:
            body.append(layer)
            ends.update({} if feeds(layer, layers) else dict.fromkeys(layer.top))
    made = dict.fromkeys(name for layer in body for name in layer.top)
    outputs = [name for name in made if name in ends or name in judged] or list(body[-1].top if body else ())
    wanted, kept = set(outputs), []
    for layer in reversed(body):
        if not wanted.isdisjoint(layer.top):
            wanted.update(layer.bottom)
            kept.append(layer)
    return kept[::-1], outputs


def feeds(layer: Any, layers: Sequence[Any]) -> bool:
    """Whether the caller gives its tops. DummyData beside a true input is a constant."""
    if layer.type == "DummyData":
        return not any(other.type != "DummyData" and feeds(other, ()) for other in layers)
    return not layer.bottom and (layer.type in ("Input", "Python") or layer.type.endswith("Data"))


def _judges(layer: Any) -> bool:
    is_loss = TYPES[layer.type].loss if layer.type in TYPES else layer.type.endswith("Loss")
    is_own_loss = layer.type == "Python" and any(layer.loss_weight)
    return is_loss or is_own_loss or layer.type in ("Accuracy", "DetectionEvaluate")


def _of_a_phase(net: Any) -> list[Any]:
    """Those of TEST, unless that phase has no data, as where only a stage picks them."""
    choices = []
    for phase in caffe_pb2.TEST, caffe_pb2.TRAIN:
        state = caffe_pb2.NetState(phase=phase, level=net.state.level, stage=net.state.stage)
        choices.append([layer for layer in net.layer if is_included(layer, state)])
    return next((layers for layers in choices if any(feeds(layer, layers) for layer in layers)), choices[0])


def _shapes(layer: Any, names: Sequence[str]) -> dict[str, Shape]:
    """The layer itself knows best, if its data are there."""
    if layer.type == "Input" and not layer.input_param.shape:
        return {}
    alone = caffe_pb2.NetParameter(layer=[layer])
    alone.state.phase = caffe_pb2.TEST
    for field in "include", "exclude":
        alone.layer[0].ClearField(field)
    try:
        assembly = Assembly(alone)
    except Exception as error:  # a Python layer misses its files in any way it likes
        if layer.type in ("Input", "DummyData") or not (layer.type == "Python" or isinstance(error, DemitasseError)):
            raise
        return _described_shapes(layer)
    return {name: blob.shape for name, blob in zip(assembly.blob_names, assembly.blobs, strict=True) if name in names}


def _described_shapes(layer: Any) -> dict[str, Shape]:
    batch = max(1, *(getattr(layer, block).batch_size for block in _BATCH_BLOCKS))
    transform, listed = layer.transform_param, layer.image_data_param
    gray = transform.force_gray or (layer.type == "ImageData" and not listed.is_color)
    channels, height, width = 1 if gray else 3, listed.new_height, listed.new_width
    with suppress(DemitasseError):
        if transform.mean_file and (mean := read_mean(transform)) is not None:
            channels, height, width = mean.shape
    height, width = transform.crop_size or height, transform.crop_size or width
    shapes: dict[str, Shape] = {layer.top[0]: (batch, channels, height, width)} if height and width else {}
    if layer.type in ("Data", "ImageData", "WindowData"):
        shapes |= dict.fromkeys(layer.top[1:], (batch,))
    return shapes
