"""The public Python names: those in the `__all__` of the roots, and of every module that an `__all__` lists."""

import enum
import functools
import importlib
import inspect
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from types import ModuleType
from typing import Any

from google.protobuf.message import Message

from demitasse.reference import caffe_names
from demitasse.reference.entry import Entry
from demitasse.reference.signatures import parameters_of

_ROOTS = {
    "demitasse": "demitasse",
    "caffe": "demitasse.caffe",
    "paddle": "demitasse.paddle",
    "paddle.fluid.incubate": "demitasse.paddle.fluid.incubate",  # programs have to import it themselves
}
# Users get these from functions. Their constructors are private.
_NOT_CALLED = {
    "caffe.FunctionLayer",
    "demitasse.Compiled",
    "demitasse.OpenedModel",
    "demitasse.Plan",
    "demitasse.Profile",
    "demitasse.Tensor",
    "demitasse.data.Pipeline",
    "paddle.fluid.core.AnalysisPredictor",
    "paddle.fluid.core.ZeroCopyTensor",
}


def python_entries(chapter_of: Callable[[str], str]) -> list[Entry]:
    """An entry for each object, modules included. One with several names goes by that in its own chapter."""
    names: dict[object, list[str]] = defaultdict(list)
    values = {}
    for name, value in _public_names():
        identity = id(value) if _is_defined(value) else (name.rpartition(".")[2], repr(value))
        names[identity].append(name)
        values[identity] = value
    classes = {value for value in values.values() if inspect.isclass(value)}
    entries = []
    for identity, value in values.items():
        name, *aliases = sorted(names[identity], key=functools.partial(_rank, value, chapter_of))
        entries.append(_entry(name, tuple(aliases), value, classes))
    return entries


def _public_names() -> Iterator[tuple[str, Any]]:
    """Every path to a public object. A module that has several paths is entered by each, but not from within itself."""
    waiting = deque[tuple[str, Any, tuple[ModuleType, ...]]]()
    waiting.extend((name, importlib.import_module(real), ()) for name, real in _ROOTS.items())
    while waiting:
        path, value, above = waiting.popleft()
        yield path, value
        if inspect.ismodule(value) and value not in above:
            waiting.extend((f"{path}.{name}", getattr(value, name), (*above, value)) for name in value.__all__)


def _is_defined(value: object) -> bool:
    return inspect.ismodule(value) or inspect.isclass(value) or inspect.isroutine(value)


def _rank(value: Any, chapter_of: Callable[[str], str], name: str) -> tuple[object, ...]:
    home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None) or ""
    home = re.sub(r"^demitasse\.(?=caffe|paddle)", "", home)
    if inspect.ismodule(value):
        return name != home, name.count("."), name
    is_abroad = not _is_defined(value) or not home.startswith(tuple(_ROOTS)) or chapter_of(name) != chapter_of(home)
    is_renamed = name.rpartition(".")[2] != getattr(value, "__name__", None)
    return is_abroad, is_renamed, name.count("."), -len(chapter_of(name)), name


def _entry(name: str, aliases: tuple[str, ...], value: Any, public: Collection[type]) -> Entry:
    if inspect.ismodule(value):
        return Entry(name, "module", name, _docstring(value), aliases)
    if inspect.isroutine(value):
        is_ours = value.__module__.startswith("demitasse.")
        text = _docstring(value) if is_ours else f"The same as `{value.__module__}.{value.__name__}`."
        return Entry(name, "function", name + parameters_of(value), text, aliases)
    if not inspect.isclass(value):
        return Entry(name, "constant", name, "", aliases, tuple(_members(name, type(value), [])))
    if issubclass(value, Message):
        return caffe_names.message_entry(name, aliases, value.DESCRIPTOR)
    text = _docstring(value)
    if issubclass(value, enum.Enum):
        return Entry(name, "enum", f"{name}: {', '.join(value.__members__)}", text, aliases)
    bases = [base for base in value.__mro__[1:] if base in public]
    if (
        "__init__" in vars(value)
        and (on_arguments := _docstring(value.__init__))
        and inspect.isfunction(value.__init__)
    ):
        text += f"\n\n{on_arguments}"
    if text and bases:
        text += f"\n\nA subclass of `{bases[0].__name__}`."
    takes_arguments = inspect.isfunction(value.__init__) or inspect.isfunction(value.__new__)
    signature = name + (parameters_of(value) if takes_arguments and name not in _NOT_CALLED else "")
    return Entry(name, "class", signature, text, aliases, tuple(_members(name, value, bases)))


def _docstring(value: Any) -> str:
    text = inspect.cleandoc(value.__doc__ or "")
    made_up = inspect.isclass(value) and re.fullmatch(rf"{value.__name__}\(.*\)|An enumeration\.", text)
    return "" if made_up else text


def _members(owner: str, kind: type, public_bases: list[type]) -> Iterator[Entry]:
    """The methods and properties of a class, but for those that a public base describes."""
    described = {ancestor for base in public_bases for ancestor in base.__mro__}
    own = [base for base in kind.__mro__ if base not in described and base.__module__.startswith("demitasse.")]
    for name in dict.fromkeys(name for base in own for name in vars(base)):
        member = inspect.getattr_static(kind, name)
        function = getattr(member, "__func__", member)
        is_property = isinstance(member, property | functools.cached_property)
        if (name.startswith("_") and name != "__call__") or not (is_property or inspect.isfunction(function)):
            continue
        if not function.__doc__ and (name == "__call__" or any(hasattr(base, name) for base in public_bases)):
            continue
        text = inspect.getdoc(getattr(kind, name)) or ""
        parameters = "" if is_property else parameters_of(function, has_self=not isinstance(member, staticmethod))
        signature = f"{owner.rpartition('.')[2]}.{name}{parameters}"
        yield Entry(f"{owner}.{name}", "property" if is_property else "method", signature, text)
