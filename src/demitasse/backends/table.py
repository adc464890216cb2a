"""A back end's table of kernels, by the class of their op."""

from collections.abc import Callable
from typing import Any

from demitasse.backends.base import Kernel
from demitasse.backends.builder import Builder
from demitasse.backends.steps import Step
from demitasse.core.graph import Node
from demitasse.core.op import Op
from demitasse.core.spec import float32

Emit = Callable[[Builder, Node, Step], None]
Condition = Callable[[Node], bool]


def is_float32(node: Node) -> bool:
    return node.inputs[0].dtype == float32


def has_elements(node: Node) -> bool:
    return all(0 not in value.shape for value in (*node.inputs, *node.outputs))


class Table:
    def __init__(self) -> None:
        self._entries: dict[type[Op], list[tuple[Kernel, Condition]]] = {}

    def kernel(self, *ops: type[Op], when: Condition = is_float32, **fusions: Any) -> Callable[[Emit], Emit]:
        """Enter a function in the table. The first entry that applies to a node wins."""

        def enter(emit: Emit) -> Emit:
            for op in ops:
                self._entries.setdefault(op, []).append((Kernel(emit, **fusions), when))
            return emit

        return enter

    def find(self, node: Node) -> Kernel | None:
        entries = self._entries.get(type(node.op), ())
        return next((kernel for kernel, applies in entries if has_elements(node) and applies(node)), None)
