"""The solvers of several ranks, which train one net. As in Caffe, only the first tests, logs and takes snapshots."""

from collections.abc import Mapping

import numpy as np

from demitasse.caffe import progress
from demitasse.caffe.layer import STATE, Resumable
from demitasse.caffe.net import Net
from demitasse.caffe.node import Node
from demitasse.core.spec import Array
from demitasse.ranks import aligning
from demitasse.ranks.group import Group


class Team:
    def __init__(self, ranks: Group, net: Net) -> None:
        self.ranks, self._net = ranks, net
        self.states_of_others: dict[str, Array] = {}  # what their recurrent layers carry, for a snapshot
        self._has_compared = False
        for node in net._assembly.nodes:
            node.layer._part = ranks.rank, ranks.count

    def align(self, iteration: int) -> None:
        """Take the first solver's weights, and its place in the data."""
        self.align_weights(iteration)
        common = {key: array for key, array in progress.of([self._net]).items() if not _is_state(key)}
        progress.restore([self._net], self.ranks.first("sharing the place in the data", common))
        for node in self._net._assembly.nodes:
            if isinstance(node.layer, Resumable) and (stream := node.layer._own_stream()) is not None:
                aligning.set_apart(self.ranks, stream)

    def align_weights(self, iteration: int) -> None:
        assembly = self._net._assembly
        layers = [f"the layer {node.name} ({node.message.type}{_batch_size(node)})" for node in assembly.nodes]
        weights = {
            f"parameter {number} (of {each.node.name})": each.blob._data.variable
            for number, each in enumerate(assembly.parameters.learnables)
        }
        aligning.align(self.ranks, weights, [*layers, f"{iteration} iterations behind it"])

    def resume(self, iteration: int, saved: Mapping[str, Array]) -> None:
        """A rank that the snapshot has not known starts its recurrent layers from zeros."""
        self.align(iteration)
        self.states_of_others = {key: array for key, array in saved.items() if key.startswith("rank ")}
        if rank := self.ranks.rank:
            own = {key: saved.get(f"rank {rank}/{key}", np.zeros_like(array)) for key, array in self._states().items()}
            progress.restore([self._net], own)

    def all_can(self, own: bool) -> bool:
        """An iteration as one plan meets the others in another order than one in parts, so all take the same way."""
        return all(self.ranks.meet("beginning an iteration", own))

    def end_iteration(self, request: str | None) -> str | None:
        """Return what any rank was asked to do."""
        if not self._has_compared:
            self._has_compared, assembly = True, self._net._assembly
            sources = [top._value() for node in assembly.nodes if not node.bottoms for top in assembly.tops(node)]
            cure = "a Python layer or a script that feeds the net should choose records by caffe.solver_rank()"
            aligning.warn_if_same(self.ranks, sources, cure)
        requests, states = zip(*self.ranks.meet("ending an iteration", (request, self._states())), strict=True)
        self.states_of_others = {
            f"rank {rank}/{key}": array for rank, own in enumerate(states) if rank for key, array in own.items()
        }
        return next((wanted for wanted in ("stop", "snapshot") if wanted in requests), None)

    def _states(self) -> dict[str, Array]:
        return {key: array for key, array in progress.of([self._net]).items() if _is_state(key)}


def _batch_size(node: Node) -> str:
    """Ranks whose batches differed would read overlapping records."""
    blocks = [block for _, block in node.message.ListFields() if getattr(block, "batch_size", 0)]
    return "".join(f", batch_size: {block.batch_size}" for block in blocks)


def _is_state(key: str) -> bool:
    return key.rpartition("/")[2].startswith(STATE)
