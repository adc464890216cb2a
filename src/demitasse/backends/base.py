"""What a back end offers. This one, with an empty table, runs every op's reference."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from demitasse.backends.placement import Placed
from demitasse.backends.steps import Launch, Step
from demitasse.core.graph import Node, Value
from demitasse.core.op import Identity
from demitasse.core.spec import Array

if TYPE_CHECKING:
    from demitasse.backends.builder import Builder


@dataclass(frozen=True)
class Kernel:
    """An entry in the table: how to launch a node, and what can be fused into it."""

    emit: Callable[["Builder", Node, Step], None]
    sources: tuple[int, ...] = ()  # the inputs that a region can compute
    has_sink: bool = False
    reads_all_once: bool = False  # so its first source can also store what it computes


class Segment(Protocol):
    """Launches that run in one call, without Python."""

    def workspace_bytes(self, threads: int) -> int: ...

    def run(self, arrays: list[Array], workspace: Array, threads: int, seconds: list[float] | None) -> int:
        """Return the number of the launch whose check failed, or -1."""


class Backend:
    name = "reference"

    def prepare(self, nodes: list[Node], steady: set[Value]) -> list[Node]:
        """Choose algorithms, by rewriting nodes. The `steady` values are the same from call to call."""
        return nodes

    def prepare_alone(self, node: Node) -> list[Node]:
        """Likewise, for a node that runs eagerly."""
        return self.prepare([node], set())

    def kernel_for(self, node: Node) -> Kernel | None:
        return None

    def can_fuse(self, node: Node) -> bool:
        """Whether an elementwise node or a per-channel sum can be part of a region."""
        return False

    def emit_region(self, builder: "Builder", step: Step) -> None:
        raise NotImplementedError

    def emit_copy(self, builder: "Builder", source: Placed, target: Placed) -> None:
        builder.launch_reference(Node(Identity(), (), ()), [source], [target])

    def gather(self, launches: list[Launch]) -> list[Launch]:
        """Join launches that can run as one."""
        return launches

    def link(self, launches: Sequence[Launch], arrays: int) -> Segment:
        raise NotImplementedError

    def peak_flops(self, threads: int) -> float | None:
        """Measure the most that a kernel could do in a second."""
        return None
