"""A traced function: values, and the nodes that compute them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from demitasse.core.spec import Array, Spec

if TYPE_CHECKING:
    from demitasse.core.op import Op


class Value:
    """What a tensor holds. While it is only traced it has no array; in a graph, one with an array is a constant."""

    __slots__ = ("array", "dtype", "literal", "shape", "spec")

    def __init__(self, spec: Spec, array: Array | None = None, literal: bool = False) -> None:
        self.spec, self.array = spec, array
        self.shape, self.dtype = spec
        self.literal = literal  # made from a Python number, so no gradient can be asked for it

    @classmethod
    def of(cls, array: Array, literal: bool = False) -> "Value":
        return cls(tuple.__new__(Spec, (array.shape, array.dtype)), array, literal)  # a call less than Spec(...)


@dataclass(eq=False, slots=True)
class Node:
    op: "Op"
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    layer: str = ""
    recorded: bool = False  # whether gradients pass through it


@dataclass(eq=False)
class Graph:
    """Nodes in an order in which they can run. `updates` maps each input that is assigned to its new value."""

    inputs: list[Value]
    nodes: list[Node]
    outputs: list[Value]
    updates: dict[Value, Value] = field(default_factory=dict)

    @property
    def results(self) -> list[Value]:
        return [*self.outputs, *self.updates.values()]

    def with_nodes(self, nodes: list[Node]) -> "Graph":
        """The same function from other nodes, less those that nothing needs."""
        return Graph(self.inputs, needed_nodes(nodes, self.results), self.outputs, self.updates)


def needed_nodes(nodes: list[Node], results: Iterable[Value], effects: bool = True) -> list[Node]:
    needed, kept = set(results), []
    for node in reversed(nodes):
        if (effects and node.op.has_effect) or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return kept[::-1]
