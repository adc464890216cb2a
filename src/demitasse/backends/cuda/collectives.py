"""Sums over the cards of several ranks, by NCCL, as launches of a plan.

NCCL waits for ever for a rank that does not come. So the ranks meet on the host before they start a segment with a sum,
and from there on each runs all of it. One whose check has failed says so after the sums, and then no rank assigns.

Each bucket is a launch of its own, which `ordering` moves up into the backward pass. The flags travel after the last.
"""

import ctypes
import functools
import itertools
import math
import socket
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from demitasse.backends.base import Team
from demitasse.backends.builder import Builder
from demitasse.backends.cuda.card import Card
from demitasse.backends.cuda.checks import emit_check
from demitasse.backends.cuda.sweeps import Sweep, channels_last_order
from demitasse.backends.cuda.table import kernel
from demitasse.backends.cuda.tasks import launch_call
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Step
from demitasse.core import layout
from demitasse.core.errors import ArgumentError
from demitasse.core.extras import install_command
from demitasse.core.graph import Node, Value
from demitasse.core.op import Op
from demitasse.core.spec import Array, Shape, Spec, int32
from demitasse.ops.checks import Check


class Ring:
    """A team's communicator. It is made at their first meeting."""

    def __init__(self, card: Card, team: Team) -> None:
        self._card, self.team = card, team
        self.recordings = 0  # that the ranks have made together
        self.nccl: Any = None
        self.communicator: Any = None

    def meet(self, sums: tuple["AllReduce", ...], item: Hashable) -> set[Hashable]:
        """Return the ranks' items, once all are about to start these sums."""
        found = self.team.meet("combining gradients on a GPU", (hash(tuple(each.shapes for each in sums)), item))
        if len({shapes for shapes, _ in found}) > 1:
            problem = "the ranks have gradients for different parameters, but need the same"
            raise self.team.refusal(ArgumentError(problem))
        if self.communicator is None:
            self._connect()
        return {item for _, item in found}

    def _connect(self) -> None:
        from cupy.cuda import nccl  # late, since it loads a large library

        team, place = self.team, (socket.gethostname(), self._card.bus_id)
        name = nccl.get_unique_id() if nccl.available and team.rank == 0 else None
        places, available, names = zip(*team.meet("joining NCCL", (place, nccl.available, name)), strict=True)
        if not all(available):
            raise team.refusal(ArgumentError(f"rank {available.index(False)} lacks NCCL: {install_command('cuda')}"))
        if shared := [rank for rank, place in enumerate(places) if places.count(place) > 1]:
            problem = f"the ranks {shared} share cards, but each needs its own"
            raise team.refusal(ArgumentError(f"{problem}; start no more on a host than it has GPUs"))
        with self._card.launching():
            self.nccl, self.communicator = nccl, nccl.NcclCommunicator(team.count, names[0], team.rank)
        # Destroying it waits for the graphs that hold it, and at the end Python frees them in any order.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.communicator))


ring_of = functools.cache(Ring)


@dataclass(frozen=True)
class SumOverRanks(Op):
    """See `Backend.sum_over`."""

    ring: Ring
    buckets: tuple[int, ...]  # the number of tensors in each
    has_effect = True

    def shape(self, weight: Spec, *tensors: Spec) -> list[Spec]:
        return list(tensors)


@dataclass(frozen=True)
class HeedOthers(Check):
    """It fails where another rank's check has. That rank brings its error to the next meeting, which raises it."""

    team: Team

    def reference(self, xp: Any, alarm: Array) -> list[Array]:
        self.team.meet("waiting to hear why another rank has stopped")
        return []


@dataclass(frozen=True)
class AllReduce:
    """A `tasks.Call` on a bucket's tensors, which it sums in place."""

    ring: Ring
    shapes: tuple[Shape, ...]

    def __call__(self, addresses: list[int], stream: int, lane: int) -> None:
        nccl, communicator = self.ring.nccl, self.ring.communicator
        nccl.groupStart()  # which makes them one launch
        try:
            for address, shape in zip(addresses, self.shapes, strict=True):
                communicator.allReduce(address, address, math.prod(shape), nccl.NCCL_FLOAT32, nccl.NCCL_SUM, stream)
        finally:
            nccl.groupEnd()


def _share_alarm(ring: Ring, addresses: list[int], stream: int, lane: int) -> None:
    """The first address has the flag that stops assignments, and the last gets the greatest of all ranks' flags."""
    ring.communicator.allReduce(addresses[0], addresses[-1], 1, ring.nccl.NCCL_INT32, ring.nccl.NCCL_MAX, stream)


@kernel(SumOverRanks)
def _sum_over_ranks(builder: Builder, node: Node, step: Step) -> None:
    assert isinstance(node.op, SumOverRanks)
    (weight, *tensors), ring = map(builder.place, node.inputs), node.op.ring
    pairs = zip(tensors, node.outputs, strict=True)
    for count in node.op.buckets:
        sums = [_weighed(builder, x, weight, y) for x, y in itertools.islice(pairs, count)]
        call = AllReduce(ring, tuple(y.shape for y in sums))
        launch_call(builder, "nccl", call, [], sums).arguments["sum"] = call
    # It names the sums, so that it follows them and all their readers follow it. `ordering` gives it the flag.
    writes = [*map(builder.place, node.outputs), alarm := Placed.new((1,), int32, (0,))]
    launch_call(builder, "nccl", functools.partial(_share_alarm, ring), [], writes).arguments["alarm"] = True
    emit_check(builder, Node(HeedOthers(ring.team), (), ()), [alarm])


def _weighed(builder: Builder, x: Placed, weight: Placed, y: Value) -> Placed:
    """Each rank lays it out alike, whatever its plan."""
    sweep, placed = Sweep(y.shape, channels_last_order(y.shape)), builder.output(y, layout.channels_last(y.shape))
    sweep.write(placed, f"{sweep.read(x)} * {sweep.read(weight)}")
    sweep.finish(builder, "weigh")
    return placed
