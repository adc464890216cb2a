"""What a back end offers. This one, with an empty table, runs every op's reference."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from demitasse.backends.placement import Placed
from demitasse.backends.steps import Launch, Step
from demitasse.core.device import Device, Memory
from demitasse.core.errors import DemitasseError
from demitasse.core.graph import Node, Value
from demitasse.core.op import Identity, Op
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


class Team(Hashable, Protocol):
    """Processes that train together."""

    rank: int
    count: int

    def meet(self, doing: str, item: Any = None) -> list[Any]:
        """Return every rank's item, or raise the error that one has had."""

    def refusal(self, error: DemitasseError) -> DemitasseError:
        """For an error that every rank draws from one meeting."""


class Backend:
    name = "reference"
    alignment = 64  # bytes, of the values in an arena
    device: Device | None = None  # where its memory is, if not on the host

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

    def sum_over(self, team: Team, buckets: tuple[int, ...]) -> Op | None:
        """With a transport of its own: an op from a weight and float32 tensors to all ranks' sums of their products.

        `buckets` says how many of them travel together, in turn.
        """
        return None

    def peak_flops(self, threads: int) -> float | None:
        """Measure the most that a kernel could do in a second."""
        return None


class DeviceSegment(Protocol):
    """Launches that a device runs by itself. Each call names the memory of every slot."""

    is_recorded: bool  # whether it is much faster when that memory is the same from call to call

    def start(self, memories: list[Memory], seconds: list[float] | None) -> None:
        """With `seconds`, wait for each launch and note its time."""

    def failed_checks(self, memories: list[Memory]) -> list[Launch]:
        """Wait, if there are checks. Their `values` are still there, and after one that raises no Variable changed."""


class DeviceBackend(Backend):
    """One whose memory and kernels are on a device."""

    device: Device
    host: Backend  # for the ops that `stays_on_host` names

    def segment(self, launches: Sequence[Launch]) -> DeviceSegment:
        raise NotImplementedError

    def stays_on_host(self, op: Op) -> bool:
        """Whether an op without a kernel here is better off on the host than in the device's `xp`."""
        raise NotImplementedError

    def is_worth_a_plan(self, op: Op, elements: int) -> bool:
        """Whether an eager op, whose largest input has that many elements, should get its kernels."""
        raise NotImplementedError

    def for_eager_ops(self) -> "DeviceBackend":
        """This back end, but spending no time on making a plan faster."""
        return self
