"""Writing files so that a crash or a full disk never leaves half of one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from demitasse.core.errors import DemitasseError, WriteError
from demitasse.ranks.joining import write_once


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Make `data` the content of `path`, or raise WriteError and leave the old file as it was.

    Of ranks that all write one path, only the first does.
    """

    def write() -> None:
        with replacing(path) as temporary:
            temporary.write_bytes(data)

    write_once(path, write)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty temporary file beside `path`, which takes its place if the block succeeds.

    The folder must exist. An OSError, in the block or after it, becomes a WriteError.
    """
    target = Path(os.path.realpath(path))  # write through a link, as `open` would
    temporary = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        temporary.touch(exist_ok=False)  # not `tempfile`, whose files ignore the umask
        yield temporary
        _flush(temporary, os.O_RDWR)
        temporary.replace(target)
    except DemitasseError:
        raise
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
    with suppress(OSError):  # this makes the new name survive a power cut, but not every system can flush a folder
        _flush(target.parent, os.O_RDONLY)


def _flush(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
