"""Layer types by name. Built-in layers and users' are registered alike."""

import dataclasses
import functools
import inspect
import re
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from demitasse.caffe.errors import DefinitionError, UsageError
from demitasse.caffe.files import extensions
from demitasse.caffe.layer import FunctionLayer, Layer
from demitasse.caffe.proto import caffe_pb2

Counts = tuple[int, int | None]  # the least and the most; None for no limit
Definition = TypeVar("Definition", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class LayerType:
    make: Callable[[Any, int], Layer]  # from a LayerParameter and the number of tops
    definition: Callable[..., Any]  # the function or class that was registered
    bottoms: Counts = (0, None)
    tops: Counts = (0, None)
    loss: bool = False
    labels: tuple[int, ...] = ()
    shares_data: bool = False
    block: str | None = None


TYPES: dict[str, LayerType] = {}


def layer_type_list() -> list[str]:
    """The names of all layer types."""
    return sorted(TYPES)


def block_of(type_name: str) -> str | None:
    """The `*_param` block that holds the fields of a registered function."""
    return TYPES[type_name].block if type_name in TYPES else None


def register_layer(
    type_name: str,
    *,
    param: str | None = None,
    bottoms: int | Counts | None = None,
    tops: int | Counts | None = None,
    loss: bool = False,
    labels: Sequence[int] = (),
    shares_data: bool = False,
) -> Callable[[Definition], Definition]:
    """Make a function of tensors, or a subclass of Layer, a layer type that nets can name.

    The function gets the layer and then each bottom, and returns each top. Its keyword-only arguments are the fields
    of its block in the net's text, which is named after the type (`MyType` has `my_type_param`) or by `param`.

    `bottoms` and `tops` are a count, or the least and the most. The first top of a `loss` has a loss weight of 1.
    `force_backward` leaves the bottoms at the positions `labels` alone. With `shares_data`, the tops are the first
    bottom's memory, as Reshape's is.
    """
    if not isinstance(type_name, str):
        raise UsageError('register_layer needs the name of the type, as in `@caffe.register_layer("MyType")`')

    def register(definition: Definition) -> Definition:
        if isinstance(definition, type) and issubclass(definition, Layer):
            kind = LayerType(lambda message, _: definition(message), definition)
        else:
            kind = _function_type(definition, param or f"{_snake_case(type_name)}_param")
            if param in caffe_pb2.LayerParameter.DESCRIPTOR.fields_by_name:  # it reads the block of a stock layer
                kind = dataclasses.replace(kind, block=param)
        TYPES[type_name] = dataclasses.replace(
            kind,
            bottoms=_counts(bottoms, kind.bottoms),
            tops=_counts(tops, kind.tops),
            loss=loss,
            labels=tuple(labels),
            shares_data=shares_data,
        )
        return definition

    return register


def _counts(given: int | Counts | None, default: Counts) -> Counts:
    return default if given is None else (given, given) if isinstance(given, int) else given


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", name).lower()


def _function_type(function: Callable[..., Any], block: str) -> LayerType:
    parameters = list(inspect.signature(function).parameters.values())
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if not positional:
        raise UsageError(f"the function {function.__name__} needs to take the layer first, and then each bottom")
    least = sum(p.default is p.empty for p in positional[1:])
    most = None if any(p.kind is p.VAR_POSITIONAL for p in parameters) else len(positional) - 1
    fields = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
    if fields:
        hints = typing.get_type_hints(function)
        extensions.declare(block, [extensions.Field(p.name, _field_type(p, hints)) for p in fields])

    def make(message: Any, top_count: int) -> Layer:
        given = extensions.declared_values(message, block) if fields else {}
        if missing := [p.name for p in fields if p.default is p.empty and p.name not in given]:
            raise DefinitionError(f"it needs {' and '.join(missing)} in its {block}")
        options = {p.name: given[p.name] for p in fields if p.name in given}
        return FunctionLayer(message, functools.partial(function, **options), top_count)

    return LayerType(make, function, (least, most), block=block if fields else None)


def _field_type(parameter: inspect.Parameter, hints: dict[str, Any]) -> Any:
    if parameter.name not in hints:
        if parameter.default is parameter.empty or parameter.default is None:
            raise UsageError(f"the field {parameter.name} needs a type, as in `{parameter.name}: int`")
        return type(parameter.default)
    hint = hints[parameter.name]
    if typing.get_origin(hint) in (types.UnionType, typing.Union):
        return next(option for option in typing.get_args(hint) if option is not types.NoneType)
    return hint
