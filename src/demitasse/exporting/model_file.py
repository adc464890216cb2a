"""ONNX nodes as a file, under the model's own names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from demitasse.core.graph import Value
from demitasse.core.spec import UNKNOWN
from demitasse.core.variable import Variable
from demitasse.exporting.free_batch import is_free
from demitasse.exporting.refusals import ExportError, layer_name
from demitasse.exporting.tracing import unused_name
from demitasse.exporting.translation import Translation
from demitasse.exporting.writer import Step, Wire, Writer

Shapes = dict[str, tuple[int | str | None, ...]]
OPSET, _IR_VERSION = 17, 8  # of ONNX 1.12, which runtimes and converters of every kind read
_LARGEST = 2**31 - 2**24  # protobuf's limit, less room for the nodes


def serialized(
    translation: Translation, input_names: Sequence[str], variable_names: Mapping[Variable, str]
) -> tuple[bytes, Shapes, Shapes]:
    """Also return the inputs' and outputs' shapes. An output has the model's name, unless an input has that too."""
    model, w, steps, results = translation
    weight_names = {x: variable_names[v] for x, v in model.variables.items() if v in variable_names}
    inputs = {name: _sizes(x) for name, x in zip(input_names, model.graph.inputs, strict=True)}
    outputs = {}
    names = {w.wires[x]: name for x, name in zip(model.graph.inputs, input_names, strict=True)}
    file = helper.make_model(
        helper.make_graph([], "model", list(map(_described, input_names, model.graph.inputs)), []),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="demitasse",
    )
    for name, wire, value in zip(model.output_names, results, model.graph.outputs, strict=True):
        if wire in names or wire.array is not None:
            steps.append(Step("Identity", [wire], [wire := Wire()], None))
        names[wire] = unused_name(name, set(names.values()))
        outputs[names[wire]] = _sizes(value)
        file.graph.output.append(_described(names[wire], value))
    constants = list(dict.fromkeys(x for step in steps for x in step.inputs if x and x.array is not None))
    if (size := sum(np.asarray(x.array).nbytes for x in constants)) > _LARGEST:
        raise ExportError(f"the weights take {size / 2**30:.1f} GiB, but an ONNX file holds less than 2")

    taken, titles = set(names.values()), _titles(steps)
    for step in steps:
        wires = [(y, titles[step]) for y in step.outputs]
        for place, x in enumerate(step.inputs):
            if x and x.array is not None:
                wires.append((x, _weight_name(w, x, weight_names) or f"{titles[step]}/input_{place}"))
        for wire, name in wires:
            if wire not in names:
                names[wire] = unused_name(name, taken)
                taken.add(names[wire])
        reads, writes = [names[x] if x else "" for x in step.inputs], [names[y] for y in step.outputs]
        attributes = {key: _attribute(value) for key, value in step.attributes.items()}
        file.graph.node.append(helper.make_node(step.kind, reads, writes, titles[step], **attributes))
    for wire in constants:
        array = np.asarray(wire.array)
        data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        file.graph.initializer.add(name=names[wire], dims=array.shape, data_type=_type(array.dtype), raw_data=data)
    return file.SerializeToString(), inputs, outputs


def _titles(steps: Sequence[Step]) -> dict[Step, str]:
    """A layer's last node has its name, and the others that and their operator's."""
    lasts = {step.source.layer: step for step in steps if step.source}
    titles: dict[str, Step] = {}
    for step in sorted(steps, key=lambda step: not step.source or lasts[step.source.layer] is not step):
        name = layer_name(step.source.layer) if step.source else ""
        is_last = step.source and lasts[step.source.layer] is step
        titles[unused_name(step.kind if not name else name if is_last else f"{name}/{step.kind}", titles)] = step
    return {step: title for title, step in titles.items()}


def _weight_name(w: Writer, wire: Wire, names: Mapping[Value, str]) -> str | None:
    value = wire.origin
    while value and (node := w.made_by(value, "reshape")):
        value = node.inputs[0]
    return names.get(value) if value else None


def _type(dtype: np.dtype[Any]) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


def _attribute(value: Any) -> Any:
    return _type(value) if isinstance(value, np.dtype) else value


def _sizes(value: Value) -> tuple[int | str | None, ...]:
    return tuple(None if size is UNKNOWN else repr(size) if is_free(size) else size for size in value.shape)


def _described(name: str, value: Value) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _type(value.dtype), _sizes(value))
