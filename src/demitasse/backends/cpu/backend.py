"""The CPU back end, over one build of the C++ kernels."""

import importlib
from collections.abc import Sequence
from typing import Any

from demitasse.backends.base import Backend, Kernel, Segment
from demitasse.backends.builder import Builder
from demitasse.backends.cpu import (  # noqa: F401 (they fill the table)
    algorithms,
    copies,
    formulas,
    pooling,
    reductions,
    sequences,
)
from demitasse.backends.cpu.gathering import gathered
from demitasse.backends.cpu.separable import joined
from demitasse.backends.cpu.table import TABLE
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Launch, Step
from demitasse.backends.table import has_elements
from demitasse.core.context import located
from demitasse.core.errors import ShapeError
from demitasse.core.graph import Node, Value
from demitasse.ops.products import Matmul


def supported_builds() -> list[str]:
    return list(formulas.BASELINE.supported_builds())


class CpuBackend(Backend):
    def __init__(self, build: str) -> None:
        self.name = build
        self._module = importlib.import_module(f"demitasse.backends.cpu._{build}")

    def prepare(self, nodes: list[Node], steady: set[Value]) -> list[Node]:
        return algorithms.choose(nodes, steady)

    def prepare_alone(self, node: Node) -> list[Node]:
        """A lone product has no use for packed weights or for formulas, so it takes the plain kernel."""
        return [node] if isinstance(node.op, Matmul) else super().prepare_alone(node)

    def kernel_for(self, node: Node) -> Kernel | None:
        return TABLE.find(node)

    def can_fuse(self, node: Node) -> bool:
        return formulas.opcode_name(node) is not None and has_elements(node)

    def emit_region(self, builder: Builder, step: Step) -> None:
        formulas.emit_map(builder, step)

    def emit_copy(self, builder: Builder, source: Placed, target: Placed) -> None:
        copies.emit_copy(builder, source, target)

    def gather(self, launches: list[Launch]) -> list[Launch]:
        return list(joined(list(gathered(launches))))

    def link(self, launches: Sequence[Launch], arrays: int) -> Segment:
        kinds, descriptions = [x.kernel for x in launches], [_resolved(x.arguments) for x in launches]
        try:
            program: Segment = self._module.Program(arrays, kinds, descriptions)
        except ValueError as error:
            if len(launches) > 1:  # find the one at fault
                for launch in launches:
                    self.link([launch], arrays)
            node = next((node for node in launches[0].nodes if not node.op.elementwise), None)
            problem = ShapeError(f"its sizes or options are beyond what the kernels can hold: {error}")
            raise located(problem, str(kinds[0]), node.layer if node else "") from None
        return program

    def peak_flops(self, threads: int) -> float | None:
        return float(self._module.peak_flops(threads))


def _resolved(item: Any) -> Any:
    """Put an array's number and an offset for each place, and leave out what is None."""
    if isinstance(item, Placed):
        return item.address
    if isinstance(item, dict):
        return {name: _resolved(part) for name, part in item.items() if part is not None}
    if isinstance(item, list | tuple):
        return [number for part in item for number in (part.address if isinstance(part, Placed) else (int(part),))]
    return int(item)
