"""What a function does to gradients while it is traced, so that each replay of its plan can do the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from demitasse.core.context import context
from demitasse.core.tensor import Tensor
from demitasse.core.trace import Trace
from demitasse.paddle.fluid.dygraph import tape
from demitasse.paddle.fluid.dygraph.tape import Cleared, Holder, State, Tracked
from demitasse.paddle.fluid.dygraph.variables import VarBase

_CLEAR = "clear"  # in place of a gradient: whatever there is, is cleared


@dataclass(eq=False)
class _Touched:
    holder: Holder
    before: Any
    computed: bool = False
    cleared: bool = False

    def _fingerprint(self) -> list[Any]:
        return [type(self.holder.gradient)]


class _Unrepeatable:
    def _fingerprint(self) -> list[Any]:
        return [object()]


class Effects:
    """Where a plan could not repeat what the function does, the trace is abandoned, and the function goes on."""

    def __init__(self, trace: Trace, arguments: Sequence[VarBase]) -> None:
        self._trace = trace
        self._wanting = [x._tensor for x in arguments if isinstance(x._tensor, Tracked) and not x.stop_gradient]
        self._touched: dict[int, _Touched] = {}

    def _touch(self, holder: Holder) -> _Touched:
        return self._touched.setdefault(id(holder), _Touched(holder, holder.gradient))

    def note_backward(self, loss: Tensor) -> None:
        if self._wanting:
            self._trace.abandon("calls backward(), and has an argument without stop_gradient")
            return
        self.note_grad([loss])
        # The plan is then a step that updates state in place, and no op on the caller's tape.
        self._trace.differentiable = False

    def note_grad(self, outputs: Sequence[Tensor]) -> None:
        calls = tape.calls_behind(outputs)
        if any(x._origin for x in self._wanting) or any(tape.is_older_than_trace(call.number) for call in calls):
            self._trace.abandon("takes a gradient through what was computed before it")

    def note_new_parameter(self) -> None:
        """A Layer may be building itself, so this call is no guide to the next, which is traced again."""
        self._trace.watched[id(self)] = _Unrepeatable()
        self._trace.abandon(None)

    def note_gradient(self, holder: Holder) -> None:
        self._touch(holder).computed = True

    def note_clearing(self, holder: Holder) -> None:
        self._touch(holder).cleared = True

    def note_read(self, holder: Holder) -> None:
        if (touched := self._touch(holder)).computed:
            return
        if isinstance(holder.gradient, Cleared | None):
            self._trace.watched[id(touched)] = touched
        else:
            self._trace.abandon("uses a gradient that was computed before it")

    def note_results(self, results: Sequence[VarBase]) -> None:
        for y in results:
            if y._sequences is not None:
                self._trace.abandon(None)
            elif y._wants_gradient and y._variable is None:
                calls = tape.calls_behind([y._rows()])
                if not self._trace.differentiable:
                    if calls and not any(map(tape.is_freed, calls)):
                        self._trace.abandon("returns a value whose history its backward() has not used up")
                elif any(isinstance(x, Tracked) and x.stopped for call in calls for x in call.inputs):
                    self._trace.abandon("sets stop_gradient on a value that it has already used")
            if context.trace is None:
                return

    def on_gradients(self) -> tuple[list[Holder], list[Any]]:
        """Those from outside whose gradients changed, and what became of each."""
        changed = [t for t in self._touched.values() if (t.computed or t.cleared) and _is_outer(t.holder)]
        return [t.holder for t in changed], [t.holder.gradient if t.computed else _CLEAR for t in changed]

    def undo(self) -> None:
        for touched in self._touched.values():
            touched.holder.gradient = touched.before

    @staticmethod
    def repeat(holders: Sequence[Holder], gradients: Sequence[Any]) -> None:
        for holder, gradient in zip(holders, gradients, strict=True):
            if gradient is _CLEAR:
                tape.clear(holder)
            else:
                holder.gradient = gradient


def _is_outer(holder: Holder) -> bool:
    if isinstance(holder, State):
        return True
    owner = holder.owner()
    return owner is not None and tape.is_older_than_trace(owner._number)
