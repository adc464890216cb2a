"""An op that runs at once on a device: by a plan of its own, or by its reference on the device's arrays."""

import time
from collections.abc import Hashable, Sequence

import numpy as np

from demitasse.backends.base import DeviceBackend
from demitasse.backends.placement import Placed
from demitasse.compiler.on_device import on_host
from demitasse.compiler.plan import Plan
from demitasse.compiler.running import note_reference
from demitasse.core import layout
from demitasse.core.context import context
from demitasse.core.device import Block, DeviceArray
from demitasse.core.graph import Graph, Node, Value
from demitasse.core.op import Identity, Op, run_reference
from demitasse.core.spec import Array, Spec, is_known

_MOST_KEPT = 1024
_ready: dict[Hashable, Plan] = {}


def run(op: Op, arrays: Sequence[Array], specs: Sequence[Spec], backend: DeviceBackend) -> list[Array]:
    if op.is_view and (viewed := _viewed(op, arrays[0], specs[0])) is not None:
        return [viewed]
    if any(0 in x.shape for x in (*arrays, *specs)):
        return on_host(op, arrays, specs, backend)
    largest = max((array.size for array in arrays), default=0)
    if backend.is_worth_a_plan(op, largest) and all(is_known(spec.shape) for spec in specs):
        return _plan(op, arrays, specs, backend)._run(arrays)
    if backend.stays_on_host(op):
        return on_host(op, arrays, specs, backend)
    start, device = time.perf_counter(), backend.device
    with device.computing():
        inputs = [DeviceArray.of(device, array).view() for array in arrays]
        results = [_kept(y, inputs, backend) for y in run_reference(op, inputs, specs, device.xp)]
    if context.timings is not None:
        device.wait()
        note_reference(op, arrays, results, start)
    return results


def _viewed(op: Op, x: Array, spec: Spec) -> Array | None:
    """A view of the host's array stays there. One of the device's shares its memory if it is as dense."""
    if isinstance(op, Identity):
        return x
    if not isinstance(x, DeviceArray):
        return np.asarray(op.reference(np, x))
    placed = Placed.new(x.shape, x.dtype, x.layout).viewed(op, spec.shape)
    return DeviceArray(x.device, x.block, spec, placed.strides) if placed and placed.fills_buffer else None


def _plan(op: Op, arrays: Sequence[Array], specs: Sequence[Spec], backend: DeviceBackend) -> Plan:
    layouts = list(map(layout.strides_of, arrays))
    key = op, backend, *layouts, *[(array.shape, array.dtype) for array in arrays]
    if (plan := _ready.get(key)) is None:
        if len(_ready) >= _MOST_KEPT:  # those in use are soon made again
            _ready.clear()
        inputs, outputs = [Value(Spec(x.shape, x.dtype)) for x in arrays], list(map(Value, specs))
        graph = Graph(inputs, [Node(op, tuple(inputs), tuple(outputs))], outputs)
        plan = _ready[key] = Plan(graph, backend.for_eager_ops(), layouts)
    return plan


def _kept(y: Array, inputs: Sequence[Array], backend: DeviceBackend) -> Array:
    """A reference's result, in memory of its own."""
    spec = Spec(y.shape, y.dtype)
    if 0 in y.shape:
        return np.empty(*spec)
    if y.base is not None or not y.flags.c_contiguous or any(y is x for x in inputs):
        y = y.copy()
    return DeviceArray(backend.device, Block(y.data), spec, layout.dense(y.shape))
