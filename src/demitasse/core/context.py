"""The state of this thread that decides what calling an op does."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from demitasse.core.errors import DemitasseError

if TYPE_CHECKING:
    from demitasse.core.tensor import Tensor
    from demitasse.core.trace import Trace
    from demitasse.core.variable import Variable


class _Context(threading.local):
    trace: "Trace | None" = None  # ops are noted here instead of running
    recording: bool = False  # ops leave their calls on their results, for `vjp`
    layer: str = ""  # named in errors and plans
    explaining: bool = False  # a failed call is being repeated, to find out why
    observers: tuple[Any, ...] = ()
    journal: dict[Any, Any] | None = None  # how to undo each assignment of a transaction
    stand_ins: "dict[Variable, Tensor] | None" = None  # tensors that Variables read as, and that take their assignments
    backend: Any = None  # in place of the default
    timings: list[Any] | None = None  # of the kernels that run while a profile is open


context = _Context()


class changed:  # not a generator, since every replay passes through several
    """Set fields of the context for the length of a block."""

    __slots__ = ("_before", "_values")

    def __init__(self, **values: Any) -> None:
        self._values = values

    def __enter__(self) -> None:
        self._before = {name: getattr(context, name) for name in self._values}
        vars(context).update(self._values)

    def __exit__(self, *error: object) -> None:
        vars(context).update(self._before)


def record(enabled: bool = True) -> AbstractContextManager[None]:
    """Within this block, ops remember their inputs so that `vjp` can go back through them.

    `record(False)` pauses that.
    """
    return changed(recording=enabled)


def located(error: DemitasseError, what: str, layer: str | None = None) -> DemitasseError:
    """Return the error with the layer, or failing that `what`, before its message."""
    layer = context.layer if layer is None else layer
    return type(error)(f"{f'layer {layer}' if layer else what}: {error}")


@contextmanager
def locating(what: str) -> Iterator[None]:
    """Raise the block's errors `located`."""
    try:
        yield
    except DemitasseError as error:
        raise located(error, what) from None
