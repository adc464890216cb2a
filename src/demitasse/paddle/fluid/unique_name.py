"""Automatic names. They are what a checkpoint knows a parameter by."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from demitasse.paddle.unsupported import refusing

__all__ = ["UniqueNameGenerator", "generate", "guard", "switch"]
__getattr__ = refusing(__name__, __all__)

Generator = Callable[[str], str]


class UniqueNameGenerator:
    """Gives PREFIX + KEY_N, with a count for each key."""

    def __init__(self, prefix: str | None = None) -> None:
        self.prefix = prefix or ""
        self.ids: Counter[str] = Counter()

    def __call__(self, key: str) -> str:
        self.ids[key] += 1
        return f"{self.prefix}{key}_{self.ids[key] - 1}"


_generator: Generator = UniqueNameGenerator()


def generate(key: str) -> str:
    """KEY_0, then KEY_1, and so on."""
    return _generator(key)


def switch(new_generator: Generator | None = None) -> Generator:
    """Count anew from here on, and return the generator that was in use."""
    global _generator
    old, _generator = _generator, new_generator or UniqueNameGenerator()
    return old


@contextmanager
def guard(new_generator: Generator | str | bytes | None = None) -> Iterator[None]:
    """Count anew within the block, so that a net built twice gets the same names. A text is a prefix for them."""
    given = new_generator.decode() if isinstance(new_generator, bytes) else new_generator
    old = switch(UniqueNameGenerator(given) if isinstance(given, str) else given)
    try:
        yield
    finally:
        switch(old)
