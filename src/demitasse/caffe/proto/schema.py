"""Protobuf descriptors from the notation of schema.txt, so that neither building nor running needs protoc."""

from pathlib import Path
from typing import Any

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message

from demitasse.io.text import read_text

_SCALARS = {
    "bool": FieldDescriptorProto.TYPE_BOOL,
    "bytes": FieldDescriptorProto.TYPE_BYTES,
    "double": FieldDescriptorProto.TYPE_DOUBLE,
    "float": FieldDescriptorProto.TYPE_FLOAT,
    "int32": FieldDescriptorProto.TYPE_INT32,
    "int64": FieldDescriptorProto.TYPE_INT64,
    "string": FieldDescriptorProto.TYPE_STRING,
    "uint32": FieldDescriptorProto.TYPE_UINT32,
}


def caffe_schema() -> FileDescriptorProto:
    """Return a fresh description of Caffe's messages, which the caller may add to."""
    return describe(read_text(Path(__file__).with_name("schema.txt")))


def describe(notation: str) -> FileDescriptorProto:
    """Return the description of the messages that `notation` lists. The head of schema.txt explains it."""
    file = FileDescriptorProto(name="caffe.proto", package="caffe")
    enums: set[str] = set()
    message: Any = None
    enum: Any = None
    for line in notation.splitlines():
        match line.split():
            case [] | ["#", *_]:
                pass
            case ["enum", name, *values]:
                nested = line.startswith(" ")
                enum = (message if nested else file).enum_type.add(name=name)
                enums.add(f".caffe.{message.name}.{name}" if nested else f".caffe.{name}")
                _add_values(enum, values)
            case ["|", *values]:
                _add_values(enum, values)
            case [name]:
                message = file.message_type.add(name=name)
            case [number, name, kind, *default]:
                field = message.field.add(name=name, number=int(number))
                _set_type(field, kind, message.name, enums)
                if default:
                    field.default_value = default[1].strip('"')
    return file


def compiled(file: FileDescriptorProto) -> FileDescriptor:
    """Return the descriptor of `file`, in a pool of its own: a user's generated caffe_pb2 has the same names."""
    descriptor: FileDescriptor = DescriptorPool().AddSerializedFile(file.SerializeToString())
    return descriptor


def converted(message: Message, message_class: Any) -> Any:
    """Return a copy of `message` in another schema's class. Fields that the class lacks ride along unseen."""
    return message_class.FromString(message.SerializePartialToString())


def repeats(field: Any) -> bool:
    """Whether the field that a descriptor describes is repeated. Protobuf 6 and 7 changed the way to ask."""
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED)


def _add_values(enum: Any, values: list[str]) -> None:
    for value in values:
        name, number = value.split("=")
        enum.value.add(name=name, number=int(number))


def _set_type(field: FieldDescriptorProto, kind: str, owner: str, enums: set[str]) -> None:
    name, repeated, packed = kind.rstrip("!]").partition("[")
    field.label = field.LABEL_REPEATED if repeated else field.LABEL_REQUIRED if "!" in kind else field.LABEL_OPTIONAL
    if packed:
        field.options.packed = True
    if name in _SCALARS:
        field.type = _SCALARS[name]
    else:
        nested = f".caffe.{owner}.{name}"
        field.type_name = nested if nested in enums else f".caffe.{name}"
        field.type = field.TYPE_ENUM if field.type_name in enums else field.TYPE_MESSAGE
