"""The description of Caffe's messages, from schema.txt."""

import functools
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import Message

from demitasse.io import messages
from demitasse.io.text import read_text

compiled = messages.compiled


def caffe_schema() -> FileDescriptorProto:
    """Return a fresh description of Caffe's messages, which the caller may add to."""
    return FileDescriptorProto.FromString(_serialized_schema())


@functools.cache
def _serialized_schema() -> bytes:
    return bytes(describe(read_text(Path(__file__).with_name("schema.txt"))).SerializeToString())


def describe(notation: str) -> FileDescriptorProto:
    """Return the description of the messages that `notation` lists, in Caffe's package."""
    return messages.describe(notation, "caffe")


def converted(message: Message, message_class: Any) -> Any:
    """Return a copy of `message` in another schema's class. Fields that the class lacks ride along unseen."""
    return message_class.FromString(message.SerializePartialToString())


def repeats(field: Any) -> bool:
    """Whether the field that a descriptor describes is repeated. Protobuf 6 and 7 changed the way to ask."""
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED)
