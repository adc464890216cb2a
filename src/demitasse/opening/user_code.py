"""Mistakes in the user's own Python files."""

import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from demitasse.core.errors import DataError, DemitasseError


def _is_the_users(file: str) -> bool:
    libraries = str(Path(__file__).parents[1]), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))
    return Path(file).is_absolute() and not any(Path(file).is_relative_to(folder) for folder in libraries)


@contextmanager
def blamed_on_user() -> Iterator[None]:
    """Turn an error that passed through a file of the user's into one of ours, with the line."""
    try:
        yield
    except Exception as error:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        problem = str(error) if isinstance(error, DemitasseError) else f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and error.filename:
            places, problem = [(error.filename, error.lineno)], f"SyntaxError: {error.msg}"
        if not (own := [f"{file}, line {line}" for file, line in places if _is_the_users(file)]):
            raise
        raise DataError(f"{own[-1]}: {problem}") from error
