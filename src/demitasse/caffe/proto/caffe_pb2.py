"""Caffe's messages, enums and constants, under the names that protoc would give them. schema.txt lists them."""

from typing import TYPE_CHECKING, Any

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper
from google.protobuf.message_factory import GetMessageClass

from demitasse.caffe.proto import schema

DESCRIPTOR = schema.compiled(schema.caffe_schema())


def _members() -> dict[str, Any]:
    members: dict[str, Any] = {}
    for name, enum in DESCRIPTOR.enum_types_by_name.items():
        members[name] = EnumTypeWrapper(enum)
        members.update(members[name].items())
    for name, message in DESCRIPTOR.message_types_by_name.items():
        members[name] = GetMessageClass(message)
        members[name].__module__ = __name__  # where pickle will look for the class
    return members


_MEMBERS = _members()
globals().update(_MEMBERS)
__all__ = ["DESCRIPTOR"]
__all__ += _MEMBERS

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
