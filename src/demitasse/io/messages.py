"""Protobuf descriptors from a short notation, so that neither building nor running needs protoc.

Message                       starts a message; the indented lines below belong to it
NUMBER name type = default    a field; `type[]` is repeated, `type[packed]` packed too, `type!` required
enum Name A=0 B=1             an enum; a line that starts with `|` adds values to it
"""

from typing import Any

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool

_SCALARS = {
    "bool": FieldDescriptorProto.TYPE_BOOL,
    "bytes": FieldDescriptorProto.TYPE_BYTES,
    "double": FieldDescriptorProto.TYPE_DOUBLE,
    "float": FieldDescriptorProto.TYPE_FLOAT,
    "int32": FieldDescriptorProto.TYPE_INT32,
    "int64": FieldDescriptorProto.TYPE_INT64,
    "string": FieldDescriptorProto.TYPE_STRING,
    "uint32": FieldDescriptorProto.TYPE_UINT32,
    "uint64": FieldDescriptorProto.TYPE_UINT64,
}


def describe(notation: str, package: str) -> FileDescriptorProto:
    """Return the description of the messages that `notation` lists."""
    file = FileDescriptorProto(name=f"{package}.proto", package=package)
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
                enums.add(f".{package}.{message.name}.{name}" if nested else f".{package}.{name}")
                _add_values(enum, values)
            case ["|", *values]:
                _add_values(enum, values)
            case [name]:
                message = file.message_type.add(name=name)
            case [number, name, kind, *default]:
                field = message.field.add(name=name, number=int(number))
                _set_type(field, kind, package, message.name, enums)
                if default:
                    field.default_value = default[1].strip('"')
    return file


def compiled(file: FileDescriptorProto) -> FileDescriptor:
    """Return the descriptor of `file`, in a pool of its own: a user's generated module may have the same names."""
    descriptor: FileDescriptor = DescriptorPool().AddSerializedFile(file.SerializeToString())
    return descriptor


def _add_values(enum: Any, values: list[str]) -> None:
    for value in values:
        name, number = value.split("=")
        enum.value.add(name=name, number=int(number))


def _set_type(field: FieldDescriptorProto, kind: str, package: str, owner: str, enums: set[str]) -> None:
    name, repeated, packed = kind.rstrip("!]").partition("[")
    field.label = field.LABEL_REPEATED if repeated else field.LABEL_REQUIRED if "!" in kind else field.LABEL_OPTIONAL
    if packed:
        field.options.packed = True
    if name in _SCALARS:
        field.type = _SCALARS[name]
    else:
        nested = f".{package}.{owner}.{name}"
        field.type_name = nested if nested in enums else f".{package}.{name}"
        field.type = field.TYPE_ENUM if field.type_name in enums else field.TYPE_MESSAGE
