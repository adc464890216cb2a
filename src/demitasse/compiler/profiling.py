"""`profile`: where the time of a block goes, kernel by kernel."""

import functools
import json
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from demitasse.backends.selection import active_backend
from demitasse.compiler.kernel_info import KernelInfo, describe
from demitasse.compiler.running import Timing
from demitasse.core.context import changed, context
from demitasse.core.threads import get_threads

_HEADINGS = "calls", "ms a call", "share", "GFLOP/s", "of peak", "kernel", "result", "layers"
_NUMBER_COLUMNS = 5
_MOST_NAMES = 3  # of layers or ops, in a row
_PLACE = re.compile(r", .*:\d+\)$")  # the file and line that end a layer's name


@dataclass(frozen=True)
class KernelTime:
    """The time that one `kernel` took under `profile`: its number of `calls`, and the sum of their `seconds`."""

    kernel: KernelInfo
    calls: int
    seconds: float


class Profile:
    """The times that `profile` took. Printing it gives a table."""

    def __init__(self) -> None:
        self._timings: list[Timing] = []
        self._backend, self._threads = active_backend(), get_threads()
        self._start = time.perf_counter()
        self._end: float | None = None

    @property
    def seconds(self) -> float:
        """The length of the block, with all that ran between the kernels."""
        return (self._end or time.perf_counter()) - self._start

    @property
    def kernels(self) -> list[KernelTime]:
        """In the order in which they first ran."""
        durations: dict[KernelInfo, list[float]] = {}
        for kernel, timing in self._described():
            durations.setdefault(kernel, []).append(timing.seconds)
        return [KernelTime(kernel, len(each), sum(each)) for kernel, each in durations.items()]

    @functools.cached_property
    def peak_flops(self) -> float | None:
        """What these threads reach in a second of nothing but multiply-adds. None for the "reference" kernels."""
        return self._backend.peak_flops(self._threads)

    def trace(self) -> str:
        """Every call of a kernel, as JSON in Chrome's trace format, which Perfetto and chrome://tracing open."""
        events = [
            {
                "name": f"{kernel.name}: {_purpose(kernel)}",
                "cat": kernel.name,
                "ph": "X",  # an event with a duration; times are in microseconds
                "ts": 1e6 * (timing.start - self._start),
                "dur": 1e6 * timing.seconds,
                "pid": os.getpid(),
                "tid": 0,
                "args": asdict(kernel),
            }
            for kernel, timing in self._described()
        ]
        return json.dumps({"traceEvents": events})

    def __str__(self) -> str:
        kernels, whole = self.kernels, self.seconds
        rows = [_HEADINGS, *(self._row(entry, whole) for entry in kernels)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        aligned = [str.rjust] * _NUMBER_COLUMNS + [str.ljust] * (len(widths) - _NUMBER_COLUMNS)
        lines = ["  ".join(fit(cell, n) for fit, cell, n in zip(aligned, row, widths, strict=True)) for row in rows]

        by_name: Counter[str] = Counter()
        for entry in kernels:
            by_name.update({entry.kernel.name: entry.seconds})
        shares = [*by_name.most_common(), ("outside the kernels", whole - by_name.total())]
        peak = f", peak {self.peak_flops / 1e9:.0f} GFLOP/s" if self.peak_flops else ""
        summary = f"{1e3 * whole:.1f} ms in all; kernels {self._backend.name}, threads {self._threads}{peak}"
        totals = [f"{seconds / whole:6.1%}  {name}" for name, seconds in shares]
        return "\n".join([*map(str.rstrip, lines), "", summary, *totals])

    def _row(self, entry: KernelTime, whole: float) -> tuple[str, ...]:
        kernel = entry.kernel
        rate = kernel.flops * entry.calls / entry.seconds if entry.seconds else 0
        return (
            str(entry.calls),
            f"{1e3 * entry.seconds / entry.calls:.3f}",
            f"{entry.seconds / whole:.1%}",
            f"{rate / 1e9:.1f}" if rate else "",
            f"{rate / self.peak_flops:.0%}" if rate and self.peak_flops else "",
            f"reference ({kernel.ops[0]})" if kernel.name == "reference" else kernel.name,
            "x".join(map(str, kernel.shape)),
            _purpose(kernel),
        )

    def _described(self) -> Iterator[tuple[KernelInfo, Timing]]:
        known = functools.cache(describe)
        return ((known(timing.launch, timing.layer), timing) for timing in self._timings)


def _purpose(kernel: KernelInfo) -> str:
    """Its layers or, if it serves none, its ops."""
    names = [_PLACE.sub(")", layer) for layer in kernel.layers] or list(dict.fromkeys(kernel.ops))
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more} more" * (more > 0)


@contextmanager
def profile() -> Iterator[Profile]:
    """Time every kernel that this thread runs within the block, compiled or eager, from any front end.

    Run a step or two beforehand, or the making of its plans counts as time outside the kernels.
    """
    taken = Profile()
    try:
        with changed(timings=taken._timings):
            yield taken
    finally:
        taken._end = time.perf_counter()
        if context.timings is not None:  # an outer profile
            context.timings.extend(taken._timings)
