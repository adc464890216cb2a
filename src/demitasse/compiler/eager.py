"""An op that runs at once gets its fast kernel if that is worth starting.

The choice follows from the op and the shapes alone, never from what is cached, so a resumed run gives the same bits.
"""

import time
from collections.abc import Hashable, Sequence

import numpy as np

from demitasse.backends.base import DeviceBackend
from demitasse.backends.selection import active_backend
from demitasse.compiler import eager_on_device
from demitasse.compiler.lone import Lone
from demitasse.compiler.running import note_reference
from demitasse.compiler.subgraph import Subgraph
from demitasse.core import device
from demitasse.core.context import context
from demitasse.core.op import Op, run_reference
from demitasse.core.spec import Array, Spec, is_known
from demitasse.ops.checks import Check
from demitasse.ops.convolution import Conv, ConvInputGradient, ConvWeightGradient
from demitasse.ops.crf import CrfLoss, CrfLossGradient, Viterbi
from demitasse.ops.elementwise import TABLE
from demitasse.ops.gru import Gru, GruGradient
from demitasse.ops.index import ScatterAdd, Take
from demitasse.ops.lstm import Lstm, LstmGradient
from demitasse.ops.pool import MaxPool, MaxUnpool, SumPool, SumUnpool
from demitasse.ops.products import Matmul
from demitasse.ops.sequence import SequenceArgmax

# The most elements of an input that NumPy handles in less time than a kernel takes to start.
_SMALL = 1 << 15
_LIMITS: dict[type[Op], float] = {ScatterAdd: 1 << 10, Take: float("inf")}
# These references loop in Python, or wake the threads of NumPy's BLAS.
_LIMITS |= dict.fromkeys([Conv, ConvInputGradient, ConvWeightGradient, Matmul], 0)
_LIMITS |= dict.fromkeys([MaxPool, MaxUnpool, SumPool, SumUnpool], 0)
_LIMITS |= dict.fromkeys([Lstm, LstmGradient, Gru, GruGradient, SequenceArgmax, CrfLoss, CrfLossGradient, Viterbi], 0)
# NumPy chooses between elements with a branch, which the CPU cannot foresee.
_SELECTIONS, _BRANCHING = (TABLE["gate"], TABLE["where"]), 1 << 12

_MOST_KEPT = 1024
_ready: dict[Hashable, Lone] = {}


def run(op: Op, arrays: Sequence[Array], specs: Sequence[Spec]) -> list[Array]:
    if isinstance(op, Subgraph):
        return op.plan_for(arrays)._run(arrays)
    if device.is_wanted:
        if isinstance(backend := active_backend(), DeviceBackend):
            return eager_on_device.run(op, arrays, specs, backend)
        arrays = list(map(np.asarray, arrays))
    if op.is_view:  # it computes nothing, so nothing can go wrong
        return [np.asarray(op.reference(np, *arrays))]
    limit = _BRANCHING if op.elementwise and op in _SELECTIONS else _LIMITS.get(type(op), _SMALL)
    has_kernels = isinstance(op, Check) or not op.has_effect
    if has_kernels and any(array.size > limit for array in arrays):
        backend = active_backend()
        key = op, backend, *[(array.shape, array.strides, array.dtype) for array in arrays]
        if (lone := _ready.get(key)) is None and all(is_known(spec.shape) for spec in specs):
            if len(_ready) >= _MOST_KEPT:  # those in use are soon made again
                _ready.clear()
            lone = _ready[key] = Lone(op, arrays, specs, backend)
        if lone and lone.is_fast and (results := lone(arrays)) is not None:
            return results
    return run_reference(op, arrays, specs) if context.timings is None else _timed_reference(op, arrays, specs)


def _timed_reference(op: Op, arrays: Sequence[Array], specs: Sequence[Spec]) -> list[Array]:
    start = time.perf_counter()
    results = run_reference(op, arrays, specs)
    note_reference(op, arrays, results, start)
    return results
