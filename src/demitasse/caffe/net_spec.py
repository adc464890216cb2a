"""Nets written as Python calls: `n.conv = layers.Convolution(n.data, num_output=8, kernel_size=3)`."""

import dataclasses
import enum
import os
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import Message

from demitasse.caffe import registry
from demitasse.caffe.errors import DefinitionError, suggestion
from demitasse.caffe.files import extensions
from demitasse.caffe.proto import caffe_pb2
from demitasse.core.errors import DemitasseError, DTypeError
from demitasse.core.wording import with_article

__all__ = [
    "Function",
    "Layers",
    "NetSpec",
    "Parameters",
    "Top",
    "assign_proto",
    "layers",
    "param_name_dict",
    "params",
    "to_proto",
]


class UnknownFieldError(DemitasseError, AttributeError):
    """A message has no field or constant of this name."""


class UnknownTopError(DemitasseError, AttributeError, KeyError):
    """A NetSpec has no top of this name."""

    __str__ = Exception.__str__  # KeyError's would put the sentence in quotes


class Top:
    """The top number `n` of the layer `fn`."""

    def __init__(self, fn: "Function", n: int) -> None:
        self.fn = fn
        self.n = n

    def to_proto(self) -> Any:
        """Return a NetParameter with the layers that this top needs."""
        return to_proto(self)


class Function:
    """A layer: its type, the tops that it reads, and its keywords, of which `ntop` and `in_place` are not fields."""

    def __init__(self, type_name: str, inputs: Sequence[Top], params: dict[str, Any]) -> None:
        for position, bottom in enumerate(inputs):
            if not isinstance(bottom, Top):
                error = DTypeError(f"{type_name} input {position} is not a Top (type is {type(bottom)})")
                if isinstance(bottom, list | tuple):  # a note, since Caffe's own tests match the whole message
                    error.__notes__ = ["unpack several with *"]
                raise error
        self.type_name = type_name
        self.inputs = inputs
        self.params = params
        self.ntop: int = params.pop("ntop", 1)
        self.in_place: bool = params.pop("in_place", False)
        self.tops = tuple(Top(self, n) for n in range(self.ntop))


class NetSpec:
    """Names tops, and their layers, by assignment: `n.pool = ...` or `n["block/pool"] = ...`."""

    tops: OrderedDict[str, Any]

    def __init__(self) -> None:
        vars(self)["tops"] = OrderedDict()

    def __getattr__(self, name: str) -> Any:
        tops = vars(self).get("tops", {})  # a copy is asked for attributes before it has any
        if name not in tops:
            raise UnknownTopError(f"the NetSpec has no top {name!r}{suggestion(name, tops)}")
        return tops[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self.tops[name] = value

    def __getitem__(self, name: str) -> Any:
        return self.__getattr__(name)

    def __setitem__(self, name: str, value: Any) -> None:
        self.__setattr__(name, value)

    def __contains__(self, name: str) -> bool:
        return name in self.tops

    def to_proto(self) -> Any:
        """Return a NetParameter with the layers that the named tops need. Others are named by type and number."""
        for name, top in self.tops.items():
            if not isinstance(top, Top | Function):
                cure = "; give each top a name, as in `n.a, n.b = ...`" if isinstance(top, tuple) else ""
                raise DTypeError(f"the NetSpec's {name!r} is of type {type(top).__name__}, but needs to be a Top{cure}")
        return _net(self.tops.values(), {top: name for name, top in self.tops.items()})


class Layers:
    """Has a function for any layer type. It takes bottoms and fields, and returns the top, or the tops if `ntop` > 1.

    The fields of the type's own block may be given flat. With `ntop=0`, the layer itself is returned.
    """

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):  # Python's own protocols
            raise AttributeError(name)

        def layer(*bottoms: Top, **fields: Any) -> Any:
            fn = Function(name, bottoms, fields)
            return fn.tops[0] if fn.ntop == 1 else fn.tops or fn

        return layer

    def __dir__(self) -> list[str]:
        return registry.layer_type_list()


class Parameters:
    """Has the constants of each `*Parameter` message, as in `params.Pooling.MAX`, and of each registered layer."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Constants(name)


class _Constants:
    def __init__(self, owner: str) -> None:
        self._owner = owner

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        message = getattr(caffe_pb2, f"{self._owner}Parameter", None)
        if message is not None and hasattr(message, name):
            return getattr(message, name)
        if block := _block_of(self._owner):
            descriptor = extensions.extended("LayerParameter").DESCRIPTOR.fields_by_name[block].message_type
        elif message is not None:
            descriptor = message.DESCRIPTOR
        else:
            raise UnknownFieldError(f"params has no {self._owner}{suggestion(self._owner, _BLOCKS)}")
        values = {v.name: v.number for field in descriptor.fields if field.enum_type for v in field.enum_type.values}
        if name not in values:
            raise UnknownFieldError(f"params.{self._owner} has no {name}{suggestion(name, values)}")
        return values[name]


def to_proto(*tops: Top | Function) -> Any:
    """Return a NetParameter with the layers that these tops need, named by type and number."""
    for top in tops:
        if not isinstance(top, Top | Function):
            raise DTypeError(f"to_proto needs Tops, but got a value of type {type(top).__name__}")
    return _net(tops, {})


def _net(ends: Iterable[Top | Function], names: dict[Top | Function, str]) -> Any:
    counts: Counter[str] = Counter()

    def name_of(part: Top | Function, type_name: str) -> str:
        if part not in names:
            counts[type_name] += 1
            names[part] = f"{type_name}{counts[type_name]}"
        return names[part]

    net = extensions.extended("NetParameter")()
    top_names: dict[Function, list[str]] = {}
    for fn in _bottom_up(ends):
        if any(top.n >= len(top_names[top.fn]) for top in fn.inputs):
            raise DefinitionError(
                f"{with_article(fn.type_name)} reads a top of an in_place layer that has no bottom for it"
            )
        bottoms = [top_names[top.fn][top.n] for top in fn.inputs]
        tops = bottoms if fn.in_place else [name_of(top, fn.type_name) for top in fn.tops]
        name = name_of(fn if fn in names or not fn.tops else fn.tops[0], fn.type_name)
        layer = net.layer.add(name=name, type=fn.type_name, bottom=bottoms, top=tops)
        try:
            _assign_keywords(layer, fn)
        except DemitasseError as error:
            raise type(error)(f"layer {name} ({fn.type_name}): {error}") from None
        top_names[fn] = list(layer.top)

    # Only a net with users' fields needs the extended schema, whose messages do not mix with those of caffe_pb2.
    serialized = net.SerializeToString()
    plain = caffe_pb2.NetParameter.FromString(serialized)
    plain.DiscardUnknownFields()
    return plain if plain.ByteSize() == len(serialized) else net


def _bottom_up(ends: Iterable[Top | Function]) -> Iterator[Function]:
    """Yield each layer after those that it reads, depth first. The stack is our own, since nets can be very deep."""
    seen = set()
    stack = [(end.fn if isinstance(end, Top) else end, False) for end in ends][::-1]
    while stack:
        fn, ready = stack.pop()
        if ready:
            yield fn
        elif fn not in seen:
            seen.add(fn)
            stack += [(fn, True), *((top.fn, False) for top in reversed(fn.inputs))]


def param_name_dict() -> dict[str, str]:
    """Return the stem of each block by that of its message: "InnerProduct" has "inner_product"."""
    blocks = [field for field in caffe_pb2.LayerParameter.DESCRIPTOR.fields if field.name.endswith("_param")]
    return {f.message_type.name.removesuffix("Parameter"): f.name.removesuffix("_param") for f in blocks}


def _block_of(type_name: str) -> str | None:
    return registry.block_of(type_name) or (f"{_BLOCKS[type_name]}_param" if type_name in _BLOCKS else None)


def _assign_keywords(layer: Any, fn: Function) -> None:
    block = _block_of(fn.type_name)
    flat = getattr(layer, block).DESCRIPTOR.fields_by_name if block else {}
    general = layer.DESCRIPTOR.fields_by_name
    for name, value in fn.params.items():
        if block and name in flat:
            assign_proto(getattr(layer, block), name, value)
        elif name in general:
            assign_proto(layer, name, value)
        else:
            raise UnknownFieldError(f"it has no field {name!r}{_cure(fn.type_name, name, flat, general)}")


def _cure(type_name: str, name: str, flat: Mapping[str, Any], general: Mapping[str, Any]) -> str:
    if type_name not in registry.TYPES:
        unknown = f", and its type is not registered{suggestion(type_name, registry.TYPES)}"
        return suggestion(name, flat) or unknown
    homes = [key for key, f in general.items() if key.endswith("_param") and name in f.message_type.fields_by_name]
    if homes and not suggestion(name, flat):
        return f"; put it in its block, as in {homes[0]}=dict({name}=...)"
    return suggestion(name, [*flat, *general, "ntop", "in_place"])


def assign_proto(proto: Any, name: str, val: Any) -> None:
    """Set a field of a message. A dict fills a nested message, and a repeated field takes a list or one item."""
    fields, owner = proto.DESCRIPTOR.fields_by_name, proto.DESCRIPTOR.name
    if name not in fields:
        raise UnknownFieldError(f"{owner} has no field {name!r}{suggestion(name, fields)}")
    field, target = fields[name], getattr(proto, name)
    value = val.tolist() if isinstance(val, np.ndarray) else val
    repeated = hasattr(target, "extend")
    try:
        for item in value if repeated and isinstance(value, list | tuple | range) else [value]:
            if field.message_type:
                _fill(target.add() if repeated else target, item)
            elif repeated:
                target.append(_scalar(field, item))
            else:
                setattr(proto, name, _scalar(field, item))
    except DemitasseError:
        raise
    except (TypeError, ValueError) as error:
        kind = DTypeError if isinstance(error, TypeError) else DefinitionError
        raise kind(f"the field {name} of {owner} cannot be {val!r}: {error}") from None


def _fill(message: Any, value: Any) -> None:
    if isinstance(value, Message) and value.DESCRIPTOR.name == message.DESCRIPTOR.name:
        message.MergeFromString(value.SerializeToString())  # the two may be of different schemas
        return
    if dataclasses.is_dataclass(value):
        message.SetInParent()
        value = {f.name: item for f in dataclasses.fields(value) if (item := getattr(value, f.name)) is not None}
    if not isinstance(value, Mapping):
        raise TypeError(f"it needs a dict with the fields of {with_article(message.DESCRIPTOR.name)}")
    for name, item in value.items():
        assign_proto(message, name, item)


def _scalar(field: Any, value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, bool) and field.type != field.TYPE_BOOL:
        return int(value)  # as the protobuf of Caffe's day did
    if field.enum_type and isinstance(value, str | enum.Enum):
        name, choices = value.name if isinstance(value, enum.Enum) else value, field.enum_type.values_by_name
        if name not in choices:
            raise ValueError(f"it needs one of {', '.join(choices)}{suggestion(name, choices)}")
        return choices[name].number
    return value


_BLOCKS = param_name_dict()
layers = Layers()
params = Parameters()
