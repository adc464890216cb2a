"""Where gradients are kept, and the pass that computes them along the engine's tape."""

import enum
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from demitasse.core.context import changed, context
from demitasse.core.errors import ArgumentError
from demitasse.core.rows import Gradient, RowGradient
from demitasse.core.tape import history, pull_back_rows
from demitasse.core.tensor import Call, Tensor
from demitasse.core.variable import Variable


class Cleared(enum.Enum):
    """Stands for a gradient of zeros, which is seldom looked at."""

    ZEROS = 0


class State(Variable):
    """The values of a persistable variable. It gets a gradient if it is `trainable`."""

    gradient: Gradient | Cleared | None = None


class Tracked(Tensor):
    """The tensor of any other variable that takes part in gradients. The tape holds it, so it outlives its owner."""

    __slots__ = ("gradient", "owner", "stopped")

    def __init__(self, x: Tensor, owner: Callable[[], Any]) -> None:
        self._value, self._origin, self._variable = x._value, x._origin, None
        self.owner, self.stopped = owner, False  # a weak reference: only living variables are given gradients
        self.gradient: Gradient | Cleared | None = None


Holder = State | Tracked


def clear(holder: Holder) -> None:
    """A sparse gradient goes altogether, so that a step which does not reach the table leaves it alone."""
    holder.gradient = None if holder.gradient is None or isinstance(holder.gradient, RowGradient) else Cleared.ZEROS


def _tensors(outputs: Sequence[Tensor], calls: Sequence[Call]) -> Iterator[Tensor]:
    yield from outputs
    for call in calls:
        yield from call.inputs


def holders(outputs: Sequence[Tensor], calls: Sequence[Call]) -> list[Holder]:
    """All that want a gradient from these calls."""
    found: dict[int, Holder] = {}
    for x in _tensors(outputs, calls):
        if isinstance(x._variable, State) and x._variable.trainable:
            found[id(x._variable)] = x._variable
        elif isinstance(x, Tracked) and not x.stopped and x.owner() is not None:
            found[id(x)] = x
    return list(found.values())


def calls_behind(outputs: Sequence[Tensor]) -> list[Call]:
    """Those that a gradient can pass through. The tape ends where `stop_gradient` was set, even after use."""
    return history(outputs, lambda x: isinstance(x, Tracked) and x.stopped)


def differentiate(
    outputs: Sequence[Tensor],
    seeds: Sequence[Tensor],
    wrt: Sequence[Tensor | Variable],
    calls: Sequence[Call],
    *,
    stopped: Sequence[Tensor] = (),
    recorded: bool = False,
) -> list[Gradient | None]:
    if any(map(is_freed, calls)):
        raise ArgumentError(
            "got a value that an earlier backward() or grad() has gone through, which freed its history. "
            "Give that call retain_graph=True, or use the value's detach() if its gradient should end there"
        )
    stopped = [*stopped, *(x for x in _tensors(outputs, calls) if isinstance(x, Tracked) and x.stopped)]
    with changed(recording=recorded):
        return pull_back_rows(outputs, seeds, wrt, stopped)


def leading_from(starts: Sequence[Tensor], calls: Sequence[Call]) -> list[Call]:
    """Those of the calls that depend on these tensors."""
    reached: set[Any] = {x._value if x._variable is None else x._variable for x in starts}
    found = []
    for call in calls:
        if any(x._value in reached or x._variable in reached for x in call.inputs):
            found.append(call)
            reached.update(call.outputs)
    return found


def free(calls: Sequence[Call]) -> None:
    """Drop the values that were kept for the way back, so that holding a loss holds nothing else."""
    for call in calls:
        call.inputs = call.outputs = ()


def is_older_than_trace(number: int) -> bool:
    """Whether a function is being compiled, and the call or variable of this number was made before it began."""
    return context.trace is not None and number < context.trace._first_number


def is_freed(call: Call) -> bool:
    return not call.outputs
