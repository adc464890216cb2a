"""Which of a program's variables a file is for."""

from typing import Any

from demitasse.core.errors import DTypeError
from demitasse.paddle.fluid.compiler import CompiledProgram
from demitasse.paddle.fluid.graph.defaults import default_main_program
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import Parameter, Variable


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
        raise DTypeError(f"got a {type(given).__name__}, but needs a Program")
    return program or default_main_program()
