"""What a model's last layers say of each output. Shapes alone would take an embedding for class scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from demitasse.opening.model import OpenedModel
from demitasse.opening.steps import Step, SteppedModel

Meaning = Literal["probabilities", "logits", "labels", "enlarged", "boxes", "unknown"]
Units = Literal["shares", "input", "picture"]  # of a box: from 0 to 1, or the pixels of either

# Layer types of all formats, in lower case and without underscores or a version's digit.
_PASSING = {"split", "dropout", "assign", "scale", "cast", "flatten", "reshape", "squeeze", "unsqueeze", "crop"}
_ENLARGING = {"deconvolution", "interp", "upsample", "conv2dtranspose", "bilinearinterp", "nearestinterp"}
_MEANINGS: dict[str, Meaning] = {
    "softmax": "probabilities",
    "logsoftmax": "logits",
    "argmax": "labels",
    "detectionoutput": "boxes",
    "multiclassnms": "boxes",
}


@dataclass(frozen=True)
class Ending:
    meaning: Meaning
    layer: str  # its type, as the model spells it
    units: Units = "shares"
    classes: int | None = None  # of a detector
    has_background: bool = False  # as its class 0


def endings(model: OpenedModel) -> dict[str, Ending]:
    if isinstance(model, SteppedModel):
        return {output: _ending(model, output) for output in model.outputs}
    return {name: Ending("unknown" if name in model.layers else "logits", "layer") for name in model.outputs}


def decodes_in_pixels(model: OpenedModel) -> bool:
    """Whether it is told each picture's size, as YOLO is."""
    return isinstance(model, SteppedModel) and any(_type(step) == "yolobox" for step in model._runner.steps)


def _ending(model: SteppedModel, output: str) -> Ending:
    last = next((step for step in _makers(model._runner.steps, output) if _type(step) not in _PASSING), None)
    if last is None:
        return Ending("unknown", "input")
    meaning = _MEANINGS.get(_type(last), "unknown")
    if meaning == "boxes":
        return _caffe_detector(model, last) if model.format == "caffe" else _fluid_detector(model, last)
    if model.format == "caffe":
        for layer in model._origin.layer:
            if layer.type == "SoftmaxWithLoss" and layer.bottom[:1] == [output] and meaning == "unknown":
                meaning = "logits"
            if layer.name == last.name and meaning == "labels" and layer.argmax_param.out_max_val:
                meaning = "unknown"
    if model.format == "v2":
        node = model._origin.get_layer(last.name.partition("#")[0])  # a layer's parts share its name
        meaning = "probabilities" if node and node.kind == last.kind and node.activation == "softmax" else meaning
    if meaning == "unknown" and _type(last) in _ENLARGING:
        meaning = "enlarged"
    return Ending(meaning, last.kind)


def _caffe_detector(model: OpenedModel, step: Step) -> Ending:
    from demitasse.caffe.files.extensions import declared_values

    layer = next(layer for layer in model._origin.layer if layer.type == step.kind and step.shown[0] in layer.top)
    options = declared_values(layer, "detection_output_param")
    return Ending("boxes", step.kind, "shares", options.get("num_classes"), options.get("background_label_id", 0) == 0)


def _fluid_detector(model: OpenedModel, step: Step) -> Ending:
    block = model._origin.global_block()
    operator = next(op for op in block.ops if op.type == step.kind and step.shown[0] in op.output_arg_names)
    options, shape = operator.all_attrs(), block.var(operator.input("Scores")[0]).shape
    units: Units = "picture" if decodes_in_pixels(model) else "shares" if options.get("normalized", True) else "input"
    classes = shape[1] if len(shape) > 1 and shape[1] > 0 else None
    return Ending("boxes", step.kind, units, classes, options.get("background_label", 0) == 0)


def _makers(steps: Sequence[Step], name: str) -> Iterator[Step]:
    """The step that last writes a name, then the one that made that step's first input, and so on."""
    for step in reversed(steps):
        if name in step.writes:
            yield step
            if not step.reads:
                return
            name = step.reads[0]


def _type(step: Step) -> str:
    return step.kind.lower().replace("_", "").rstrip("23")
