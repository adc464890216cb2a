"""The one table that says what each of Fluid's operators computes, for programs, model files and dygraph alike.

A lowering is a function of tensors. Its positional parameters are the operator's input slots, and its keyword-only ones
the attributes, all under Fluid's names and with Fluid's defaults:

    @lowers("scale")
    def _scale(X: Tensor, ScaleTensor: Tensor | None = None, *, scale: float = 1.0) -> Tensor: ...

A slot's annotation says what it gets: a `Tensor` is without its LoD, a `Ragged` must have one, a `list[...]` is all
of the slot's variables, and anything else is the value as it is. An attribute's annotation is its type in a model file.
"""

import functools
import inspect
import operator
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeVar

from demitasse.core.context import context
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.rows import RowGradient, whole
from demitasse.core.spec import UNKNOWN
from demitasse.core.tensor import Tensor
from demitasse.core.wording import a_type
from demitasse.ops.ragged import Ragged
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.stopwatch import stopwatch
from demitasse.paddle.unsupported import NotSupportedError, refusal

Long = Annotated[int, "int64"]
Function = TypeVar("Function", bound=Callable[..., Any])
Slots = Mapping[str, Sequence[Any]]

# Attributes that chose a kernel, or kept PaddlePaddle's books. Any other that a lowering does not know must be off.
_HARMLESS = frozenset(
    "Scale_in Scale_in_eltwise Scale_out Scale_weights Scale_x Scale_y exhaustive_search force_cpu inplace is_test "  # noqa: SIM905
    "mkldnn_data_type op_callstack op_device op_namescope op_role op_role_var scale_out scale_x scale_y use_cudnn "
    "use_mkldnn workspace_size_MB".split()
)


class Described(NamedTuple):
    """What is known of a variable while a program is built. A size of -1 is unknown, and a shape may be."""

    shape: Sequence[int] | None
    dtype: Any
    lod_level: int = 0
    type: VarType = VarType.LOD_TENSOR


class TensorArray(tuple[Any, ...]):
    """The value of a LOD_TENSOR_ARRAY. Writing to one makes another."""


class _Slot(NamedTuple):
    name: str
    convert: Callable[[Any, str], Any]
    many: bool
    required: bool


@dataclass(frozen=True)
class Lowering:
    name: str
    function: Callable[..., Any]
    outputs: tuple[str, ...]
    lod: str | None
    describe: Callable[..., Any] | None
    ignores: frozenset[str]
    random: bool
    interprets: bool = False  # it is `function(frame, op)`, which reads and writes for itself
    state: frozenset[str] = frozenset()

    @functools.cached_property
    def _parameters(self) -> list[tuple[inspect.Parameter, Any]]:
        hints = typing.get_type_hints(self.function, include_extras=True)
        found = [] if self.interprets else inspect.signature(self.function).parameters.values()
        return [(parameter, _without_none(hints[parameter.name])) for parameter in found]

    @functools.cached_property
    def slots(self) -> list[_Slot]:
        slots = []
        for parameter, hint in self._parameters:
            if parameter.kind is not parameter.KEYWORD_ONLY:
                many = typing.get_origin(hint) is list
                convert = _CONVERSIONS.get(typing.get_args(hint)[0] if many else hint, lambda value, slot: value)
                slots.append(_Slot(parameter.name, convert, many, parameter.default is parameter.empty))
        return slots

    @functools.cached_property
    def attributes(self) -> dict[str, Any]:
        """The annotation of each attribute."""
        return {p.name: hint for p, hint in self._parameters if p.kind is p.KEYWORD_ONLY}

    @functools.cached_property
    def _checks(self) -> dict[str, Callable[[Any], Any]]:
        return {name: _check_for(hint) for name, hint in self.attributes.items()}

    def checked(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """The attributes as plain values of their declared types. Those given as None are left out."""
        found = {}
        for name, value in attrs.items():
            if value is None:
                continue
            if name.endswith("_values") and hasattr(value, "dtype"):
                pass  # assign_value's array, which may be a whole table of embeddings
            elif check := self._checks.get(name):
                try:
                    value = check(value)
                except (TypeError, ValueError):
                    raise ArgumentError(f"got {name}={value!r}, but needs {_needed(self.attributes[name])}") from None
            elif not self.interprets and name not in _HARMLESS and name not in self.ignores and value:
                raise NotSupportedError(f"the attribute {name}={value!r} is not supported")
            found[name] = value
        return found

    def arguments(self, inputs: Slots, attrs: Mapping[str, Any], convert: bool = True) -> dict[str, Any]:
        arguments = {name: value for name, value in attrs.items() if name in self.attributes}
        for name, conversion, many, required in self.slots:
            if given := inputs.get(name):
                given = [conversion(value, name) for value in given] if convert else list(given)
                arguments[name] = given if many else given[0]
            elif required:
                raise ArgumentError(f"got nothing as its input {name}")
        return arguments

    def named(self, results: Any) -> dict[str, list[Any]]:
        """The values of each output slot, for what a lowering or its `describe` returned."""
        each = results if type(results) is tuple else (results,)
        return {
            slot: y if type(y) is list else [y] for slot, y in zip(self.outputs, each, strict=False) if y is not None
        }

    def __call__(self, inputs: Slots, attrs: Mapping[str, Any]) -> dict[str, list[Any]]:
        """The outputs. One may be a function that computes it, for `force`, since it is seldom wanted."""
        outputs = self.named(stopwatch.timed(self.name, self.function, **self.arguments(inputs, attrs)))
        source = inputs.get(self.lod_slot)
        if source and isinstance(source[0], Ragged):
            outputs |= {slot: [_under(source[0], y) for y in outputs[slot]] for slot in outputs.keys() - self.state}
        return outputs

    @property
    def lod_slot(self) -> str:
        return "" if self.lod is None or not self.slots else self.lod or self.slots[0].name


TABLE: dict[str, Lowering] = {}


def lowers(
    *names: str,
    outputs: str = "Out",
    lod: str | None = "",
    describe: Callable[..., Any] | None = None,
    ignores: str = "",
    random: bool = False,
    state: str = "",
) -> Callable[[Function], Function]:
    """Enter a function as the lowering of the operators of these names.

    It returns a value, or a tuple of them in the order of the slots in `outputs`; a `list` fills one slot with several
    variables. Last slots may be left out, if nothing reads them.

    Outputs with as many rows as the input slot `lod`, by default the first, get its LoD; None turns that off. While a
    program is built, the function runs on shapes alone, in which sizes may be UNKNOWN. One that cannot, since it needs
    a LoD or values, has a `describe`: that takes the same arguments, but with variables, and returns `Described`s.
    `ignores` names attributes that change no result, and `state` output slots that never get a LoD.
    """

    def enter(function: Function) -> Function:
        lowering = Lowering(
            names[0],
            function,
            tuple(outputs.split()),
            lod,
            describe,
            frozenset(ignores.split()),
            random,
            state=frozenset(state.split()),
        )
        TABLE.update(dict.fromkeys(names, lowering))
        return function

    return enter


def interprets(*names: str) -> Callable[[Function], Function]:
    """Enter `function(frame, op)` for an operator that runs blocks, or needs its variables' names."""

    def enter(function: Function) -> Function:
        TABLE.update(
            dict.fromkeys(names, Lowering(names[0], function, (), None, None, frozenset(), False, interprets=True))
        )
        return function

    return enter


def lowering_of(name: str) -> Lowering:
    if name not in TABLE:
        raise NotSupportedError(refusal(f"operator.{name}", TABLE).replace("operator.", "the operator "))
    return TABLE[name]


def force(value: Any) -> Any:
    return value() if callable(value) else value


def numbers(x: Tensor) -> list[Any]:
    """The values of a small tensor, such as a shape; each is UNKNOWN while a program is built."""
    if context.trace and not context.trace.runnable:
        if x.size is UNKNOWN:
            raise ShapeError(f"got numbers in a tensor of shape {x.shape}, but needs to know how many they are")
        return [UNKNOWN] * x.size
    return list(x.numpy().reshape(-1).tolist())


def _under(source: Ragged, y: Any) -> Any:
    if callable(y):
        return lambda: _under(source, y())
    return source.with_rows(y) if isinstance(y, Tensor) and y.shape[:1] == source.rows.shape[:1] else y


def dense(value: Any, slot: str = "input") -> Tensor:
    """The tensor of a value, without its LoD."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, Ragged):
        return value.rows
    if isinstance(value, RowGradient):
        return whole(value)
    raise DTypeError(f"got {a_type(value)} as its {slot}, but needs a tensor")


def _ragged(value: Any, slot: str) -> Ragged:
    if not isinstance(value, Ragged):
        raise DTypeError(f"got a tensor without a LoD as its {slot}, but needs sequences; see fluid.create_lod_tensor")
    return value


_CONVERSIONS: dict[Any, Callable[[Any, str], Any]] = {Tensor: dense, Ragged: _ragged}


def _without_none(hint: Any) -> Any:
    options = typing.get_args(hint) if typing.get_origin(hint) in (types.UnionType, typing.Union) else ()
    kept = [option for option in options if option is not types.NoneType]
    return kept[0] if len(kept) == 1 else hint


def _whole(value: Any) -> int:
    return int(value) if isinstance(value, float) and value.is_integer() else int(operator.index(value))


def _real(value: Any) -> float:
    if isinstance(value, str):
        raise TypeError
    return float(value)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _check_for(hint: Any) -> Callable[[Any], Any]:
    if typing.get_origin(hint) in (list, Sequence):
        item = _check_for(typing.get_args(hint)[0])
        return lambda values: [item(value) for value in values] if isinstance(values, Iterable) else [item(values)]
    checks: dict[Any, Callable[[Any], Any]] = {int: _whole, Long: _whole, float: _real, bool: bool, str: _text}
    return checks.get(hint, lambda value: value)


def _needed(hint: Any) -> str:
    if typing.get_origin(hint) in (list, Sequence):
        return f"a list in which each is {_needed(typing.get_args(hint)[0])}"
    return {float: "a number", str: "a text"}.get(hint, "a whole number")
