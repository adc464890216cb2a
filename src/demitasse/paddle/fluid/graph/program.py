"""A Program is blocks of operators under Fluid's own names, since model files and `clone` need that."""

import copy
import enum
import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from demitasse.core.context import changed, located
from demitasse.core.errors import ArgumentError, DemitasseError, DTypeError
from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid import unique_name
from demitasse.paddle.fluid.graph.describing import describe
from demitasse.paddle.fluid.graph.lowering import Described, lowering_of
from demitasse.paddle.fluid.graph.variables import Parameter, Variable

if TYPE_CHECKING:
    from demitasse.paddle.fluid.files.program_writing import ProgramDesc

_PACKAGE = str(Path(__file__).parents[3])


class Role(enum.IntEnum):
    """What an operator is for, under the numbers of the attribute `op_role`."""

    FORWARD, BACKWARD, OPTIMIZE, SCHEDULE = 0, 1, 2, 16


def user_line() -> tuple[str, int]:
    """The file and line of the call that led here from outside the package."""
    frame = inspect.currentframe()
    while frame and frame.f_back and _is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)


def _is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE) or file.endswith("contextlib.py")


def as_list(items: Any) -> list[Any]:
    return [] if items is None else list(items) if isinstance(items, list | tuple | set) else [items]


def name_of(variable: Any) -> str:
    if not isinstance(variable, Variable | str):
        raise DTypeError(f"got {variable!r}, but needs a variable of a program, or its name")
    return variable if isinstance(variable, str) else variable.name


class Operator:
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
        """A net may use a schedule's value, but testing it must not count as a step."""
        return self._role is Role.FORWARD or (self._role is Role.SCHEDULE and self.type != "increment")

    def input(self, name: str) -> list[str]:
        return list(self._inputs.get(name, ()))

    def output(self, name: str) -> list[str]:
        return list(self._outputs.get(name, ()))

    @property
    def input_names(self) -> list[str]:
        return list(self._inputs)

    @property
    def output_names(self) -> list[str]:
        return list(self._outputs)

    @property
    def input_arg_names(self) -> list[str]:
        return [name for names in self._inputs.values() for name in names]

    @property
    def output_arg_names(self) -> list[str]:
        return [name for names in self._outputs.values() for name in names]

    @property
    def attr_names(self) -> list[str]:
        return list(self.attrs)

    @property
    def idx(self) -> int:
        return self.block.ops.index(self)

    def has_attr(self, name: str) -> bool:
        return name in self.attrs

    def attr(self, name: str) -> Any:
        if name not in self.attrs:
            raise ArgumentError(f"the operator {self.type} has no attribute {name!r}, only {self.attr_names}")
        return self.attrs[name]

    def all_attrs(self) -> dict[str, Any]:
        return dict(self.attrs)

    def _set_attr(self, name: str, value: Any) -> None:
        self.attrs |= lowering_of(self.type).checked({name: value})
        self.block.program._changed()

    def _with_inner(self) -> Iterator["Operator"]:
        """Itself, and the operators of the blocks that it runs."""
        yield self
        for value in self.attrs.values():
            for op in value.ops if isinstance(value, Block) else ():
                yield from op._with_inner()

    def _reads(self) -> set[str]:
        return {name for op in self._with_inner() for name in op.input_arg_names}

    def _writes(self) -> set[str]:
        return {name for op in self._with_inner() for name in op.output_arg_names}

    def to_string(self, throw_on_error: bool = False) -> str:
        shown = {
            name: f"block {value.idx}" if isinstance(value, Block) else value for name, value in self.attrs.items()
        }
        given = [f"{name}={value}" for name, value in (*self._inputs.items(), *shown.items())]
        return f"{', '.join(self.output_arg_names)} = {self.type}({', '.join(given)})"

    def __repr__(self) -> str:
        return self.to_string()


def label(type: str, origin: tuple[str, int]) -> str:
    return f"{type} ({origin[0]}:{origin[1]})"


class Block:
    """Variables, and the operators that run in order on them. An inner block also sees its parent's variables."""

    def __init__(self, program: "Program", idx: int, parent_idx: int = -1) -> None:
        self.program, self.idx, self.parent_idx = program, idx, parent_idx
        self.vars: dict[str, Variable] = {}
        self.ops: list[Operator] = []

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def var(self, name: str) -> Variable:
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
        return [variable for variable in self.vars.values() if isinstance(variable, Parameter)]

    def create_var(self, name: str | None = None, **description: Any) -> Variable:
        """A name that is declared again is the same variable."""
        return self._declare(Variable(self, name or unique_name.generate("_generated_var"), **description))

    def create_parameter(self, name: str, **description: Any) -> Variable:
        outermost = self.program.global_block()
        return outermost._declare(Parameter(outermost, name, **description))

    def _clone_variable(self, var: Variable, force_persistable: bool = True) -> Variable:
        """Declare another program's variable here. If it is persistable, the two share a value in the scope."""
        clone = self._declare(_copied(var, self))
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
            raise DTypeError(f"got a {type(given).__name__}, but needs a variable; layers.assign makes one of an array")
        found = self._find_var_recursive(name_of(given))
        if found is None and isinstance(given, Variable) and given.persistable:  # the scope shares it by name
            return self.program.global_block()._declare(_copied(given, self.program.global_block()))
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
        return "\n  ".join([f"block {self.idx}", *map(repr, self.vars.values()), *map(repr, self.ops)])

    def __repr__(self) -> str:
        return self.to_string()


@contextmanager
def blamed(where: str) -> Iterator[None]:
    """Every error of the block starts with this operator's label, once."""
    try:
        with changed(layer=where):
            yield
    except DemitasseError as error:
        if str(error).startswith("layer "):
            raise
        raise located(error, "", where) from None


def _copied(variable: Variable, block: Block) -> Variable:
    other = copy.copy(variable)
    other.block = block
    return other


class Program:
    """What layers add to, and an Executor runs. Its parameters' values are in a scope, under their names."""

    def __init__(self) -> None:
        self.blocks = [Block(self, 0)]
        self._current, self._role, self._seed = 0, Role.FORWARD, 0
        self._readers: list[Any] = []  # started loaders, each of which feeds its `names` unless a run is given them
        self._runs: dict[Any, Any] = {}  # what executors have prepared for the program as it stands
        self._stream: Any = None

    def _changed(self) -> None:
        self._runs.clear()

    @property
    def random_seed(self) -> int:
        """It fixes the program's random numbers, unless it is 0."""
        return self._seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        self._seed, self._stream = whole_number(seed, "random_seed"), None
        self._changed()

    @property
    def num_blocks(self) -> int:
        return len(self.blocks)

    def global_block(self) -> Block:
        return self.blocks[0]

    def block(self, index: int) -> Block:
        return self.blocks[index]

    def current_block(self) -> Block:
        return self.blocks[self._current]

    def list_vars(self) -> Iterator[Variable]:
        for block in self.blocks:
            yield from list(block.vars.values())

    def all_parameters(self) -> list[Parameter]:
        return self.global_block().all_parameters()

    @contextmanager
    def _inner_block(self) -> Iterator[Block]:
        """Layers add to a new block, within the current one."""
        block = Block(self, len(self.blocks), self._current)
        self.blocks.append(block)
        with self._adding_to(block):
            yield block

    @contextmanager
    def _adding_to(self, block: Block, role: Role | None = None) -> Iterator[None]:
        before = self._current, self._role
        self._current, self._role = block.idx, self._role if role is None else role
        try:
            yield
        finally:
            self._current, self._role = before

    @property
    def desc(self) -> "ProgramDesc":
        """The program as a model file has it."""
        from demitasse.paddle.fluid.files.program_writing import ProgramDesc

        return ProgramDesc(self)

    @staticmethod
    def parse_from_string(binary_str: bytes) -> "Program":
        """The program in the content of a `__model__` or a `.pdmodel`. Its parameters are plain persistables."""
        from demitasse.paddle.fluid.files.program_reading import parse_program

        return parse_program(binary_str, "the given content")

    def _lr_schedule_guard(self, is_with_opt: bool = False) -> AbstractContextManager[None]:
        """Layers add the operators of a learning-rate schedule, whose count a clone for tests does not advance."""
        return self._adding_to(self.current_block(), Role.SCHEDULE)

    def _optimized_guard(self, param_and_grads: Any) -> AbstractContextManager[None]:
        """Layers add the operators of an update, which a clone for tests leaves out."""
        return self._adding_to(self.current_block(), Role.OPTIMIZE)

    def clone(self, for_test: bool = False) -> "Program":
        """A copy that shares the values of the parameters. One for tests has no gradients, updates or dropout."""
        other = Program()
        other._seed, other._readers = self._seed, list(self._readers)
        other.blocks = [Block(other, block.idx, block.parent_idx) for block in self.blocks]
        for block, twin in zip(self.blocks, other.blocks, strict=True):
            twin.vars = {name: _copied(variable, twin) for name, variable in block.vars.items()}
            for op in block.ops:
                if not for_test or op._runs_in_tests:
                    twin.ops.append(new := copy.copy(op))
                    new.block = twin
                    new.attrs = {k: other.blocks[v.idx] if isinstance(v, Block) else v for k, v in op.attrs.items()}
                    if for_test and "is_test" in new.attrs:
                        new.attrs["is_test"] = True
        if for_test:
            other._forget(self._used() - other._used())
        return other

    def _pruned(self, targets: Iterable[str], fed: Iterable[str] = (), kept: Iterable[Operator] = ()) -> "Program":
        """A copy with only what the targets and the `kept` operators need, given the variables that are `fed`."""
        needed, fed, kept, other = set(targets), set(fed), set(kept), self.clone()
        wanted, ops = needed | fed, []
        for op, twin in zip(self.global_block().ops[::-1], other.global_block().ops[::-1], strict=True):
            if op in kept or (op._writes() & needed - fed and (op._role is not Role.OPTIMIZE or kept)):
                needed |= op._reads()
                ops.append(twin)
        other.global_block().ops = ops[::-1]
        other._forget({variable.name for variable in other.list_vars()} - other._used() - wanted)
        return other

    def _used(self) -> set[str]:
        return {name for op in self.global_block().ops for name in op._reads() | op._writes()}

    def _forget(self, names: set[str]) -> None:
        for block in self.blocks:
            block.vars = {name: variable for name, variable in block.vars.items() if name not in names}

    def to_string(self, throw_on_error: bool = False, with_details: bool = False) -> str:
        return "\n".join(map(repr, self.blocks))

    def __repr__(self) -> str:
        return self.to_string()
