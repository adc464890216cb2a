"""Where the time goes, by type of operator. While it is on, programs run an operator at a time, and so more slowly."""

import os
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from demitasse.core.errors import ArgumentError
from demitasse.io.atomic import write_atomically
from demitasse.paddle.fluid.graph.stopwatch import stopwatch
from demitasse.paddle.unsupported import refusing

__all__ = ["cuda_profiler", "profiler", "reset_profiler", "start_profiler", "stop_profiler"]
__getattr__ = refusing(__name__, __all__)

_COLUMNS: dict[str, Callable[[list[float]], float]] = {"total": sum, "min": min, "max": max, "ave": statistics.fmean}
_ORDERS: dict[str | None, Callable[[list[float]], float]] = {
    None: lambda times: 0,
    "default": lambda times: 0,
    "calls": len,
}
_ORDERS.update(_COLUMNS.items())


def start_profiler(state: str, tracer_option: str = "Default") -> None:
    """Start timing. `state` is "CPU", "GPU" or "All"."""
    if state not in ("CPU", "GPU", "All"):
        raise ArgumentError(f"start_profiler got the state {state!r}, but needs 'CPU', 'GPU' or 'All'")
    stopwatch.times = stopwatch.times or {}


def reset_profiler() -> None:
    """Forget the times so far."""
    if stopwatch.times:
        stopwatch.times.clear()


def stop_profiler(sorted_key: str | None = None, profile_path: str | os.PathLike[str] = "/tmp/profile") -> None:
    """Print the table, and write it to `profile_path`. It is sorted by "calls", "total", "max", "min" or "ave"."""
    if sorted_key not in _ORDERS:
        raise ArgumentError(f"stop_profiler got sorted_key={sorted_key!r}, but needs one of {list(_ORDERS)}")
    times, stopwatch.times = stopwatch.times, None
    if times is not None:
        lines = [f"{'Event':32}{'Calls':>8}" + "".join(f"{name.title() + ', ms':>12}" for name in _COLUMNS)]
        for name, each in sorted(times.items(), key=lambda item: -_ORDERS[sorted_key](item[1])):
            lines.append(f"{name:32}{len(each):8}" + "".join(f"{1e3 * of(each):12.3f}" for of in _COLUMNS.values()))
        print(*lines, sep="\n")
        write_atomically(profile_path, "\n".join([*lines, ""]).encode())


@contextmanager
def profiler(
    state: str,
    sorted_key: str | None = None,
    profile_path: str | os.PathLike[str] = "/tmp/profile",
    tracer_option: str = "Default",
) -> Iterator[None]:
    """`start_profiler` and `stop_profiler`, around a block."""
    start_profiler(state, tracer_option)
    try:
        yield
    finally:
        stop_profiler(sorted_key, profile_path)


@contextmanager
def cuda_profiler(output_file: str, output_mode: str | None = None, config: Any = None) -> Iterator[None]:
    """The same as `profiler`, with the table in `output_file`."""
    with profiler("GPU", "total", output_file):
        yield
