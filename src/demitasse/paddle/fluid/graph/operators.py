"""A program's operators, under Fluid's own names, since model files need those."""

import enum
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.paddle.fluid.graph.blame import label
from demitasse.paddle.fluid.graph.lowering import lowering_of
from demitasse.paddle.fluid.graph.members import Refusing
from demitasse.paddle.fluid.graph.variables import Variable

if TYPE_CHECKING:
    from demitasse.paddle.fluid.graph.blocks import Block


class Role(enum.IntEnum):
    """What an operator is for, under the numbers of the attribute `op_role`."""

    FORWARD, BACKWARD, OPTIMIZE, SCHEDULE = 0, 1, 2, 16


def as_list(items: Any) -> list[Any]:
    return [] if items is None else list(items) if isinstance(items, list | tuple | set) else [items]


def name_of(variable: Any) -> str:
    if not isinstance(variable, Variable | str):
        raise DTypeError(f"got {variable!r}, but needs a variable of a program, or its name")
    return variable if isinstance(variable, str) else variable.name


class Operator(Refusing):
    """It reads and writes variables by name, each in a slot. An attribute may be a Block."""

    def __init__(
        self,
        block: "Block",
        type: str,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        attrs: Mapping[str, Any],
        origin: tuple[str, int] | None = None,
    ) -> None:
        self.block, self.type, self.attrs = block, type, dict(attrs)
        self._inputs = {slot: list(map(name_of, as_list(given))) for slot, given in inputs.items()}
        self._outputs = {slot: list(map(name_of, as_list(given))) for slot, given in outputs.items()}
        self._role, self._origin = block.program._role, origin

    @property
    def _label(self) -> str:
        """How errors name it."""
        return (
            label(self.type, self._origin) if self._origin else f"{self.type} of {', '.join(self.output_arg_names[:1])}"
        )

    @property
    def _runs_in_tests(self) -> bool:
        """A net may use a schedule's value or `fluid.gradients`, but testing it must not count as a step."""
        if self.type == "backward":
            return not self.attrs["checked"]
        return self._role is Role.FORWARD or (self._role is Role.SCHEDULE and self.type != "increment")

    def input(self, name: str) -> list[str]:
        """The names of the variables in this input slot."""
        return list(self._inputs.get(name, ()))

    def output(self, name: str) -> list[str]:
        """The names of the variables in this output slot."""
        return list(self._outputs.get(name, ()))

    @property
    def input_names(self) -> list[str]:
        """The names of its input slots."""
        return list(self._inputs)

    @property
    def output_names(self) -> list[str]:
        """The names of its output slots."""
        return list(self._outputs)

    @property
    def input_arg_names(self) -> list[str]:
        """The names of all the variables that it reads."""
        return [name for names in self._inputs.values() for name in names]

    @property
    def output_arg_names(self) -> list[str]:
        """The names of all the variables that it writes."""
        return [name for names in self._outputs.values() for name in names]

    @property
    def attr_names(self) -> list[str]:
        """The names of its attributes."""
        return list(self.attrs)

    @property
    def idx(self) -> int:
        """Its place in its block."""
        return self.block.ops.index(self)

    def has_attr(self, name: str) -> bool:
        """Whether it has an attribute of this name."""
        return name in self.attrs

    def attr(self, name: str) -> Any:
        """The value of this attribute."""
        if name not in self.attrs:
            raise ArgumentError(f"the operator {self.type} has no attribute {name!r}, only {self.attr_names}")
        return self.attrs[name]

    def all_attrs(self) -> dict[str, Any]:
        """Its attributes, in a new dict."""
        return dict(self.attrs)

    def _set_attr(self, name: str, value: Any) -> None:
        self.attrs |= lowering_of(self.type).checked({name: value})
        self.block.program._changed()

    def _blocks(self) -> dict[str, "Block"]:
        return {name: value for name, value in self.attrs.items() if isinstance(value, type(self.block))}

    def _with_inner(self) -> Iterator["Operator"]:
        """Itself, and the operators of the blocks that it runs."""
        yield self
        for block in self._blocks().values():
            for op in block.ops:
                yield from op._with_inner()

    def _reads(self) -> set[str]:
        return {name for op in self._with_inner() for name in op.input_arg_names}

    def _writes(self) -> set[str]:
        return {name for op in self._with_inner() for name in op.output_arg_names}

    def to_string(self, throw_on_error: bool = False) -> str:
        """Its outputs, type, inputs and attributes on one line."""
        shown = self.attrs | {name: f"block {block.idx}" for name, block in self._blocks().items()}
        given = [f"{name}={value}" for name, value in (*self._inputs.items(), *shown.items())]
        return f"{', '.join(self.output_arg_names)} = {self.type}({', '.join(given)})"

    def __repr__(self) -> str:
        return self.to_string()
