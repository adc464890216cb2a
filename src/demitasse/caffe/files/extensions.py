"""Fields that users' layers add to Caffe's schema.

`caffe_pb2` never changes. Text is read against a second schema, Caffe's plus the declared fields, and then copied
into plain messages, where the declared fields ride as unknown ones.
"""

import dataclasses
import enum
import functools
import itertools
import threading
import types
import typing
from collections.abc import Sequence
from dataclasses import MISSING, dataclass
from typing import Any

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from demitasse.caffe.errors import DefinitionError, UsageError
from demitasse.caffe.files.places import place_of
from demitasse.caffe.proto import caffe_pb2, schema
from demitasse.caffe.proto.schema import converted

__all__ = ["Field", "converted", "declare", "declared_values", "element_type", "extended", "is_ours", "place_of"]

_SCALARS = {
    bool: FieldDescriptorProto.TYPE_BOOL,
    int: FieldDescriptorProto.TYPE_INT64,
    float: FieldDescriptorProto.TYPE_DOUBLE,  # so that a layer gets 0.1 where its text says 0.1
    str: FieldDescriptorProto.TYPE_STRING,
}

_EXTENDED_FILE = "caffe_extended.proto"

_blocks: dict[str, dict[str, "Field"]] = {}
_lock = threading.RLock()
_next_number = itertools.count(100_000)  # above the numbers of any fork


@dataclass(frozen=True)
class Field:
    """A field of a block.

    Its type is int, float, bool, str, an Enum, a message of caffe_pb2, a dataclass (a nested block), or a list of one.
    """

    name: str
    type: Any
    default: Any = dataclasses.field(default_factory=lambda: MISSING)


def declare(block: str, fields: Sequence[Field]) -> None:
    """Let layers have the block `block { ... }`, with these fields beside any that it has already.

    A field that an earlier call declared is replaced. One of Caffe's own stays, and must be declared as what it is.
    """
    with _lock:
        blocks = {**_blocks, block: {**_blocks.get(block, {}), **{field.name: field for field in fields}}}
        _describe({block: blocks[block]})  # raises before anything has changed
        _blocks.update(blocks)
        _extended_schema.cache_clear()


def extended(name: str) -> Any:
    """Return the class of a message, such as "NetParameter", in the schema that has every field declared so far."""
    with _lock:
        return GetMessageClass(_extended_schema().message_types_by_name[name])


def is_ours(message: Message) -> bool:
    """Whether a message is of caffe_pb2 or of an extended schema, and not of a module that protoc generated."""
    return message.DESCRIPTOR.file is caffe_pb2.DESCRIPTOR or message.DESCRIPTOR.file.name == _EXTENDED_FILE


def declared_values(layer: caffe_pb2.LayerParameter, block: str) -> dict[str, Any]:
    """Return the fields of a block that the layer sets, as values of their declared types."""
    return _values(getattr(converted(layer, extended("LayerParameter")), block), _blocks.get(block, {}))


def _values(message: Message, fields: dict[str, Field]) -> dict[str, Any]:
    values = {}
    for descriptor, value in message.ListFields():
        kind = element_type(fields[descriptor.name].type)[0] if descriptor.name in fields else None
        convert = functools.partial(_value, descriptor, kind)
        values[descriptor.name] = [convert(item) for item in value] if schema.repeats(descriptor) else convert(value)
    return values


def _value(descriptor: Any, kind: Any, value: Any) -> Any:
    if _is_a(kind, enum.Enum):
        name = descriptor.enum_type.values_by_number[value].name
        if name not in kind.__members__:
            raise DefinitionError(f"{descriptor.name} is {name}, but needs to be one of {', '.join(kind.__members__)}")
        return kind[name]
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = _fields_of(kind)
        values = {name: value for name, value in _values(value, fields).items() if name in fields}
        if missing := [name for name, field in fields.items() if field.default is MISSING and name not in values]:
            raise DefinitionError(f"{descriptor.name} needs {' and '.join(missing)}")
        return kind(**values)
    if isinstance(value, Message):
        return converted(value, getattr(caffe_pb2, value.DESCRIPTOR.name))
    return value


@functools.cache
def _extended_schema() -> FileDescriptor:
    return schema.compiled(_describe(_blocks)) if _blocks else caffe_pb2.DESCRIPTOR


@functools.cache
def _number(*identity: object) -> int:
    """A field keeps its number as long as it keeps its type, so that messages outlive a second declaration."""
    return next(_next_number)


def _describe(blocks: dict[str, dict[str, Field]]) -> FileDescriptorProto:
    file = schema.caffe_schema()
    file.name = _EXTENDED_FILE
    messages = {f".caffe.{message.name}": message for message in file.message_type}
    layer = messages[".caffe.LayerParameter"]
    own_fields = {field.name: field for field in layer.field}
    for block, fields in blocks.items():
        if not (block.isascii() and block.isidentifier()) or (block in own_fields and not block.endswith("_param")):
            raise UsageError(f"{block!r} cannot name a block of fields; needs a name such as 'my_layer_param'")
        if block in own_fields:
            message = messages[own_fields[block].type_name]
        else:
            message = file.message_type.add(name=f"Declared_{block}")
            new = layer.field.add(name=block, number=_number(block), type_name=f".caffe.{message.name}")
            new.label, new.type = new.LABEL_OPTIONAL, new.TYPE_MESSAGE
        for field in fields.values():
            _add_field(message, f".caffe.{message.name}", field, f"{block}.{field.name}", ())
    return file


def _add_field(message: DescriptorProto, scope: str, field: Field, path: str, outer: tuple[type, ...]) -> None:
    """Add a field to the message whose full name is `scope`. `outer` are the dataclasses around it."""
    if not (field.name.isascii() and field.name.isidentifier()):
        raise UsageError(f"{path} cannot name a field; needs ASCII letters, digits and underscores")
    kind, repeated = element_type(field.type)
    new = FieldDescriptorProto(name=field.name)
    new.label = new.LABEL_REPEATED if repeated else new.LABEL_OPTIONAL
    # Protobuf scopes an enum's values with the enum itself, so each type gets a message to itself.
    nested = DescriptorProto(name=f"Declared_{field.name}")
    if isinstance(kind, type) and kind in _SCALARS:
        new.type = _SCALARS[kind]
    elif _is_a(kind, Message) and kind.DESCRIPTOR.name in caffe_pb2.DESCRIPTOR.message_types_by_name:
        new.type, new.type_name = new.TYPE_MESSAGE, f".caffe.{kind.DESCRIPTOR.name}"
    elif _is_a(kind, enum.Enum) and len(kind):
        new.type, new.type_name = new.TYPE_ENUM, f"{scope}.{nested.name}.Declared_values"
        nested.enum_type.add(name="Declared_values", value=_enum_values(kind))
    elif isinstance(kind, type) and dataclasses.is_dataclass(kind) and kind not in outer:
        new.type, new.type_name = new.TYPE_MESSAGE, f"{scope}.{nested.name}"
        for inner in _fields_of(kind).values():
            _add_field(nested, new.type_name, inner, f"{path}.{inner.name}", (*outer, kind))
    else:
        raise UsageError(
            f"{path} has the type {getattr(field.type, '__name__', field.type)}, but needs int, float, bool, str, an "
            "Enum, a message of caffe_pb2, a dataclass that does not contain itself, or list[...] of one of them"
        )
    own = next((own for own in message.field if own.name == field.name), None)
    if own is None:
        new.number = _number(path, new.label, new.type, new.type_name)
        message.field.append(new)
        message.nested_type.append(nested)
    elif _spelling(own) != _spelling(new):
        raise UsageError(f"{path} is declared as {_spelling(new)}, but Caffe has it already, as {_spelling(own)}")


def _enum_values(kind: Any) -> list[dict[str, Any]]:
    """Text may give an enum's value by number, so the members keep theirs if they can."""
    numbers = [member.value for member in kind.__members__.values()]
    if not all(isinstance(number, int) and abs(number) < 2**31 for number in numbers) or len(kind) < len(numbers):
        numbers = list(range(len(numbers)))
    return [{"name": name, "number": number} for name, number in zip(kind.__members__, numbers, strict=True)]


def _spelling(field: FieldDescriptorProto) -> str:
    """A field's type as a Python programmer would write it."""
    name = field.Type.Name(field.type).removeprefix("TYPE_").lower()
    if name == "message":
        name = field.type_name.rpartition(".")[2]
    name = {"double": "float", "string": "str", "enum": "Enum"}.get(name, "int" if "int" in name[:4] else name)
    return f"list[{name}]" if field.label == field.LABEL_REPEATED else name


def element_type(annotation: Any) -> tuple[Any, bool]:
    """The type of a field's values, and whether it has several. `X | None` is X."""
    origin = typing.get_origin(annotation)
    arguments = [argument for argument in typing.get_args(annotation) if argument not in (type(None), ...)]
    if origin in (typing.Union, types.UnionType) and len(arguments) == 1:
        return element_type(arguments[0])
    if origin in (list, tuple, Sequence) and len(arguments) == 1:
        return arguments[0], True
    return annotation, False


def _fields_of(kind: type) -> dict[str, Field]:
    hints = typing.get_type_hints(kind)
    return {
        field.name: Field(
            field.name,
            hints[field.name],
            field.default if field.default_factory is MISSING else field.default_factory(),
        )
        for field in dataclasses.fields(kind)
        if field.init
    }


def _is_a(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and typing.get_origin(kind) is None and issubclass(kind, base)
