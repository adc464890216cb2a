"""The table of CPU kernels, by the class of their op."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from demitasse.backends.base import Kernel
from demitasse.backends.builder import Builder
from demitasse.backends.steps import Step
from demitasse.core.graph import Node
from demitasse.core.op import Op
from demitasse.core.spec import float32

Emit = Callable[[Builder, Node, Step], None]


@dataclass(frozen=True)
class Entry:
    kernel: Kernel
    applies: Callable[[Node], bool]


TABLE: dict[type[Op], list[Entry]] = {}


def is_float32(node: Node) -> bool:
    return node.inputs[0].dtype == float32


def has_elements(node: Node) -> bool:
    return all(0 not in value.shape for value in (*node.inputs, *node.outputs))


def kernel(*ops: type[Op], when: Callable[[Node], bool] = is_float32, **fusions: Any) -> Callable[[Emit], Emit]:
    """Enter a function in the table. The first entry that applies to a node wins."""

    def enter(emit: Emit) -> Emit:
        for op in ops:
            TABLE.setdefault(op, []).append(Entry(Kernel(emit, **fusions), when))
        return emit

    return enter
