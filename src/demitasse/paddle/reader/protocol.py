"""What a reader is, and the errors for what is mistaken for one."""

import inspect
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from demitasse.core.errors import DTypeError
from demitasse.core.warning import warn

Reader = Callable[[], Iterable[Any]]
Samples = Generator[Any, None, None]

_DEFINITION = "a function of no arguments that returns a fresh generator"


def require_reader(reader: object, who: str) -> None:
    """Raise an error unless `reader` is one. `who` names the function that got it."""
    if callable(reader):
        return
    if isinstance(reader, Iterator):
        got = "a generator" if inspect.isgenerator(reader) else "an iterator"
        cure = "It would be empty after one pass. Pass the function itself: `samples`, not `samples()`"
    else:
        got = "None" if reader is None else f"a value of type {type(reader).__name__}"
        cure = "Pass `lambda: samples`" if isinstance(reader, Iterable) else "Pass such a function"
    raise DTypeError(f"{who} got {got} where a reader is needed, which is {_DEFINITION}. {cure}")


def one_pass(reader: Reader, who: str) -> Samples:
    """Yield what a reader gives."""
    samples = reader()
    name = getattr(reader, "__name__", type(reader).__name__)
    if inspect.isgenerator(samples) and inspect.getgeneratorstate(samples) == inspect.GEN_CLOSED:
        message = f"the reader {name} gave {who} a generator that is used up, so this pass is empty"
        warn(f"{message}; a reader is {_DEFINITION}")
    if not isinstance(samples, Iterable) and not hasattr(samples, "__getitem__"):
        if callable(samples):
            raise DTypeError(f"{who} got {name}, which makes a reader but is not one. Pass `{name}()`")
        raise DTypeError(f"{who} got the reader {name}, which returned {samples!r}. A reader is {_DEFINITION}")
    # `yield from` would close a generator that its reader keeps, and that the next pass means to go on with.
    for sample in samples:  # noqa: UP028
        yield sample
