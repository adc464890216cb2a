"""Examples of the classes of Caffe's `*_param` blocks, made from the examples of the layers that read them."""

from collections.abc import Sequence
from typing import Any

from google.protobuf import text_format

from demitasse.caffe.proto import caffe_pb2, schema
from demitasse.reference.notes import all_notes

SETUP = "from caffe.proto import caffe_pb2"
_MOST_ON_THE_FIRST_LINE = 50


def block_example(block: str, layer_types: Sequence[str]) -> str:
    """Build it in Python, and show it as a prototxt has it. The layer of the block's own name is preferred."""
    layer_type, message = max(
        ((name, getattr(_example_of(name), block)) for name in layer_types),
        key=lambda found: (bool(found[1].ListFields()), found[1].DESCRIPTOR.name == f"{found[0]}Parameter"),
    )
    if not message.ListFields():  # the examples leave it out, so spell out a default
        field = min(message.DESCRIPTOR.fields, key=lambda field: (not field.has_default_value, field.name == "engine"))
        setattr(message, field.name, field.default_value)
    arguments = ", ".join(f"{name}={value!r}" for name, value in _keywords(message).items())
    arguments = f"\n...     {arguments}\n... " if len(arguments) > _MOST_ON_THE_FIRST_LINE else arguments
    making = f"block = caffe_pb2.{message.DESCRIPTOR.name}({arguments})"
    shown = caffe_pb2.LayerParameter(type=layer_type, **{block: message})
    return f">>> {making}\n>>> print(caffe_pb2.LayerParameter(type={layer_type!r}, {block}=block))\n{shown}".strip()


def _example_of(layer_type: str) -> Any:
    """Without the fields that forks have added to the schema."""
    net = text_format.Merge(all_notes()[layer_type].example, caffe_pb2.NetParameter(), allow_unknown_field=True)
    return net.layer[0]


def _keywords(message: Any) -> dict[str, object]:
    return {
        field.name: [_value(field, each) for each in value] if schema.repeats(field) else _value(field, value)
        for field, value in message.ListFields()
    }


def _value(field: Any, value: Any) -> object:
    if field.message_type:
        return _keywords(value)
    if field.enum_type:
        return field.enum_type.values_by_number[value].name
    return float(f"{value:g}") if isinstance(value, float) else value
