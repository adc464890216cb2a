"""How many threads the kernels and data readers use."""

import math
import os
from pathlib import Path

from demitasse.core.errors import ArgumentError

MOST_THREADS = 1024
_threads: int | None = None
_is_default = True


def set_threads(count: int) -> None:
    """Use `count` threads from now on. Results do not depend on it."""
    global _threads, _is_default
    if not isinstance(count, int) or not 1 <= count <= MOST_THREADS:
        raise ArgumentError(f"got {count!r} threads, but needs a whole number from 1 to {MOST_THREADS}")
    _threads, _is_default = count, False


def get_threads() -> int:
    """Return the number of threads: what was set, else `DEMITASSE_THREADS`, else the cores that we may use."""
    global _is_default
    if _threads is None:
        text = os.environ.get("DEMITASSE_THREADS", "").strip()
        if text and not text.isdecimal():
            raise ArgumentError(f"DEMITASSE_THREADS is {text!r}, but needs to be a whole number")
        set_threads(int(text) if text else min(usable_cores(), MOST_THREADS))
        _is_default = not text
    assert _threads is not None
    return _threads


def share_cores(processes: int) -> None:
    """Leave a like part of the cores to each of so many processes, unless a number of threads was chosen."""
    threads = get_threads()
    if _is_default:
        set_threads(max(1, threads // processes))


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Count the cores in the affinity mask, or in the container's quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:  # cgroup v2, then v1
        try:
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
        except (OSError, ValueError):
            continue
        if quota.isdecimal():  # no limit is "max" or -1
            return max(1, min(cores, math.ceil(int(quota) / int(period))))
    return cores
