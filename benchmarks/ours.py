"""Time one workload through `import caffe`, as peer_torch.py does in PyTorch, and print one JSON line."""

import argparse
import json
import os
import resource
import statistics
import sys
import time
from collections import Counter

from peer_torch import WORKLOADS
from workloads import caffe_step, native_step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=5, help="time steps for this long (at least 3 steps)")
    parser.add_argument("--native", action="store_true", help="use the native API instead of `import caffe`")
    args = parser.parse_args()

    start = time.perf_counter()
    os.environ["DEMITASSE_THREADS"] = str(args.threads)
    step, plan = (native_step if args.native else caffe_step)(args.workload)
    step()
    first_step_s = time.perf_counter() - start
    for _ in range(1 if sys.modules["demitasse"].get_device() == "cpu" else 10):
        step()
    times = []
    while len(times) < 3 or sum(times) < args.seconds:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    rss_unit = 2**20 if sys.platform == "darwin" else 2**10
    result = {
        "workload": args.workload,
        "mode": sys.modules["demitasse"].backends.current(),
        "threads": args.threads,
        "steps": len(times),
        "median_ms": round(1e3 * statistics.median(times), 3),
        "min_ms": round(1e3 * min(times), 3),
        "peak_rss_mb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / rss_unit),
        "first_step_s": round(first_step_s, 2),
        "kernels": plan() and Counter(kernel.name for kernel in plan().kernels),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
