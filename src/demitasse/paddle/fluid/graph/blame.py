"""Errors and warnings point to the line of the user's program that made an operator."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from demitasse.core.context import changed, located
from demitasse.core.errors import DemitasseError

_PACKAGE = str(Path(__file__).parents[3])


def user_line() -> tuple[str, int]:
    """The file and line of the call that led here from outside the package."""
    frame = inspect.currentframe()
    while frame and frame.f_back and _is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)


def _is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE) or file.endswith("contextlib.py")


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
