"""The share of a step that the checks on labels, loss and gradients take, by the profiler."""

import argparse
import statistics
import time

from peer_torch import WORKLOADS
from workloads import caffe_step

import demitasse as dm


def share_of_checks(step):
    start = time.perf_counter()
    with dm.profile() as profile:
        step()
        seconds = time.perf_counter() - start
    return sum(entry.seconds for entry in profile.kernels if entry.kernel.name.startswith("check")) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=15)
    args = parser.parse_args()
    dm.set_threads(2)
    print("| Workload | Checks, median share of a step |\n| --- | --- |")
    for name in (name for name, workload in WORKLOADS.items() if workload.train):
        step, _ = caffe_step(name)
        step(), step()
        print(f"| {name} | {statistics.median(share_of_checks(step) for _ in range(args.steps)):.2%} |", flush=True)


if __name__ == "__main__":
    main()
