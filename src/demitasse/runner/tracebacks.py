"""What an uncaught exception shows: the program's own frames, and a hint if the program looks like Python 2."""

import os
import sys
from collections.abc import Callable
from types import TracebackType

from demitasse.runner.python2.hints import suggests_python_2

_FOLDER = os.path.dirname(__file__) + os.sep
_MACHINERY = "runpy", "importlib._bootstrap", "importlib._bootstrap_external"


def install(reads_python_2: Callable[[], bool]) -> None:
    show = sys.excepthook

    def show_plainly(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        _tidy(error, set())
        show(kind, error, error.__traceback__)
        if not reads_python_2() and suggests_python_2(error):
            cure = "try `demitasse run --py2 SCRIPT`, with the flag before the script's name"
            print(f"hint: this looks like Python 2; {cure}", file=sys.stderr)

    sys.excepthook = show_plainly


def _tidy(error: BaseException | None, seen: set[int]) -> None:
    if error is not None and id(error) not in seen:
        seen.add(id(error))
        error.__traceback__ = _without_ours(error.__traceback__)
        _tidy(error.__cause__, seen)
        _tidy(error.__context__, seen)


def _without_ours(entry: TracebackType | None) -> TracebackType | None:
    entries = []
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    kept = None
    for entry in reversed(entries):
        frame = entry.tb_frame
        if not frame.f_code.co_filename.startswith(_FOLDER) and frame.f_globals.get("__name__") not in _MACHINERY:
            kept = TracebackType(kept, frame, entry.tb_lasti, entry.tb_lineno)
    return kept
