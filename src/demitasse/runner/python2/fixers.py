"""What we take from fissix, the maintained descendant of 2to3."""

import functools
import tempfile
import threading
from pathlib import Path
from typing import Any

import fissix

# It writes its grammar to the user's cache as it loads, and fails where the home folder is read-only.
with tempfile.TemporaryDirectory() as _folder:
    _usual, fissix.CACHE_DIR = fissix.CACHE_DIR, Path(_folder)
    from fissix.fixes import fix_imports, fix_types, fix_urllib
    from fissix.pgen2 import token
    from fissix.pgen2.parse import ParseError
    from fissix.pgen2.tokenize import TokenError
    from fissix.refactor import RefactoringTool

    fissix.CACHE_DIR = _usual

__all__ = ["MOVED_MODULES", "TYPE_NAMES", "ParseError", "TokenError", "fixed", "token"]

# For each old module, those among which its names are now found.
MOVED_MODULES: dict[str, list[str]] = {
    **{old: [new] for old, new in fix_imports.MAPPING.items()},
    **{old: [new for new, _ in moves] for old, moves in fix_urllib.MAPPING.items()},
}
TYPE_NAMES: dict[str, str] = {old: new for old, new in fix_types._TYPE_MAPPING.items() if new.isidentifier()}

# Its other fixers guess from a name what a value is. We wait until the program runs, and look.
_USED = "except exec funcattrs metaclass methodattrs ne numliterals paren print raise repr sys_exc throw tuple_params"
_lock = threading.Lock()


class _Tool(RefactoringTool):  # type: ignore[misc]
    def log_debug(self, *_: object) -> None:
        """The log is the program's."""


@functools.cache
def _tool() -> _Tool:
    return _Tool([f"fissix.fixes.fix_{name}" for name in _USED.split()])


def fixed(source: str, path: str) -> Any:
    """A tree whose text is the source in Python 3's syntax."""
    with _lock:
        return _tool().refactor_string(source + "\n", path)
