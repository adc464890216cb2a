"""A plan is a graph made ready to run: segments of kernels, bound to one arena."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller

import numpy as np

from demitasse.backends.base import Backend, DeviceBackend
from demitasse.backends.placement import Placed
from demitasse.compiler.fold import fold, steady_values
from demitasse.compiler.kernel_info import KernelInfo, describe
from demitasse.compiler.on_device import DeviceExecutable
from demitasse.compiler.on_host import HostExecutable
from demitasse.compiler.simplify import simplify
from demitasse.core import device, layout
from demitasse.core.graph import Graph
from demitasse.core.layout import Strides
from demitasse.core.spec import Array
from demitasse.core.variable import Variable, watch_versions


def _executable(
    graph: Graph, backend: Backend, layouts: list[Strides], variables: list[Variable], derived: int = 0
) -> HostExecutable | DeviceExecutable:
    if isinstance(backend, DeviceBackend):
        return DeviceExecutable(graph, backend, layouts, variables)
    return HostExecutable(graph, backend, layouts, variables, derived)


def _shaper(y: Placed) -> Callable[[Array], Array]:
    if y.strides == layout.dense(y.shape):
        return methodcaller("reshape", y.shape)
    return partial(layout.shaped, shape=y.shape, dtype=y.dtype, strides=y.strides)


class Plan:
    """What `compile` made of one call. Its attributes tell what runs."""

    def __init__(
        self, graph: Graph, backend: Backend, layouts: list[Strides], variables: Sequence[Variable] = ()
    ) -> None:
        graph = simplify(graph)
        variable_of = dict(zip(graph.inputs[len(layouts) :], variables, strict=True))
        unchanging = [value for value in variable_of if value not in graph.updates]
        graph = graph.with_nodes(backend.prepare(graph.nodes, steady_values(graph.nodes, unchanging)))
        ahead, rest = fold(graph, unchanging)

        origins = [variable_of[value] for value in ahead.inputs]
        self._derive, self._versions = _executable(ahead, backend, [], origins), watch_versions(origins)
        self._derived: tuple[list[int] | None, list[Array]] = (None, [])  # with their origins' versions
        self._layouts = layouts
        read = {*rest.results, *rest.updates, *(x for node in rest.nodes for x in node.inputs)}
        rest.inputs = [x for x in rest.inputs if x in read or x not in variable_of]
        derived_layouts = [placed.strides for placed in self._derive.lowered.outputs]
        held = [v for x, v in variable_of.items() if x in read]
        self._main = _executable(rest, backend, derived_layouts + layouts, held, len(derived_layouts))
        self._shapers = list(map(_shaper, self._main.lowered.outputs))

    @property
    def kernels(self) -> list[KernelInfo]:
        """The kernels that each call runs, in order."""
        return list(map(describe, self._main.lowered.launches))

    @property
    def segments(self) -> int:
        """How many calls into C++, or CUDA graphs, those kernels take. Python runs between them."""
        return len(self._main.segments)

    @property
    def arena_bytes(self) -> int:
        """The memory that the intermediate values take."""
        return self._main.lowered.arena_bytes

    def _run(self, arrays: Sequence[Array]) -> list[Array]:
        versions = self._versions()
        derived = self._derived
        if derived[0] != versions:
            self._derived = derived = (versions, self._derive.derive())
        if isinstance(self._main, DeviceExecutable):
            return self._main([*derived[1], *arrays], len(derived[1]))
        if device.is_wanted:
            arrays = list(map(np.asarray, arrays))
        outputs = self._main(derived[1], map(layout.memory_of, arrays, self._layouts))
        for number, shaped in enumerate(self._shapers):
            outputs[number] = shaped(outputs[number])
        return outputs
