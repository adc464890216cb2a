"""Caffe's layer types, solver fields and messages. Types and defaults come from the schema and the layers' code."""

import configparser
import dataclasses
import enum
import functools
import inspect
import typing
from collections.abc import Iterator
from typing import Any

from demitasse.caffe.files import extensions
from demitasse.caffe.proto import caffe_pb2, schema
from demitasse.caffe.registry import TYPES, Counts, LayerType
from demitasse.core.tensor import Tensor
from demitasse.io.text import read_text
from demitasse.reference.block_examples import SETUP, block_example
from demitasse.reference.entry import Entry
from demitasse.reference.notes import FOLDER

_BLOCKS = {f.name: f for f in caffe_pb2.LayerParameter.DESCRIPTOR.fields if f.name.endswith("_param")}
_BLOCK_OF_MESSAGE = {field.message_type.name: name for name, field in _BLOCKS.items()}


@functools.cache
def meanings() -> configparser.ConfigParser:
    """What each field does, in a section for each block or message."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_string(read_text(FOLDER / "caffe_fields.ini"))
    return parser


def layer_entries() -> list[Entry]:
    return [_layer_entry(name, kind) for name, kind in _built_in().items()]


def solver_entries() -> list[Entry]:
    return [
        Entry(f"solver.{field.name}", "solver field", _declaration(field), "")
        for field in caffe_pb2.SolverParameter.DESCRIPTOR.fields
    ]


def message_entry(name: str, aliases: tuple[str, ...], message: Any) -> Entry:
    """A class of `caffe_pb2`. The fields of a layer's block stand with the layer instead."""
    if block := _BLOCK_OF_MESSAGE.get(message.name):
        users = [layer for layer, kind in _built_in().items() if block in _blocks(layer, kind)]
        text = f"A layer's `{block}`. Its fields are listed with {', '.join(f'`{layer}`' for layer in users)}."
        return Entry(name, "message", name, text, aliases, example=block_example(block, users), setup=SETUP)
    fields = [f for f in message.fields if meanings().has_section(message.name) and f.name not in _BLOCKS]
    members = tuple(_field(message.name, field.name, _declaration(field)) for field in fields)
    return Entry(name, "message", name, "", aliases, members)


def _built_in() -> dict[str, LayerType]:
    """The layer types in alphabetical order, without those that the process has registered since."""
    names = (name for name, kind in TYPES.items() if kind.definition.__module__.startswith("demitasse."))
    return {name: TYPES[name] for name in sorted(names, key=str.lower)}


def _layer_entry(name: str, kind: LayerType) -> Entry:
    fields: dict[str, Entry] = {}
    for block in _blocks(name, kind):
        stock = _BLOCKS[block].message_type.fields if block in _BLOCKS else []
        declared = list(_declared(block, kind.definition)) if block == kind.block else []
        if block == "crop_param":  # the net reads this one, before it has layers
            declared.append(_field(block, "align", "align: bool"))
        for field in [*(_field(block, field.name, _declaration(field)) for field in stock), *declared]:
            fields.setdefault(field.name, field)
    gives_one = typing.get_type_hints(kind.definition).get("return") is Tensor
    tops = (1, 1) if gives_one else kind.tops
    signature = f'type: "{name}", with {_counted(kind.bottoms, "bottom")} and {_counted(tops, "top")}'
    return Entry(name, "Caffe layer", signature, inspect.getdoc(kind.definition) or "", members=tuple(fields.values()))


def _blocks(name: str, kind: LayerType) -> list[str]:
    """The blocks that a layer reads: that of its own name, the one that it declares, and any that it shares."""
    own = [block for block in _BLOCKS if block.replace("_", "") == f"{name.lower()}param"]
    shared = meanings().get("shared blocks", name, fallback="").split()
    return list(dict.fromkeys(filter(None, [*own, kind.block, *shared])))


def _counted(counts: Counts, noun: str) -> str:
    least, most = counts
    if most is None:
        return f"{least} or more {noun}s" if least else f"any number of {noun}s"
    if least < most:
        return f"{least} {'or' if most == least + 1 else 'to'} {most} {noun}s"
    return f"{least or 'no'} {noun}{'s' * (least != 1)}"


def _field(section: str, name: str, declaration: str) -> Entry:
    text = " ".join(meanings().get(section, name, fallback="").split())
    return Entry(f"{section}.{name}", "field", declaration, text)


def _declaration(field: Any) -> str:
    """A field of the schema, as in `pool: MAX | AVE = MAX`."""
    default = field.default_value
    if field.enum_type:
        kind = " | ".join(value.name for value in field.enum_type.values)
        default = field.enum_type.values_by_number[default].name
    elif field.message_type:
        kind = field.message_type.name
    else:
        names = {field.CPPTYPE_BOOL: "bool", field.CPPTYPE_STRING: "string"}
        names |= dict.fromkeys((field.CPPTYPE_FLOAT, field.CPPTYPE_DOUBLE), "float")
        kind, default = "bytes" if field.type == field.TYPE_BYTES else names.get(field.cpp_type, "int"), _text(default)
    declaration = f"{field.name}: {'repeated ' * schema.repeats(field)}{kind}"
    return f"{declaration} = {default}" if field.has_default_value else declaration


def _text(value: object) -> str:
    """A value as a prototxt has it."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, str):
        return f'"{value}"'
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def _declared(block: str, definition: Any, prefix: str = "") -> Iterator[Entry]:
    """The fields that a function declares by its keyword-only arguments, and those of the dataclasses among them."""
    hints = typing.get_type_hints(definition)
    for parameter in inspect.signature(definition).parameters.values():
        if not prefix and parameter.kind is not parameter.KEYWORD_ONLY:
            continue
        name = prefix + parameter.name
        kind, repeats = extensions.element_type(hints[parameter.name])
        if dataclasses.is_dataclass(kind) and not meanings().has_option(block, name):
            yield from _declared(block, kind, f"{name}.")
            continue
        spelling = " | ".join(kind.__members__) if issubclass(kind, enum.Enum) else kind.__name__
        spelling = "block" if dataclasses.is_dataclass(kind) else spelling
        declaration = f"{name}: {'repeated ' * repeats}{'string' if kind is str else spelling}"
        if parameter.default is parameter.empty:
            declaration += ", needed"
        elif isinstance(parameter.default, bool | int | float | str | enum.Enum):
            declaration += f" = {_text(parameter.default)}"
        yield _field(block, name, declaration)
