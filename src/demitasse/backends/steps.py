"""What the compiler hands a back end, and what it gets back."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from demitasse.backends.placement import Buffer, Placed
from demitasse.core.graph import Node, Value
from demitasse.core.spec import Shape


@dataclass(eq=False)
class Region:
    """Elementwise nodes and per-channel sums over one shape, to be computed in one pass.

    An input has that shape, or is one number, or one for each channel (axis 1), or is a random stream's state.
    """

    shape: Shape
    nodes: list[Node]
    stored: list[Value]  # the values that go to memory
    result: Value | None = None  # the value that goes straight into a kernel

    @property
    def inputs(self) -> list[Value]:
        made = {y for node in self.nodes for y in node.outputs}
        wanted = [*(x for node in self.nodes for x in node.inputs), *([self.result] if self.result else [])]
        return [x for x in dict.fromkeys(wanted) if x not in made]


@dataclass(eq=False)
class Step:
    """A node with the regions fused into it, or a region alone: a sink with no node."""

    node: Node | None
    sources: dict[int, Region] = field(default_factory=dict)  # these compute inputs as the kernel loads them
    sink: Region | None = None  # this runs on the first output as the kernel stores it
    only_sink_reads: bool = False  # so the sink may overwrite that output

    @property
    def nodes(self) -> list[Node]:
        before = [node for region in self.sources.values() for node in region.nodes]
        return list(
            dict.fromkeys([*before, *([self.node] if self.node else []), *(self.sink.nodes if self.sink else [])])
        )

    @property
    def inputs(self) -> list[Value]:
        """What it reads from memory, less its node's own output."""
        operands = enumerate(self.node.inputs if self.node else ())
        found = [
            x for place, value in operands for x in (self.sources[place].inputs if place in self.sources else [value])
        ]
        own = self.node.outputs if self.node else ()
        return found + [x for x in (self.sink.inputs if self.sink else []) if x not in own]


@dataclass(eq=False)
class Launch:
    """One call of a kernel. With no kernel, the reference of its one node runs on `inputs` and `outputs`."""

    kernel: str | None
    arguments: dict[str, Any]  # numbers and places, in lists and dicts
    nodes: list[Node]
    may_overwrite: set[tuple[Buffer, Buffer]] = field(default_factory=set)  # (output, input): they may be one
    written: list[Buffer] = field(default_factory=list)  # where a back end needs to know
    main: Node | None = None  # what it does itself, as against what is fused into it; a region has none
    first: Node | None = None  # what it does before that, if two launches were joined

    @property
    def buffers(self) -> list[Buffer]:
        return [placed.buffer for placed in _places(self.arguments)]


def _places(item: Any) -> Iterator[Placed]:
    for part in item.values() if isinstance(item, dict) else item:
        if isinstance(part, Placed):
            yield part
        elif isinstance(part, dict | list):
            yield from _places(part)
