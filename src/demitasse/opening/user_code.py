"""Mistakes in the user's own Python files."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from demitasse.core.errors import DataError, DemitasseError


@contextmanager
def blamed_on_user(file: str | os.PathLike[str] | None) -> Iterator[None]:
    """Turn an error that passed through the file into one of ours, with the line."""
    try:
        yield
    except Exception as error:
        if not file:
            raise
        path = os.path.abspath(os.path.expanduser(file))
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        if isinstance(error, SyntaxError) and error.filename == path:
            raise DataError(f"{file}, line {error.lineno}: SyntaxError: {error.msg}") from error
        if not lines:
            raise
        kind = "" if isinstance(error, DemitasseError) else f"{type(error).__name__}: "
        raise DataError(f"{file}, line {lines[-1]}: {kind}{error}") from error
