"""An op that runs at once gets its fast kernel through a plan of one node."""

import functools
from collections.abc import Sequence

from demitasse.backends.base import Backend
from demitasse.backends.selection import active_backend
from demitasse.compiler.plan import Plan
from demitasse.compiler.subgraph import Subgraph
from demitasse.core import layout
from demitasse.core.graph import Graph, Node, Value
from demitasse.core.layout import Strides
from demitasse.core.op import Op, run_reference
from demitasse.core.spec import Array, Spec, is_known
from demitasse.ops.convolution import Conv, ConvInputGradient, ConvWeightGradient
from demitasse.ops.pool import MaxPool, MaxUnpool, SumPool, SumUnpool
from demitasse.ops.products import Matmul

# These always take the fast kernel: their references loop in Python, or wake the threads of NumPy's BLAS.
_HEAVY = (Conv, ConvInputGradient, ConvWeightGradient, Matmul, MaxPool, MaxUnpool, SumPool, SumUnpool)
_SMALL = 1 << 15  # elements that NumPy handles in less time than a plan takes to start


def run(op: Op, arrays: Sequence[Array], specs: Sequence[Spec]) -> list[Array]:
    if isinstance(op, Subgraph):
        return op.plan_for(arrays)._run(arrays)
    worth_it = isinstance(op, _HEAVY) or any(array.size > _SMALL for array in arrays)
    if worth_it and not (op.is_view or op.has_effect) and all(is_known(spec.shape) for spec in specs):
        inputs = tuple((Spec(array.shape, array.dtype), layout.strides_of(array)) for array in arrays)
        if plan := _plan(op, inputs, tuple(specs), active_backend()):
            return plan._run(arrays)
    return run_reference(op, arrays, specs)


@functools.lru_cache(maxsize=1024)
def _plan(op: Op, inputs: tuple[tuple[Spec, Strides], ...], specs: tuple[Spec, ...], backend: Backend) -> Plan | None:
    node = Node(op, tuple(Value(spec) for spec, _ in inputs), tuple(map(Value, specs)))
    plan = Plan(Graph(list(node.inputs), [node], list(node.outputs)), backend, [strides for _, strides in inputs])
    return None if any(kernel.name == "reference" for kernel in plan.kernels) else plan
