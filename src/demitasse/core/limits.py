"""Limits far above real use. Past one, a request is refused before it takes the memory or the stack."""

import functools

from demitasse.core.errors import LimitError

DEEPEST_NESTING = 100  # of Modules, and of a compiled function's arguments
_FITS_ANYWHERE = 2**28  # bytes. Asking the system would add to every start-up.


def require_room(size: int, what: str) -> None:
    """One tensor, or a plan's work space, must fit the machine's memory."""
    if size > _FITS_ANYWHERE and size > machine_bytes():
        gibibytes = f"{size / 2**30:,.1f}" if size < 2**90 else f"about 2**{int(size).bit_length() - 30}"
        raise LimitError(f"{what} needs {gibibytes} GiB, but this machine has {machine_bytes() / 2**30:,.1f}")


def require_shallow(depth: int, what: str) -> None:
    if depth > DEEPEST_NESTING:
        raise LimitError(f"{what} are nested more than {DEEPEST_NESTING} deep, or contain themselves")


@functools.cache
def machine_bytes() -> int:
    import psutil

    return psutil.virtual_memory().total
