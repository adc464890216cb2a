"""Lines for the user. Paths and class names pass through here, so that they stay text."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from demitasse.core.errors import DemitasseError, DemitasseWarning
from demitasse.ranks.joining import is_follower, reports

# Control characters, line separators, what reorders text, and a file name's undecodable bytes.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out, as Python would, what a terminal might obey or could not show."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1].replace(r"\udc", r"\x"), text)


def say(line: str) -> None:
    if not is_follower():
        _write(printable(line), sys.stdout)


def tell(kind: str, message: object) -> None:
    """Write an error, a warning or a note to stderr. Only an indented line continues a message."""
    if kind == "error" or not is_follower():
        _write("\n  ".join(map(printable, f"{kind}: {message}".split("\n  "))), sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _write(text: str, stream: TextIO) -> None:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


@contextmanager
def plain_reports() -> Iterator[None]:
    """Show each warning once, as one line, and end with status 1 on an error of ours."""
    shown: set[str] = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            tell("warning", message)

    with warnings.catch_warnings():
        warnings.simplefilter("always", DemitasseWarning)
        warnings.showwarning = show
        try:
            yield
        except DemitasseError as error:
            if reports(error):
                tell("error", error)
            sys.exit(1)
        except MemoryError as error:
            if reports(error):
                tell("error", "there is not enough memory; in training, try a smaller --batch or --size")
            sys.exit(1)
