"""A block declares variables, and checks each operator that is added to it."""

import copy
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.warning import user_line
from demitasse.core.wording import a_type
from demitasse.paddle.fluid import unique_name
from demitasse.paddle.fluid.graph.blame import blamed, label
from demitasse.paddle.fluid.graph.describing import describe
from demitasse.paddle.fluid.graph.lowering import Described, lowering_of
from demitasse.paddle.fluid.graph.members import Refusing
from demitasse.paddle.fluid.graph.operators import Operator, as_list, name_of
from demitasse.paddle.fluid.graph.variables import Parameter, Variable

if TYPE_CHECKING:
    from demitasse.paddle.fluid.graph.program import Program


class Block(Refusing):
    """Variables, and the operators that run in order on them. An inner block also sees its parent's variables."""

    def __init__(self, program: "Program", idx: int, parent_idx: int = -1) -> None:
        self.program, self.idx, self.parent_idx = program, idx, parent_idx
        self.vars: dict[str, Variable] = {}
        self.ops: list[Operator] = []

    def has_var(self, name: str) -> bool:
        """Whether this block itself declares the name."""
        return name in self.vars

    def var(self, name: str) -> Variable:
        """This block's own variable of this name."""
        if name not in self.vars:
            raise ArgumentError(f"there is no variable {name!r} in this block")
        return self.vars[name]

    def _find_var_recursive(self, name: str) -> Variable | None:
        if name in self.vars or self.parent_idx < 0:
            return self.vars.get(name)
        return self.program.blocks[self.parent_idx]._find_var_recursive(name)

    def _var_recursive(self, name: str) -> Variable:
        found = self._find_var_recursive(name)
        return self.var(name) if found is None else found

    def all_parameters(self) -> list[Parameter]:
        """Its parameters, in a list."""
        return [variable for variable in self.vars.values() if isinstance(variable, Parameter)]

    def iter_parameters(self) -> Iterator[Parameter]:
        """Its parameters, one by one."""
        return iter(self.all_parameters())

    def create_var(self, name: str | None = None, initializer: Any = None, **description: Any) -> Variable:
        """A name that is declared again is the same variable. An `initializer` fills it in this block."""
        variable = self._declare(Variable(self, name or unique_name.generate("_generated_var"), **description))
        if initializer is not None:
            initializer(variable, self)
        return variable

    def create_parameter(self, name: str, initializer: Any = None, **description: Any) -> Variable:
        """A parameter that is declared again takes the later settings, but keeps its first initializer."""
        outermost = self.program.global_block()
        is_new, new = not outermost.has_var(name), Parameter(outermost, name, **description)
        parameter = outermost._declare(new)
        if not isinstance(parameter, Parameter):
            parameter = outermost.vars[name] = new
        vars(parameter).update(vars(new), op=parameter.op)
        if is_new and initializer is not None:
            initializer(parameter, outermost)
        return parameter

    def _clone_variable(self, var: Variable, force_persistable: bool = True) -> Variable:
        """Declare another program's variable here. If it is persistable, the two share a value in the scope."""
        clone = self._declare(copied(var, self))
        clone.persistable |= force_persistable
        return clone

    def _declare(self, new: Variable) -> Variable:
        old = self.vars.setdefault(new.name, new)
        if old._known and new._known and (old.shape, old.dtype) != (new.shape, new.dtype):
            raise ArgumentError(f"got the {new}, but the program already has the {old}")
        self.program._changed()
        return old

    def append_op(
        self,
        type: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
        stop_gradient: bool = False,
    ) -> Operator:
        """Add an operator, and give its outputs their shapes."""
        attrs, described = self._described(type, inputs or {}, attrs or {})
        return self._add(type, inputs or {}, outputs or {}, attrs, described, stop_gradient)

    def _prepend_op(self, *args: Any, **kwargs: Any) -> Operator:
        op = self.append_op(*args, **kwargs)
        self.ops.insert(0, self.ops.pop())
        return op

    def _remove_op(self, index: int) -> None:
        del self.ops[index]
        self.program._changed()

    def _described(
        self, type: str, inputs: Mapping[str, Any], attrs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, list[Described]]]:
        """The checked attributes, and what is known of the outputs."""
        lowering = lowering_of(type)
        with blamed(label(type, user_line())):
            attrs = lowering.checked(attrs)
            variables = {slot: list(map(self._variable, as_list(given))) for slot, given in inputs.items()}
            return attrs, {} if lowering.interprets else describe(lowering, variables, attrs)

    def _variable(self, given: Any) -> Variable:
        if not isinstance(given, Variable | str):
            raise DTypeError(f"got {a_type(given)}, but needs a variable; layers.assign makes one of an array")
        found = self._find_var_recursive(name_of(given))
        if found is None and isinstance(given, Variable) and given.persistable:  # the scope shares it by name
            return self.program.global_block()._declare(copied(given, self.program.global_block()))
        if found is None:
            raise ArgumentError(f"got {name_of(given)}, which is a variable of another program or of an inner block")
        return found

    def _add(
        self,
        type: str,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        attrs: Mapping[str, Any],
        described: Mapping[str, list[Described]],
        stop_gradient: bool = False,
    ) -> Operator:
        op = Operator(self, type, inputs, outputs, attrs, user_line())
        for slot, given in outputs.items():
            for place, variable in enumerate(map(self._variable, as_list(given))):
                variable.op = op
                variable.stop_gradient |= stop_gradient
                if place < len(described.get(slot, ())) and not (variable.persistable and variable._known):
                    variable._describe(described[slot][place])
        self.ops.append(op)
        self.program._changed()
        return op

    def to_string(self, throw_on_error: bool = False, with_details: bool = False) -> str:
        """Its variables and operators as text."""
        return "\n  ".join([f"block {self.idx}", *map(repr, self.vars.values()), *map(repr, self.ops)])

    def __repr__(self) -> str:
        return self.to_string()


def copied(variable: Variable, block: Block) -> Variable:
    other = copy.copy(variable)
    other.block = block
    return other
