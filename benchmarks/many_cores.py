"""How evenly the kernels' tasks would fill 16 and 64 cores, on a machine that has fewer.

One thread runs and times every task, and each goes to the imagined core that is free first. That shows a lack of
pieces, uneven ones and work done twice. It leaves out memory bandwidth, waits and Python, so it is an upper bound.
"""

import argparse
import statistics

from peer_torch import WORKLOADS
from workloads import caffe_step

import demitasse as dm
from demitasse.backends.selection import active_backend

CORES = 1, 16, 64


def kernel_seconds(step, cores, rounds):
    dm.set_threads(cores)
    step()
    times = {}
    for _ in range(rounds):
        with dm.profile() as profile:
            step()
        for entry in profile.kernels:
            times.setdefault(entry.kernel, []).append(entry.seconds)
    return {kernel: statistics.median(each) for kernel, each in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--slowest", type=int, default=0, help="list so many kernels that would take longest")
    args = parser.parse_args()
    active_backend()._module.rehearse(True)
    print("| Workload | Speed-up on 16 cores, at most | On 64 |\n| --- | --- | --- |")
    for name in args.workloads:
        step, _ = caffe_step(name)
        alone, *shared = (kernel_seconds(step, cores, args.rounds) for cores in CORES)
        gains = (sum(alone.values()) / sum(times.values()) for times in shared)
        print(f"| {name} |", *(f"{gain:.1f}x |" for gain in gains), flush=True)
        for kernel in sorted(alone, key=shared[-1].get, reverse=True)[: args.slowest]:
            times = ", ".join(f"{1e3 * each[kernel]:.3f}" for each in (alone, *shared))
            print(f"    {kernel.name} {kernel.shape}: {times} ms")


if __name__ == "__main__":
    main()
