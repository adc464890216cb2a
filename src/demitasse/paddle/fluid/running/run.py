"""A program made ready to run in one scope, for one list of fetches."""

import functools
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from demitasse import ops
from demitasse.compiler.compiled import Compiled, Training
from demitasse.compiler.plan import Plan
from demitasse.core.context import changed, context, record
from demitasse.core.errors import DemitasseWarning
from demitasse.core.tensor import tensor
from demitasse.core.variable import transaction
from demitasse.ops.embedding import steadied
from demitasse.ops.ragged import Ragged
from demitasse.paddle import processes
from demitasse.paddle.fluid.graph.operators import Operator, Role
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.randomness import drawing_from
from demitasse.paddle.fluid.graph.stopwatch import stopwatch
from demitasse.paddle.fluid.running.frame import Frame
from demitasse.paddle.fluid.running.scope import Scope

Values = dict[str, Any]


class Run:
    """The whole program is one plan where shapes allow. Where they do not, its updates still are.

    So is the head of a program that only infers: a detector's net, say, before the boxes are counted.
    """

    _setting: Any = None  # whatever else a plan depends on

    def __init__(self, program: Program, scope: Scope, fetches: Sequence[str]) -> None:
        self._program, self._scope, self._fetches = program, scope, list(fetches)
        operators = program.global_block().ops
        backward = [place for place, op in enumerate(operators) if passes_in(op)]
        end = backward[-1] + 1 if backward else 0
        start = end - 1 if end and operators[end - 1].type == "backward" else end  # a branch must itself be recorded
        self._recorded, self._last_backward, self._rest = operators[:start], operators[start:end], operators[end:]
        reads = set().union(*(op._reads() for op in operators))
        self._trains = any(inner.attrs["checked"] for op in operators for inner in passes_in(op))
        self._wanted = reads | set(fetches)
        # A startup program reads nothing, and runs once.
        writes = set().union(*(op._writes() for op in operators))
        state = {variable.name for variable in program.list_vars() if variable.persistable}
        self._only_fills = reads <= writes - state
        if program._stream is None or (self._only_fills and writes & state and program.random_seed):
            program._stream = ops.RandomStream(program.random_seed or None)
        self._stream = program._stream
        weakly: Any = weakref.proxy(self)  # or a dropped Run would hold its scope until cycles are collected
        self._whole = (Training if backward else Compiled)(functools.partial(Run._run_whole, weakly), warn=False)
        self._updates = Training(functools.partial(Run._run_updates, weakly), warn=False)
        self._head = Compiled(functools.partial(Run._run_head, weakly), warn=False)
        self._only_infers = not backward and not writes & state
        self._traced = 0  # of the operators, before the trace ended
        self._splits = bool(backward) and all(op._role is Role.OPTIMIZE for op in self._rest)
        self._rooms: dict[str, int] = {}  # for the gradients of sparse tables
        self._is_restless = False  # a trace has found that it cannot be replayed
        warn_of_unreached(program)

    @property
    def is_reusable(self) -> bool:
        return not self._only_fills

    @property
    def plan(self) -> Plan | None:
        """The plan of the latest whole run, or None if it ran eagerly."""
        return self._whole.plan

    def __call__(self, feed: Mapping[str, Any]) -> list[Any]:
        with drawing_from(self._stream), record(False):
            eager = self._only_fills or self._is_restless or stopwatch.times is not None
            if self._is_restless and self._only_infers and self._traced and stopwatch.times is None:
                fetched, unstored = self._after_head(dict(feed))
            elif eager or any(isinstance(x, Ragged) for x in feed.values()):
                fetched, unstored = self._eagerly(
                    {k: x if isinstance(x, Ragged) else tensor(x) for k, x in feed.items()}
                )
            else:
                fetched, unstored = self._whole(dict(feed), self._setting)
        for name, value in unstored.items():
            self._scope._store(name, value)
        processes.script.steps += self._trains
        return list(fetched)

    def _frame(self, feed: Values) -> Frame:
        return Frame(self._program, self._scope, {}, self._wanted)

    def _differentiated(self, feed: Values) -> Frame:
        frame = self._frame(feed)
        with record(bool(self._recorded or self._last_backward)):
            for name, value in feed.items():
                frame.write(name, value)
            frame.run(self._recorded)
        frame.run(self._last_backward)
        frame.history.clear()
        frame.first.clear()
        return frame

    def _finished(self, frame: Frame, start: int = 0) -> tuple[list[Any], Values]:
        for count, op in enumerate(self._rest[start:], start + 1):
            frame.run([op])
            if context.trace is not None:
                self._traced = count
        return list(map(frame.read, self._fetches)), frame.unstored

    def _run_whole(self, feed: Values, setting: Any) -> tuple[list[Any], Values]:
        was_traced, self._traced = context.trace is not None, 0
        results = self._finished(self._differentiated(feed))
        self._is_restless = was_traced and context.trace is None
        return results

    def _run_head(self, feed: Values, count: int) -> Values:
        frame = self._differentiated(feed)
        frame.run(self._rest[:count])
        needed = set(self._fetches).union(*(op._reads() | op._writes() for op in self._rest[count:]))
        return {name: value for name, value in frame.values.items() if name in needed}

    def _after_head(self, feed: Values) -> tuple[list[Any], Values]:
        count = self._traced
        return self._finished(Frame(self._program, self._scope, self._head(feed, count), self._wanted), count)

    def _eagerly(self, feed: Values) -> tuple[list[Any], Values]:
        outer = context.journal
        with transaction():
            frame = self._differentiated(feed)
            if not self._splits or frame.unstored or stopwatch.times is not None:
                return self._finished(frame)
            written = set().union(*(op._writes() for op in self._rest))
            early = {name: frame.read(name) for name in self._fetches if name not in written}
            needed = set().union(*(op._reads() for op in self._rest))
            given = {name: steadied(frame.read(name), self._rooms, name) for name in frame.values if name in needed}
            del frame  # its tensors pin the parameters, which the plan would have to copy
            with changed(journal=outer):  # the plan comes last, and is all or nothing
                late, unstored = self._updates(given, tuple(name for name in self._fetches if name in written))
        return [(early | late)[name] for name in self._fetches], unstored

    def _run_updates(self, given: Values, fetches: tuple[str, ...]) -> tuple[Values, Values]:
        frame = Frame(self._program, self._scope, given, self._wanted)
        frame.run(self._rest)
        return {name: frame.read(name) for name in fetches}, frame.unstored


def passes_in(op: Operator) -> list[Operator]:
    """The backward passes that it is, or runs."""
    return [inner for inner in op._with_inner() if inner.type == "backward"]


def warn_of_unreached(program: Program) -> None:
    """Once the program is whole: another of its losses may reach what one does not."""
    backward = [found for op in program.global_block().ops for found in passes_in(op)]
    reached = {name for op in backward for name in op.attrs["reached"]}
    for op in backward:
        unreached, op.attrs["unreached"] = [name for name in op.attrs["unreached"] if name not in reached], []
        if unreached and op._origin:
            message = f"{', '.join(unreached)} will not be trained: the loss does not depend on them"
            message += ". Is it computed from the right layer?"
            warnings.warn_explicit(message, DemitasseWarning, *op._origin)
