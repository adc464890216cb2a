"""A Run on one of several ranks."""

import math
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from demitasse.core.variable import Variable
from demitasse.ops.ragged import Ragged
from demitasse.ops.random import RandomStream
from demitasse.paddle import processes
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.running.frame import Frame
from demitasse.paddle.fluid.running.run import Run, Values, passes_in
from demitasse.paddle.fluid.running.scope import Scope
from demitasse.paddle.fluid.running.shared_frame import SharedFrame, TrainerFrame, warn_of_no_gain
from demitasse.ranks import aligning
from demitasse.ranks.group import Group
from demitasse.ranks.shares import Share

_STEPS_BETWEEN_COMPARISONS = 100  # of the ranks' batches
_trained: weakref.WeakValueDictionary[int, Variable] = weakref.WeakValueDictionary()  # by id; all have rank 0's values


class SharedRun(Run):
    """Training is always done together. So is testing what was trained, unless the script knows of its rank."""

    _warned = False

    def __init__(self, program: Program, scope: Scope, fetches: Sequence[str], ranks: Group) -> None:
        super().__init__(program, scope, fetches)
        self._ranks, self._common_stream = ranks, self._stream
        self._only_infers = False  # its head would hand on shares as if they were whole
        operators = [inner for op in program.global_block().ops for inner in op._with_inner()]
        self._layers = [f"the operator {op.type}" for op in operators]
        self._statistics = [x for op in operators if op.type == "batch_norm" for x in op.input_arg_names]
        self._is_divisible = all(op.attrs["checked"] for outer in operators for op in passes_in(outer))
        self._read = set().union(*(op._reads() for op in operators))
        self._written = set().union(*(op._writes() for op in operators))
        self._tested_at, self._compares_at = -1, 0  # in steps of training

    def __call__(self, feed: Mapping[str, Any]) -> list[Any]:
        self._setting, is_aware = None, processes.has_own_batches()
        if self._only_fills:
            for variable in self._variables(self._written).values():
                _trained.pop(id(variable), None)
            if not is_aware:
                aligning.align_generators(self._ranks)
        is_test = not (is_aware or self._trains) and feed and any(id(w) in _trained for w in self._state().values())
        if not (self._trains or is_test):
            return super().__call__(feed)
        with self._ranks.together():
            self._begin_step(feed, is_aware) if self._trains else self._begin_test()
            if not is_aware:
                self._compare(feed)
            self._stream = self._own_stream() if is_aware else self._common_stream
            return super().__call__(feed if is_aware else self._divided(feed))

    def _state(self) -> dict[str, Variable]:
        return self._variables(self._read)

    def _variables(self, names: Iterable[str]) -> dict[str, Variable]:
        return {name: w for name in sorted(names) if (w := self._scope._variable(name)) is not None}

    def _begin_step(self, feed: Mapping[str, Any], is_aware: bool) -> None:
        if fresh := {name: w for name, w in self._state().items() if id(w) not in _trained}:
            aligning.align(self._ranks, fresh, self._layers)
            _trained.update({id(w): w for w in fresh.values()})
            self._common_stream.assign(self._ranks.first("sharing random seeds", np.asarray(self._common_stream)))
            if is_aware:
                aligning.warn_if_same(self._ranks, feed, "wrap the reader in contrib.reader.distributed_batch_reader")

    def _compare(self, feed: Mapping[str, Any]) -> None:
        if not SharedRun._warned and processes.script.steps >= self._compares_at:
            self._compares_at = processes.script.steps + _STEPS_BETWEEN_COMPARISONS
            SharedRun._warned = aligning.warn_if_different(self._ranks, feed, processes.ONE_THREAD)

    def _begin_test(self) -> None:
        if self._statistics and self._tested_at != processes.script.steps:
            self._tested_at = processes.script.steps
            aligning.align(self._ranks, self._variables(self._statistics))

    def _own_stream(self) -> RandomStream:
        """It lasts as long as the program, whatever is fetched."""
        if "own stream" not in self._program._runs:
            seed = np.random.default_rng([*np.asarray(self._common_stream).tolist(), self._ranks.rank]).integers(2**63)
            self._program._runs["own stream"] = RandomStream(int(seed))
        stream: RandomStream = self._program._runs["own stream"]
        return stream

    def _divided(self, feed: Mapping[str, Any]) -> Mapping[str, Any]:
        """The batch is what has as many samples as the largest feed."""
        block = self._program.global_block()
        sized = {name: x for name, x in feed.items() if not block.var(name).persistable and _size(x)}
        samples = len(max(sized.values(), key=_size)) if sized else 0
        if self._trains and not self._is_divisible:
            warn_of_no_gain(self._program, "fluid.gradients")
        if samples < 2 or not self._is_divisible:
            return feed
        share = Share.of(samples, self._ranks.rank, self._ranks.count, least=2 if self._statistics else 1)
        names = tuple(name for name, x in sized.items() if len(x) == samples)
        self._setting = share, names
        self._own_stream()  # not within a trace
        return {name: _rows(x, share.run) if name in names else x for name, x in feed.items()}

    def _frame(self, feed: Values) -> Frame:
        if self._setting is None:
            return TrainerFrame(self._program, self._scope, self._wanted, self._ranks)
        share, names = self._setting
        frame = SharedFrame(self._program, self._scope, self._wanted, self._ranks, share, self._own_stream())
        frame.note_shares(feed[name] for name in names)
        return frame


def _size(x: Any) -> int:
    shape = x.rows.shape if isinstance(x, Ragged) else x.shape
    return math.prod(shape) if shape else 0


def _rows(x: Any, run: slice) -> Any:
    if not isinstance(x, Ragged):
        return x[run]
    levels, start, stop = [], run.start, run.stop
    for level in x.offsets:
        levels.append(level[start : stop + 1] - level[start])
        start, stop = level[start], level[stop]
    return Ragged(np.asarray(x.rows)[start:stop], levels)
