"""Matrix products, by cuBLAS."""

import ctypes
import math
from dataclasses import dataclass
from typing import NamedTuple

from demitasse.backends.builder import Builder
from demitasse.backends.cuda.libraries import Libraries
from demitasse.backends.cuda.tasks import launch_call, merged
from demitasse.backends.placement import Placed
from demitasse.core import layout
from demitasse.core.graph import Node
from demitasse.core.spec import Shape, float32
from demitasse.ops.products import Matmul
from demitasse.ops.shape import BroadcastTo

# From cublas_api.h and library_types.h. Operands stay float32, and the last two let cuBLAS round them as it reads.
COMPUTE_TYPES = {"fp32": 68, "tf32": 77, "bf16": 75}
REAL_32F, DEFAULT_ALGORITHM = 0, -1
_ONE, _ZERO = ctypes.c_float(1), ctypes.c_float(0)


class _Matrices(NamedTuple):
    """cuBLAS reads by columns, so it sees a row-major matrix as its transpose."""

    is_transposed: bool
    leading: int
    step: int  # from one of the batch to the next


def applies(node: Node) -> bool:
    values = *node.inputs, *node.outputs
    return isinstance(node.op, Matmul) and all(x.dtype == float32 and 0 < x.spec.size < 2**31 for x in values)


def _described(placed: Placed) -> _Matrices | None:
    *batch, rows, columns = placed.shape
    *steps, down, across = placed.strides
    outer = merged(batch, steps) or [(1, 0)]
    if len(outer) > 1:
        return None
    if (columns == 1 or across == 1) and (rows == 1 or down >= columns):
        return _Matrices(False, max(down, columns), outer[0][1])
    if (rows == 1 or down == 1) and (columns == 1 or across >= rows):
        return _Matrices(True, max(across, rows), outer[0][1])
    return None


def _operand(builder: Builder, placed: Placed, batch: Shape) -> tuple[Placed, _Matrices]:
    shape = *batch, *placed.shape[-2:]
    spread = placed.viewed(BroadcastTo(shape), shape)
    assert spread
    if _described(spread) is None:
        spread = builder.copied(spread, layout.dense(shape))
    matrices = _described(spread)
    assert matrices
    return spread, matrices


@dataclass(frozen=True)
class _Product:
    """Has cuBLAS make the transpose of a @ b by columns, which is a @ b by rows."""

    libraries: Libraries
    precision: str
    a: _Matrices
    b: _Matrices
    sizes: tuple[int, int, int, int]  # the batch, and the rows, depth and columns

    def __call__(self, addresses: list[int], stream: int, lane: int) -> None:
        (a, b, y), (batch, rows, depth, columns) = addresses, self.sizes
        self.libraries.cublas(
            "cublasGemmStridedBatchedEx",
            stream,
            *(self.b.is_transposed, self.a.is_transposed, columns, rows, depth, ctypes.byref(_ONE)),
            *(b, REAL_32F, self.b.leading, self.b.step),
            *(a, REAL_32F, self.a.leading, self.a.step),
            *(ctypes.byref(_ZERO), y, REAL_32F, columns, rows * columns),
            *(batch, COMPUTE_TYPES[self.precision], DEFAULT_ALGORITHM),
        )


def emit(libraries: Libraries, precision: str, builder: Builder, node: Node) -> None:
    (y,), depth = node.outputs, node.inputs[0].shape[-1]
    (a, for_a), (b, for_b) = (_operand(builder, builder.place(x), y.shape[:-2]) for x in node.inputs)
    product = _Product(libraries, precision, for_a, for_b, (math.prod(y.shape[:-2]), y.shape[-2], depth, y.shape[-1]))
    launch_call(builder, "cublas", product, [a, b], [builder.output(y)])
