"""Errors point to the line of the user's program that made an operator."""

from collections.abc import Iterator
from contextlib import contextmanager

from demitasse.core.context import changed, located
from demitasse.core.errors import DemitasseError


def label(type: str, origin: tuple[str, int]) -> str:
    return f"{type} ({origin[0]}:{origin[1]})"


@contextmanager
def blamed(where: str) -> Iterator[None]:
    """Every error of the block starts with this operator's label, once."""
    try:
        with changed(layer=where):
            yield
    except DemitasseError as error:
        if str(error).startswith("layer "):
            raise
        raise located(error, "", where) from None
