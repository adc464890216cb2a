"""Where in its file a layer was written. The place rides in the message as an unknown field, so copies keep it."""

from typing import Any

from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from demitasse.caffe.proto import schema

_NUMBER = 500_000_000  # far from the numbers of any fork
_Place: Any = GetMessageClass(
    schema.compiled(schema.describe(f"Place\n  {_NUMBER} place bytes")).message_types_by_name["Place"]
)


def place_of(message: Message) -> str:
    """Return where a layer starts, as in "net.prototxt:12", or "" if it came from no text."""
    unknown: Any = UnknownFieldSet(message)
    places = [bytes(field.data) for field in unknown if field.field_number == _NUMBER]
    return places[-1].decode(errors="surrogateescape") if places else ""


def set_place(message: Message, place: str) -> None:
    """Make `place` what `place_of` returns."""
    if place:
        message.MergeFromString(_Place(place=place.encode(errors="surrogateescape")).SerializeToString())


def located(text: str, place: str, layer_name: str | None = None) -> str:
    """Return the text of an error, after what is known of its place and layer."""
    return ": ".join(filter(None, [place, layer_name and f"layer {layer_name}", text]))
