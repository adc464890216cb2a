"""Programs and their variables, under the name of the module that held them."""

from demitasse.paddle.fluid import core, unique_name
from demitasse.paddle.fluid.graph.blocks import Block
from demitasse.paddle.fluid.graph.defaults import (
    default_main_program,
    default_startup_program,
    in_dygraph_mode,
    name_scope,
    program_guard,
)
from demitasse.paddle.fluid.graph.dtypes import var_type as convert_np_dtype_to_dtype_
from demitasse.paddle.fluid.graph.operators import Operator
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import Parameter, Variable
from demitasse.paddle.fluid.releases import require_version
from demitasse.paddle.fluid.running.places import cpu_places, cuda_places, is_compiled_with_cuda
from demitasse.paddle.unsupported import refusing

__all__ = [
    "Block",
    "Operator",
    "Parameter",
    "Program",
    "Variable",
    "convert_np_dtype_to_dtype_",
    "core",
    "cpu_places",
    "cuda_places",
    "default_main_program",
    "default_startup_program",
    "in_dygraph_mode",
    "is_compiled_with_cuda",
    "name_scope",
    "program_guard",
    "require_version",
    "unique_name",
]
__getattr__ = refusing(__name__, __all__)
