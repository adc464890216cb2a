"""A Program is blocks of operators. It can be cloned, for tests or in part."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid.graph.blocks import Block, copied
from demitasse.paddle.fluid.graph.members import Refusing
from demitasse.paddle.fluid.graph.operators import Operator, Role, as_list, name_of
from demitasse.paddle.fluid.graph.variables import Parameter, Variable

if TYPE_CHECKING:
    from demitasse.paddle.fluid.files.program_writing import ProgramDesc


class Program(Refusing):
    """What layers add to, and an Executor runs. Its parameters' values are in a scope, under their names."""

    def __init__(self) -> None:
        self.blocks = [Block(self, 0)]
        self.current_block_idx = 0  # programs set it, to add a layer outside the loop that they are building
        self._role, self._seed = Role.FORWARD, 0
        self._readers: list[Any] = []  # started loaders, each of which feeds its `names` unless a run is given them
        self._runs: dict[Any, Any] = {}  # what executors have prepared for the program as it stands
        self._stream: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """A deep copy prepares its own runs."""
        return vars(self) | {"_runs": {}, "_stream": None}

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
        """The number of blocks. Each body of a loop or a branch is one."""
        return len(self.blocks)

    def global_block(self) -> Block:
        """The outermost block, which has the parameters."""
        return self.blocks[0]

    def block(self, index: int) -> Block:
        """The block of this index."""
        return self.blocks[index]

    def current_block(self) -> Block:
        """The block that layers are adding to."""
        return self.blocks[self.current_block_idx]

    def list_vars(self) -> Iterator[Variable]:
        """The variables of all blocks."""
        for block in self.blocks:
            yield from list(block.vars.values())

    def all_parameters(self) -> list[Parameter]:
        """The parameters, in the order in which they were made."""
        return self.global_block().all_parameters()

    @contextmanager
    def _inner_block(self) -> Iterator[Block]:
        """Layers add to a new block, within the current one."""
        block = Block(self, len(self.blocks), self.current_block_idx)
        self.blocks.append(block)
        with self._adding_to(block):
            yield block

    @contextmanager
    def _adding_to(self, block: Block, role: Role | None = None) -> Iterator[None]:
        before = self.current_block_idx, self._role
        self.current_block_idx, self._role = block.idx, self._role if role is None else role
        try:
            yield
        finally:
            self.current_block_idx, self._role = before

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
        twins: dict[Operator, Operator] = {}
        for block, twin in zip(self.blocks, other.blocks, strict=True):
            twin.vars = {name: copied(variable, twin) for name, variable in block.vars.items()}
            for op in block.ops:
                if not for_test or op._runs_in_tests:
                    twin.ops.append(new := copy.copy(op))
                    new.block = twin
                    new.attrs = {k: other.blocks[v.idx] if isinstance(v, Block) else v for k, v in op.attrs.items()}
                    if for_test and "is_test" in new.attrs:
                        new.attrs["is_test"] = True
                    twins[op] = new
        for variable in other.list_vars():
            variable.op = variable.op and twins.get(variable.op)
        if for_test:
            other._forget(self._used() - other._used())
        return other

    def _pruned(self, targets: Iterable[str], fed: Iterable[str] = (), kept: Iterable[Operator] = ()) -> "Program":
        """A copy with only what the targets and the `kept` operators need, given the variables that are `fed`."""
        needed, fed, kept, other = set(targets), set(fed), set(kept), self.clone()
        wanted, ops, parameters = needed | fed, [], {parameter.name for parameter in self.all_parameters()}
        for op, twin in zip(self.global_block().ops[::-1], other.global_block().ops[::-1], strict=True):
            # Of the updates' operators, only those that prepare a kept one may stay, such as a clip's.
            is_barred = op._role is Role.OPTIMIZE and (not kept or op._writes() & parameters)
            if op in kept or (op._writes() & needed - fed and not is_barred):
                needed |= op._reads()
                ops.append(twin)
        other.global_block().ops = ops[::-1]
        other._forget({variable.name for variable in other.list_vars()} - other._used() - wanted)
        return other

    def _prune(self, targets: Any) -> "Program":
        """A copy with only what these variables need. Published programs call it."""
        return self._pruned(map(name_of, as_list(targets)))

    def _updates(self) -> list[Operator]:
        return [op for op in self.global_block().ops if any(inner._role is Role.OPTIMIZE for inner in op._with_inner())]

    def _used(self) -> set[str]:
        return {name for op in self.global_block().ops for name in op._reads() | op._writes()}

    def _forget(self, names: set[str]) -> None:
        for block in self.blocks:
            block.vars = {name: variable for name, variable in block.vars.items() if name not in names}

    def to_string(self, throw_on_error: bool = False, with_details: bool = False) -> str:
        """The variables and operators as text, as `print` shows them."""
        return "\n".join(map(repr, self.blocks))

    def __repr__(self) -> str:
        return self.to_string()
