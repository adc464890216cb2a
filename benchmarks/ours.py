"""Time one workload in demitasse, as peer_torch.py does in PyTorch, and print one JSON line."""

import argparse
import json
import resource
import statistics
import sys
import time
from collections import Counter

from peer_torch import WORKLOADS


def make_step(name, threads):
    """Return a function that runs one step, and one that gives its plan. Imports count towards the first step."""
    import numpy as np

    import demitasse as dm

    dm.set_threads(threads)
    shape, train, parameters = WORKLOADS[name]
    model = getattr(dm.models, name)().train(train).build(shape)
    if sum(w.size for w in model.parameters()) != parameters:
        sys.exit(f"{name} does not have the {parameters} parameters of its prototxt")
    generator = np.random.default_rng(0)
    images, labels = generator.standard_normal(shape, np.float32), generator.integers(10, size=shape[0])
    if train:
        sgd = dm.optim.SGD(1e-3, momentum=0.9, weight_decay=5e-4)
        step = dm.train.Step(lambda x, y: dm.nn.cross_entropy(model(x), y), sgd)
        return lambda: float(step(images, labels)), lambda: step.plan
    infer = dm.compile(lambda x: dm.ops.softmax(model(x)))
    return lambda: infer(images), lambda: infer.plan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=5, help="time steps for this long (at least 3 steps)")
    args = parser.parse_args()

    start = time.perf_counter()
    step, plan = make_step(args.workload, args.threads)
    step()
    first_step_s = time.perf_counter() - start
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
