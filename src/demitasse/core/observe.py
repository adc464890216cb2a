"""Looking at values inside a function, even though its plan would fuse them away."""

from collections.abc import Iterator
from contextlib import contextmanager

from demitasse.core.context import changed, context
from demitasse.core.errors import ArgumentError
from demitasse.core.tensor import Tensor


class Observer(dict[str, Tensor]):
    def __init__(self, names: frozenset[str]) -> None:
        self.names = names

    def __missing__(self, name: str) -> Tensor:
        if name not in self.names:
            raise ArgumentError(f"{name!r} was not observed; these were: {', '.join(sorted(self.names))}")
        raise ArgumentError(f"no layer or tap named {name!r} has run; `summary` lists the layers' names")


@contextmanager
def observe(*names: str) -> Iterator[dict[str, Tensor]]:
    """Yield a dict that gets the latest output of each named layer or `tap` that runs within the block.

    In a compiled function this adds a store, and changes no arithmetic.
    """
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"observe got {names}, but needs names one by one, such as '0' or 'body.3'")
    observer = Observer(frozenset(names))
    with changed(observers=(*context.observers, observer)):
        yield observer


def tap(name: str, x: Tensor) -> Tensor:
    """Offer `x` to `observe` under `name`, and return it. Every layer does this with its output."""
    for observer in context.observers:
        if name in observer.names:
            observer[name] = x
    return x


def observed_names() -> frozenset[str]:
    return frozenset().union(*[each.names for each in context.observers]) if context.observers else frozenset()
