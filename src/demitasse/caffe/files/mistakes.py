"""Saying what is wrong with a prototxt that protobuf's parser has refused, in terms of its fields and layers."""

import itertools
import re
import unicodedata
from collections.abc import Collection
from typing import Any

from demitasse.caffe.errors import DefinitionError, suggestion, unknown_types
from demitasse.caffe.files import old_layers
from demitasse.caffe.files.outline import STRING, Entry
from demitasse.caffe.files.places import located
from demitasse.caffe.origins import origin_of_field
from demitasse.caffe.proto import caffe_pb2, schema

_KINDS = {"NetParameter": "net", "SolverParameter": "solver"}
_FORMS = 'write `layer { type: "ReLU" }`, or in the older form `layers { type: RELU }`'
_HABITS = {
    r"[\"']": "a string lacks its closing quote; it cannot go on in the next line",
    r"(^|\s)(//|/\*)": "comments start with #",
    r":\s*-?\d+,\d": "a number has a comma; write a decimal point, or several numbers as [1, 2]",
}
_QUOTES = "\"'"
_LONGEST_EXCERPT = 80
_LAST_TOKEN = rf"(?x) (?: {STRING} | [\w.]+ | \S )? \s* (?: \#.* (?: \n\s* | \Z ) )*"


def wrong_kind(origin: str, root: Entry, descriptor: Any) -> DefinitionError | None:
    """The error for a solver given as a net, or the reverse; None if the text is not the other kind."""
    for name, kind in _KINDS.items():
        other = caffe_pb2.DESCRIPTOR.message_types_by_name[name].fields_by_name
        fits = [(entry.name in other) - (entry.name in descriptor.fields_by_name) for entry in root.entries]
        if descriptor.name in _KINDS and 1 in fits and -1 not in fits:
            return DefinitionError(f"{origin} describes a {kind}, but needs to describe a {_KINDS[descriptor.name]}")
    return None


def unknown_layers(origin: str, root: Entry, known_types: Collection[str]) -> DefinitionError | None:
    """The error that lists every layer of an unknown type; None if there is none."""
    old_types = caffe_pb2.V1LayerParameter.LayerType.keys()
    found, found_old = [], []
    for layer in root.walk():
        kind, place = layer.value_of("type"), f"{origin}:{layer.line}"
        is_v0 = not layer.all("top", "bottom") and kind.islower()
        if layer.name == "layer" and re.fullmatch(r"""(["'])[^\\]*\1""", kind) and not is_v0:
            if kind[1:-1] not in known_types:
                found.append((kind[1:-1], _name_of(layer), place))
        elif layer.name == "layers" and kind.isidentifier() and kind not in old_types:
            found_old.append((kind, _name_of(layer), place))
    if found_old and not found:
        advice = "A new type needs the net in today's form, with `layer` in place of `layers`."
        return DefinitionError(f"{unknown_types(found_old, old_types)} {advice}")
    return unknown_types(found + found_old, known_types) if found else None


def mistake_at(origin: str, text: str, offset: int, root: Entry, descriptor: Any, complaint: str) -> DefinitionError:
    """The error for the place at which the parser stopped. Its own `complaint` serves if nothing better is known."""
    path = root.path_to(offset)
    line, start = text.count("\n", 0, offset) + 1, text.rfind("\n", 0, offset) + 1
    source = text[start:].partition("\n")[0]
    problem = _odd_spelling(source) or _wrong_entry(path, descriptor, offset)
    if not problem and re.fullmatch(_LAST_TOKEN, text[offset:]) and (left_open := _left_open(root)):
        problem = f"the file ends inside the {left_open.name} block of line {left_open.line}; a }} is missing"
    if not problem and root.end == offset:
        problem = "this } closes nothing"
    if not problem:
        excerpt = source.strip() if len(source) <= _LONGEST_EXCERPT else text[offset:][:_LONGEST_EXCERPT].split("\n")[0]
        problem = f"cannot read `{excerpt}`: {complaint[:1].lower()}{complaint[1:].rstrip('.')}"
    return error_in(origin, line, path, problem)


def error_in(origin: str, line: int, path: list[Entry], problem: str) -> DefinitionError:
    """The error for a problem at the end of a path of entries, with its line and the name of its layer."""
    names = [_name_of(entry) for entry in path if entry.name in ("layer", "layers")]
    message = located(problem, f"{origin}:{line}", next(filter(None, names), None))
    return DefinitionError(message.encode(errors="backslashreplace").decode())


def _name_of(layer: Entry) -> str:
    return layer.value_of("name").strip(_QUOTES)


def _left_open(root: Entry) -> Entry | None:
    return next((entry for entry in root.entries if entry.is_block and entry.end is None), None)


def _odd_spelling(line: str) -> str | None:
    """What web pages, word processors and other languages leave in a line, outside its strings and comments."""
    bare = re.sub(rf"(?x) {STRING} | \#.*", "", line)
    for character in bare:
        if not (character.isspace() or (character.isascii() and character.isprintable())):
            name = f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
            cure = 'write straight quotes (")' if "QUOTATION" in name else "retype the line in plain ASCII"
            return f"the character {name} cannot stand outside a string or comment; {cure}"
    return next((problem for pattern, problem in _HABITS.items() if re.search(pattern, bare)), None)


def _wrong_entry(path: list[Entry], descriptor: Any, offset: int) -> str | None:
    """Follow the path through the schema, and say what its first entry that does not fit lacks."""
    for parent, entry in itertools.pairwise(path):
        field = descriptor.fields_by_name.get(entry.name)
        if field is None:
            return _unknown_field(path[0], parent, entry, descriptor) if entry.name else None
        first = parent.all(entry.name)[0]
        if first is not entry and not schema.repeats(field):
            return f"{entry.name} is given twice" + (
                f"; it is on line {first.line} too" if first.line < entry.line else ""
            )
        if field.message_type is None:
            return _wrong_value(entry, field) if offset > entry.start else None
        if not entry.is_block:
            return f"{entry.name} is a block; write `{entry.name} {{ ... }}`"
        descriptor = field.message_type
    return None


def _unknown_field(root: Entry, parent: Entry, entry: Entry, descriptor: Any) -> str:
    name, fields = entry.name, descriptor.fields_by_name
    problem = f"{parent.name or 'a ' + _KINDS.get(descriptor.name, descriptor.name)} has no field {name!r}"
    if origin := origin_of_field(name):
        return f"{problem}{origin}, and is not supported"
    if name in ("layer", "layers") and parent is not root:
        return f"{problem}; the {parent.name} block of line {parent.line} may lack its }}"
    if _left_open(root) and name in caffe_pb2.LayerParameter.DESCRIPTOR.fields_by_name and parent is not root:
        return f"{problem}; its block, of line {parent.line}, may lack its }}"
    if parent is root and root.end is not None:
        return f"{problem}; a }} too many may have closed its block"
    if descriptor.name == "LayerParameter":
        if name in old_layers.PARAM_FIELDS:
            return (
                f"{problem}, which is of the older `layers`; write `param {{ {old_layers.PARAM_FIELDS[name]}: ... }}`"
            )
        homes = [key for key, f in fields.items() if f.message_type and name in f.message_type.fields_by_name]
        given = [key for key in homes if parent.all(key)]
        if given or len(homes) == 1:
            return f"{problem}; it belongs inside `{(given or homes)[0]} {{ ... }}`"
    if descriptor.name == "V1LayerParameter" and name in caffe_pb2.LayerParameter.DESCRIPTOR.fields_by_name:
        return f"{problem}; only the newer `layer` has it"
    return problem + suggestion(name, fields)


def _wrong_value(entry: Entry, field: Any) -> str | None:
    name, value = entry.name, entry.value
    quoted = value.startswith(tuple(_QUOTES))
    is_layer_type = field.full_name in ("caffe.LayerParameter.type", "caffe.V1LayerParameter.type")
    if entry.is_block and not value:
        return f"{name} is not a block; write `{name}: VALUE`"
    if is_layer_type and value and quoted == (field.enum_type is not None):
        return f"type is {value}; {_FORMS}"
    if field.enum_type is not None and value and value not in (choices := field.enum_type.values_by_name):
        if value.strip(_QUOTES) in choices:
            return f"{name} is {value}, but needs to be without quotes"
        return f"{name} is {value}, but needs to be one of {', '.join(choices)}{suggestion(value, choices)}"
    if field.type == field.TYPE_STRING and value and not quoted:
        return f"{name} is {value}, but needs to be a string, between quotes"
    return None
