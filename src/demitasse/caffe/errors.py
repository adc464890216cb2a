"""What we raise where Caffe would end the process. Scripts that guard a pycaffe call expect a RuntimeError."""

import difflib
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import NoReturn, TypeVar

from demitasse.caffe.origins import origin_of_type
from demitasse.core.errors import ArgumentError, DataError, MissingFileError

Item = TypeVar("Item")


class DefinitionError(DataError, RuntimeError):
    """The description of a net or a solver has a mistake."""


class SettingError(DefinitionError):
    """A solver's field has a mistake. Whoever knows the file can add the field's line."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class NoSuchFileError(MissingFileError, RuntimeError):
    """A net, solver or weights file is not there."""


class MissingModuleError(DefinitionError, ImportError):
    """A Python layer's module is not on the path."""


class UsageError(ArgumentError, RuntimeError):
    """A call's arguments do not fit the net."""


class UnknownNameError(ArgumentError, KeyError):
    """The net has no blob or layer of this name."""

    __str__ = Exception.__str__  # a KeyError would put the message in quotes


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message that offers the nearest choice, if one is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(word).lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def unknown_types(found: Sequence[tuple[str, str, str]], known: Iterable[str]) -> DefinitionError:
    """The error for layers, each given as (type, name, place), whose types are not registered."""
    known = list(known)
    users: dict[str, list[tuple[str, str]]] = {}
    for kind, name, place in found:
        users.setdefault(kind, []).append((name, place))
    lines = []
    for kind, layers in users.items():
        name, place = layers[0]
        where = f"layer {name}" + (f" ({place})" if place else "")
        others = f" and {len(layers) - 1} more" if len(layers) > 1 else ""
        lines.append(f"  {kind!r}, in {where}{others}{origin_of_type(kind) or suggestion(kind, known)}")
    return DefinitionError(
        "\n".join(
            [
                "the net has unknown layer types:",
                *lines,
                "To add a type, write it as a function of tensors under `@caffe.register_layer(TYPE)`, and import "
                "that module before the net is read; the `caffe` command takes it as `-layers MODULE`.",
            ]
        )
    )


class ByName(OrderedDict[str, Item]):
    """A net's blobs or layers. Asking for one that is not there tells which was probably meant."""

    def __init__(self, noun: str = "item", items: Iterable[tuple[str, Item]] = ()) -> None:
        super().__init__(items)
        self._noun = noun

    def __missing__(self, name: str) -> NoReturn:
        raise UnknownNameError(f"the net has no {self._noun} named {name!r}{suggestion(name, self)}")

    def copy(self) -> "ByName[Item]":
        return ByName(self._noun, self.items())

    def __repr__(self) -> str:
        return repr(OrderedDict(self))
