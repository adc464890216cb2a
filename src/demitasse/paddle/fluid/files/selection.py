"""Which of a program's variables a file is for."""

import re
from collections.abc import Iterable
from typing import Any

from demitasse.core.errors import DTypeError
from demitasse.core.wording import a_type
from demitasse.paddle.fluid.compiler import CompiledProgram
from demitasse.paddle.fluid.executor import Executor, ParallelExecutor
from demitasse.paddle.fluid.graph.defaults import default_main_program
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import Parameter, Variable

_SLOTS = "velocity|moment[12]?|beta[12]_pow_acc|inf_norm|_avg_squared_(grad|update)|momentum|mean_(square|grad)"
_SLOT_SUFFIX = re.compile(rf"_({_SLOTS}|squared|linear)_\d+\Z")
_COUNTER = re.compile(r"learning_rate(_\d+)?|@LR_DECAY_COUNTER@|@STEP_COUNTER@|global_step|LR_Scheduler")


def is_parameter(var: Variable) -> bool:
    """Whether it is a parameter. Batch norm's statistics are, and an optimizer's state is not."""
    return isinstance(var, Parameter)


def is_persistable(var: Variable) -> bool:
    """Whether it has a value that lasts from one run to the next."""
    return var.persistable and var.type not in (VarType.FEED_MINIBATCH, VarType.FETCH_LIST, VarType.READER)


def get_program_parameter(program: Program) -> list[Variable]:
    """The program's parameters."""
    return list(filter(is_parameter, program_of(program).list_vars()))


def get_program_persistable_vars(program: Program) -> list[Variable]:
    """The program's parameters, and its other state."""
    return list(filter(is_persistable, program_of(program).list_vars()))


def program_of(given: Any) -> Program:
    """The default one for None."""
    program = given._program if isinstance(given, CompiledProgram) else given
    if not isinstance(program, Program | None):
        raise DTypeError(f"got {a_type(given)}, but needs a Program")
    return program or default_main_program()


def owner_of(name: str) -> str:
    """The parameter's name in that of an optimizer's slot, such as fc_0.w_0_velocity_0; any other name as it is."""
    return _SLOT_SUFFIX.sub("", name)


def is_training_state(name: str) -> bool:
    """Whether it is a name that optimizers and schedules give. A file has nothing else to tell by."""
    return owner_of(name) != name or bool(_COUNTER.fullmatch(name))


def items_of(given: Any) -> list[Any]:
    """One variable or name, or any iterable of them. Scripts pass `filter(...)`, which can be read only once."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, Variable | str) else [given]


def by_name(variables: Any, argument: str) -> dict[str, Variable]:
    found = items_of(variables)
    for variable in found:
        if not isinstance(variable, Variable):
            raise DTypeError(f"got {variable!r} in {argument}, but needs variables of a program")
    return {variable.name: variable for variable in found if variable.type is not VarType.RAW}


def require_executor(given: Any) -> None:
    """Files need no executor, but something else in its place means that the arguments are out of order."""
    if not isinstance(given, Executor | ParallelExecutor | None):
        raise DTypeError(f"got {a_type(given)} as the executor; are the arguments in the right order?")
