"""One run of a program on several ranks, which gives what one process would.

A value is either a share of the batch or the same on every rank. Operators that work row by row turn shares into
shares. Any other, such as the mean of the losses, has the shares joined first, and so does a fetch.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from demitasse.core.rows import Gradient, whole
from demitasse.core.tensor import Tensor
from demitasse.core.warning import warn
from demitasse.ops.ragged import Ragged, offsets_of
from demitasse.ops.random import RandomStream
from demitasse.paddle.fluid.graph.lowering import dense
from demitasse.paddle.fluid.graph.operators import Operator, Role
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.randomness import drawing_from
from demitasse.paddle.fluid.running.frame import Frame
from demitasse.paddle.fluid.running.row_wise import is_row_wise
from demitasse.paddle.fluid.running.scope import Scope
from demitasse.ranks.collectives import JoinRows, combined
from demitasse.ranks.group import Group
from demitasse.ranks.shares import Share


class TrainerFrame(Frame):
    """For a script that feeds each rank a batch of its own."""

    def __init__(self, program: Program, scope: Scope, wanted: set[str], ranks: Group) -> None:
        super().__init__(program, scope, {}, wanted)
        self._ranks = ranks

    def over_ranks(self, op: Operator, gradients: dict[str, Gradient], values: Mapping[str, Any]) -> None:
        if of_parameters := {name: g for name, g in gradients.items() if name in op.attrs["checked"]}:
            gradients.update(combined(self._ranks, of_parameters))


class SharedFrame(TrainerFrame):
    """Every rank differentiates the same loss, so a gradient is the mean of theirs."""

    def __init__(
        self, program: Program, scope: Scope, wanted: set[str], ranks: Group, share: Share, stream: RandomStream
    ) -> None:
        super().__init__(program, scope, wanted, ranks)
        self._share, self._stream = share, stream
        self._shares: dict[int, Any] = {}  # by id
        self._wholes: dict[int, Any] = {}  # likewise, for those that have been joined
        self._joiners: dict[str, Operator] = {}  # for a value that comes from joined shares: what needed those
        self._operator: Operator | None = None  # of the outermost block, that is running
        self._reads_shares = self._has_sequences = False

    def note_shares(self, values: Iterable[Any]) -> None:
        for value in values:
            self._shares[id(dense(value))] = value
            self._has_sequences |= isinstance(value, Ragged)

    def _is_share(self, value: Any) -> bool:
        return isinstance(value, Tensor | Ragged) and id(dense(value)) in self._shares

    def read(self, name: str) -> Any:
        value = super().read(name)
        if self._reads_shares or not self._is_share(value):
            return value
        if id(value) not in self._wholes:
            self._wholes[id(value)] = self._joined(value), value
        return self._wholes[id(value)][0]

    def run(self, ops: Iterable[Operator]) -> None:
        if self._operator:  # a loop or a branch has the whole batch
            return super().run(ops)
        for op in ops:
            self._operator = op
            try:
                self._run_on_shares(op) if self._is_row_wise(op) else self._run_on_all(op)
            finally:
                self._operator, self._reads_shares = None, False

    def over_ranks(self, op: Operator, gradients: dict[str, Gradient], values: Mapping[str, Any]) -> None:
        own = {name: whole(g) / self._ranks.count for name, g in gradients.items() if self._is_share(values[name])}
        self.note_shares(own.values())
        gradients.update(own, **combined(self._ranks, {name: g for name, g in gradients.items() if name not in own}))

    def _is_row_wise(self, op: Operator) -> bool:
        inputs = {slot: [self.values.get(name) for name in op.input(slot)] for slot in op.input_names if op.input(slot)}
        shared = {slot: list(map(self._is_share, values)) for slot, values in inputs.items()}
        if not any(map(any, shared.values())) or not self._persistable.isdisjoint(_batch_outputs(op)):
            return False
        if not all(map(self.has, op.input_arg_names)):
            return False
        found = {slot: [Frame.read(self, name) for name in op.input(slot)] for slot in inputs}
        if not all(isinstance(x, Tensor | Ragged) for values in found.values() for x in values):
            return False
        return is_row_wise(op, {slot: [dense(x).shape for x in values] for slot, values in found.items()}, shared)

    def _run_on_shares(self, op: Operator) -> None:
        self._reads_shares, before = True, {name: self.values.get(name) for name in _batch_outputs(op)}
        with drawing_from(self._stream):
            super().run([op])
        self.note_shares(new for name, old in before.items() if (new := self.values.get(name)) is not old)

    def _run_on_all(self, op: Operator) -> None:
        if op._role is Role.FORWARD:
            self._note_joining(op)
        super().run([op])

    def _note_joining(self, op: Operator) -> None:
        reads = sorted(op._reads())
        joiner = next((self._joiners[name] for name in reads if name in self._joiners), None)
        if joiner := joiner or (op if any(self._is_share(self.values.get(name)) for name in reads) else None):
            self._joiners.update(dict.fromkeys(op._writes(), joiner))
            weights = (w for name in reads if (w := self.scope._variable(name)) is not None and w.trainable)
            if any(w.ndim > 1 for w in weights):
                warn_of_no_gain(self.program, joiner._label)

    def _joined(self, value: Tensor | Ragged) -> Tensor | Ragged:
        rows, share = dense(value), self._share
        if not self._has_sequences:
            each = rows.shape[0] // (share.run.stop - share.run.start)
            return JoinRows(self._ranks, tuple(each * size for size in share.sizes))(rows)
        lengths = [np.diff(level) for level in value.offsets] if isinstance(value, Ragged) else []
        found = self._ranks.meet("counting the rows of a batch", (rows.shape[0] * share.counts, lengths))
        joined = JoinRows(self._ranks, tuple(count for count, _ in found))(rows)
        levels = zip(*(lengths for _, lengths in found[: share.parts]), strict=True)
        return Ragged(joined, [offsets_of(np.concatenate(level)) for level in levels]) if lengths else joined


def warn_of_no_gain(program: Program, cause: str) -> None:
    if "no gain" not in program._runs:
        program._runs["no gain"] = True
        message = f"{cause} needs the whole batch, so every rank computes all of what depends on it"
        warn(f"{message}. The results are right, but come no faster")


def _batch_outputs(op: Operator) -> list[str]:
    """Batch norm's other outputs are statistics, of which each rank keeps its own."""
    slots = ["Y"] if op.type == "batch_norm" else [slot for slot in op.output_names if slot != "XShape"]
    return [name for slot in slots for name in op.output(slot)]
