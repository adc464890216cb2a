"""How far a download has come, on stderr: a bar on a terminal, and a line for each tenth elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

BYTES_BETWEEN_LINES = 10_000_000  # if the server does not tell the size


@contextmanager
def progress(name: str, address: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of bytes that have just arrived."""
    print(f"downloading {address}", file=sys.stderr, flush=True)
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

        columns = BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
        with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
            yield partial(bar.advance, bar.add_task("", total=total))
        return

    from rich.filesize import decimal

    done = 0

    def stage() -> int:
        return 10 * done // total if total else done // BYTES_BETWEEN_LINES

    def advance(count: int) -> None:
        nonlocal done
        before, done = stage(), done + count
        if stage() > before:
            figures = f"{min(100 * done // total, 100)}% of {decimal(total)}" if total else decimal(done)
            print(f"  {name}: {figures}", file=sys.stderr, flush=True)

    yield advance
