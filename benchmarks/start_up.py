"""From the start of a process to the end of lenet's first training step, beside eager PyTorch. They take turns."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from turns import ratio

PROGRAMS = {
    "eager PyTorch": "peer_step('lenet', 2, 'eager')()",
    "import caffe": "our_step('lenet', 2)()",
    "native API": "our_step('lenet', 2, native=True)()",
}


def seconds(program):
    """Up to a line that the program prints, so that ending the process does not count."""
    command = [sys.executable, "-c", f"from workloads import *; {program}; print(flush=True)"]
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE) as process:
        if not process.stdout.readline():
            raise SystemExit(f"{program} failed")
        return time.perf_counter() - start


if __name__ == "__main__":
    _, *rounds = ([seconds(program) for program in PROGRAMS.values()] for _ in range(8))  # the first fills the caches
    peer, *_ = each = list(zip(*rounds, strict=True))
    for name, times in zip(PROGRAMS, each, strict=True):
        print(f"{name}: {statistics.median(times):.2f} s" + f"; {ratio(peer, times)} as fast" * (times is not peer))
