"""Limits far above real use. Past one, a request is refused before it takes the memory or the stack."""

import os

from demitasse.core.errors import LimitError

MOST_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")  # of one tensor, or of a plan's work space
DEEPEST_NESTING = 100  # of Modules, and of a compiled function's arguments


def require_room(size: int, what: str) -> None:
    if size > MOST_BYTES:
        gibibytes = f"{size / 2**30:,.1f}" if size < 2**90 else f"about 2**{int(size).bit_length() - 30}"
        raise LimitError(f"{what} needs {gibibytes} GiB, but this machine has {MOST_BYTES / 2**30:,.1f}")


def require_shallow(depth: int, what: str) -> None:
    if depth > DEEPEST_NESTING:
        raise LimitError(f"{what} are nested more than {DEEPEST_NESTING} deep, or contain themselves")
