"""Dataclasses from JSON, with every value checked against its annotation."""

import dataclasses
import typing
from types import NoneType, UnionType
from typing import Any, TypeVar

_Record = TypeVar("_Record")
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", tuple: "a list"}


def from_json(kind: type[_Record], value: Any, path: str = "") -> _Record:
    """Raise a ValueError that names the field, if one is missing or of another type. Unknown fields are passed over."""
    if not isinstance(value, dict):
        raise ValueError(f"{path.removesuffix('.') or 'it'} needs to be an object")
    annotations = typing.get_type_hints(kind)
    # A field with a default was added later, so older files lack it.
    if missing := [path + name for name in annotations if name not in value and not hasattr(kind, name)]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    return kind(
        **{name: _checked(annotations[name], value[name], path + name) for name in annotations if name in value}
    )


def _checked(annotation: Any, value: Any, path: str) -> Any:
    kind, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind is UnionType and parts[1:] == (NoneType,):
        return None if value is None else _checked(parts[0], value, path)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return from_json(kind, value, f"{path}.")
    if kind is tuple and isinstance(value, list):
        return tuple(_checked(parts[0], item, f"{path}[{index}]") for index, item in enumerate(value))
    if (kind, type(value)) == (float, int) or (kind is int and type(value) is float and value.is_integer()):
        return kind(value)  # JSON has only one kind of number
    if type(value) is not kind:
        raise ValueError(f"{path} is {value!r:.80}, but needs to be {_WORDS[kind]}")
    return value
