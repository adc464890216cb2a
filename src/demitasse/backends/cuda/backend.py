"""The CUDA back end: cuDNN and cuBLAS for the heavy work, generated kernels around it, and CuPy for the rest."""

import functools
from collections.abc import Sequence

from demitasse.backends.base import Backend, DeviceBackend, DeviceSegment, Kernel, Team
from demitasse.backends.builder import Builder
from demitasse.backends.cuda import checks, moves, pooling, products, reductions, regions  # noqa: F401 (they fill the table)
from demitasse.backends.cuda.card import Card
from demitasse.backends.cuda.collectives import SumOverRanks, ring_of
from demitasse.backends.cuda.convolution import Rewriter
from demitasse.backends.cuda.engines import engine_for
from demitasse.backends.cuda.ordering import ordered
from demitasse.backends.cuda.segments import CudaSegment
from demitasse.backends.cuda.table import TABLE
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Launch, Step
from demitasse.backends.table import has_elements
from demitasse.core.errors import ArgumentError
from demitasse.core.graph import Node, Value
from demitasse.core.op import Op
from demitasse.ops import elementwise
from demitasse.ops.checks import Check
from demitasse.ops.convolution import Conv, ConvInputGradient, ConvWeightGradient
from demitasse.ops.crf import CrfLoss, CrfLossGradient, Viterbi
from demitasse.ops.gru import Gru, GruGradient
from demitasse.ops.index import ScatterAdd
from demitasse.ops.lstm import Lstm, LstmGradient
from demitasse.ops.pool import MaxPool, MaxUnpool, SumPool, SumUnpool
from demitasse.ops.products import Matmul
from demitasse.ops.random import Dropout, Uniform
from demitasse.ops.reduce import Cumsum
from demitasse.ops.region_pool import RegionMaxPool, RegionMaxPositions
from demitasse.ops.sequence import SequenceArgmax
from demitasse.ops.suppression import Suppress

# Their references loop in Python over the data, and would wait for the card at every turn.
_ON_HOST = (
    *(Lstm, LstmGradient, Gru, GruGradient, SequenceArgmax, CrfLoss, CrfLossGradient, Viterbi),
    *(RegionMaxPool, RegionMaxPositions, Suppress),
)
_IN_ANY_ORDER = ScatterAdd | Cumsum  # CuPy may add in the order in which its threads arrive
# Their references take many launches, or would not heed the precision.
_ALWAYS_PLANNED = (
    *(Conv, ConvInputGradient, ConvWeightGradient, Matmul),
    *(MaxPool, MaxUnpool, SumPool, SumUnpool, Dropout, Uniform),
)
# Of floats, CuPy takes floor(a / b), by which 1 // 0.1 is 10. NumPy's is 9.
_UNLIKE_IN_CUPY = elementwise.TABLE["floor_divide"], elementwise.TABLE["remainder"]
_FIRST_WITH_TF32 = 8, 0  # compute capability. It brought bfloat16 too.
_SMALL = 1 << 15  # elements, up to which an eager op is not worth a plan and a kernel of its own


class CudaBackend(DeviceBackend):
    name = "cuda"
    alignment = 256
    device: Card

    def __init__(self, card: Card, host: Backend, precision: str, deterministic: bool, tunes: bool = True) -> None:
        if card.capability < _FIRST_WITH_TF32:
            if precision == "bf16":
                problem = "the precision bf16 needs the compute capability {}.{}, but the {} has {}.{}; use fp32"
                raise ArgumentError(problem.format(*_FIRST_WITH_TF32, card.name, *card.capability))
            precision = "fp32"
        self.device, self.host = card, host
        self._precision, self._deterministic = precision, deterministic
        self._engine_for = functools.partial(engine_for, card, tuned=tunes)
        self._product = Kernel(lambda builder, node, step: products.emit(card.libraries, precision, builder, node))
        self._eager = CudaBackend(card, host, precision, deterministic, tunes=False) if tunes else self

    def for_eager_ops(self) -> DeviceBackend:
        return self._eager

    def prepare(self, nodes: list[Node], steady: set[Value]) -> list[Node]:
        return Rewriter(self._engine_for, self._precision, self._deterministic).rewritten(nodes)

    def kernel_for(self, node: Node) -> Kernel | None:
        return self._product if products.applies(node) else TABLE.find(node)

    def can_fuse(self, node: Node) -> bool:
        return has_elements(node) and regions.can_fuse(node)

    def emit_region(self, builder: Builder, step: Step) -> None:
        assert step.sink
        regions.emit(builder, step.sink)

    def emit_copy(self, builder: Builder, source: Placed, target: Placed) -> None:
        moves.emit_copy(builder, source, target)

    def gather(self, launches: list[Launch]) -> list[Launch]:
        return list(ordered(launches))

    def segment(self, launches: Sequence[Launch]) -> DeviceSegment:
        return CudaSegment(self.device, launches)

    def sum_over(self, team: Team, buckets: tuple[int, ...]) -> Op:
        return SumOverRanks(ring_of(self.device, team), buckets)

    def stays_on_host(self, op: Op) -> bool:
        if self._deterministic and isinstance(op, _IN_ANY_ORDER):
            return True
        return op.has_effect or op.is_composite or isinstance(op, _ON_HOST)

    def is_worth_a_plan(self, op: Op, elements: int) -> bool:
        if isinstance(op, (*_ALWAYS_PLANNED, SumOverRanks)) or op in _UNLIKE_IN_CUPY:
            return True
        return elements > _SMALL and (isinstance(op, Check) or not self.stays_on_host(op))
