"""The few of Fluid's contributed tools that programs commonly call."""

import itertools
import math
import sys

import demitasse.paddle.fluid.layers  # noqa: F401  # before the cells, which import a module of it
from demitasse.core.errors import DTypeError
from demitasse.core.wording import a_type
from demitasse.ops.rules import whole_number
from demitasse.paddle import processes
from demitasse.paddle.fluid.catalog.cells import BasicGRUUnit, BasicLSTMUnit
from demitasse.paddle.fluid.catalog.stacked_cells import basic_gru, basic_lstm
from demitasse.paddle.fluid.graph.dtypes import VarType, numpy_type
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.reader.protocol import Reader, Samples, one_pass, require_reader
from demitasse.paddle.unsupported import refusing

__all__ = ["BasicGRUUnit", "BasicLSTMUnit", "basic_gru", "basic_lstm", "distributed_batch_reader", "memory_usage"]
__getattr__ = refusing(__name__, __all__)

# The modules that held them in 1.8.
layers = rnn_impl = memory_usage_calc = reader = distributed_reader = sys.modules[__name__]


def distributed_batch_reader(batch_reader: Reader) -> Reader:
    """Deal out the batches to the trainers in turn. Last batches that are fewer than the trainers are left out."""
    require_reader(batch_reader, "distributed_batch_reader")
    ranks = processes.trainers()
    own, count = (ranks.rank, ranks.count) if ranks else (0, 1)

    def dealt() -> Samples:
        batches = one_pass(batch_reader, "distributed_batch_reader")
        while len(each := list(itertools.islice(batches, count))) == count:
            yield each[own]

    return dealt


def memory_usage(program: Program, batch_size: int) -> tuple[float, float, str]:
    """PaddlePaddle's estimate, (least, most, unit): 1.05 to 1.1 times all that operators write. A plan needs less."""
    if not isinstance(program, Program):
        raise DTypeError(f"memory_usage got {a_type(program)}, but needs a Program")
    block, batch_size = program.global_block(), whole_number(batch_size, "batch_size", 1)
    written = [block.var(name) for name in {name for op in block.ops for name in op.output_arg_names}]
    total: float = sum(
        math.prod(batch_size if size < 0 else size for size in x.shape) * numpy_type(x.dtype).itemsize
        for x in written
        if x.type is VarType.LOD_TENSOR and x._known
    )
    power = (total > 1024) + (total > 1024**2)
    return 1.05 * total / 1024**power, 1.1 * total / 1024**power, ("B", "KB", "MB")[power]
