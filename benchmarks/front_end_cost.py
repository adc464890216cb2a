"""What going through `import caffe` costs, beside the native API on the same batch.

The two take turns of a tenth of a second. Replay is the engine's call of a plan; the shares are medians over steps.
The last column is for the prototxt as it is, whose DummyData layer draws a batch with NumPy at each step.
"""

import argparse
import time
from collections import Counter
from statistics import median

from peer_torch import WORKLOADS
from workloads import caffe_step, native_step

import demitasse as dm
from demitasse.compiler.replay import Replay

_TURN = 0.1  # seconds
_inside = {"replay": 0.0, "C++": 0.0}


def _timed(part, function):
    def call(*arguments):
        start = time.perf_counter()
        result = function(*arguments)
        _inside[part] += time.perf_counter() - start
        return result

    return call


class _TimedSegment:
    def __init__(self, segment):
        self.run = _timed("C++", segment.run)


class Side:
    def __init__(self, step, plan):
        for _ in range(3):
            step()
        self.step, self.kernels = step, Counter(kernel.name for kernel in plan().kernels)
        self.turns, self.outside = [], {part: [] for part in _inside}
        parts = plan()._main.parts
        parts[:] = [(segment and _TimedSegment(segment), launches) for segment, launches in parts]

    def take_turn(self):
        times = []
        while sum(times) < _TURN:
            _inside.update(dict.fromkeys(_inside, 0.0))
            start = time.perf_counter()
            self.step()
            times.append(time.perf_counter() - start)
            for part, seconds in _inside.items():
                self.outside[part].append(1 - seconds / times[-1])
        self.turns.append(median(times))

    def share_outside(self, part):
        return f"{median(self.outside[part]):.1%}"


def compare(name, seconds):
    sides = [Side(*native_step(name)), Side(*caffe_step(name, fixed_batch=True))]
    sides += [Side(*caffe_step(name))] if WORKLOADS[name].train else []
    native, ours = sides[:2]
    start = time.perf_counter()
    while len(ours.turns) < 5 or time.perf_counter() - start < seconds * len(sides):
        for side in sides:
            side.take_turn()
    more, fewer = ours.kernels - native.kernels, native.kernels - ours.kernels
    changes = [f"{sign}{n} {kernel}" for sign, of in (("+", more), ("-", fewer)) for kernel, n in of.items()]
    return [
        name,
        f"{native.kernels.total()}, {', '.join(changes) or 'the same'}",
        f"{median(a / b for a, b in zip(ours.turns, native.turns, strict=True)):.2f}",
        *(f"{ours.share_outside(part)} ({native.share_outside(part)})" for part in _inside),
        sides[2].share_outside("replay") if sides[2:] else "",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=5, help="of timed steps on each side")
    args = parser.parse_args()
    dm.set_threads(args.threads)
    Replay.__call__ = _timed("replay", Replay.__call__)
    head = ["Workload", "Kernels", "Time over native", "Outside replay (native)", "Outside C++ (native)"]
    print("|", " | ".join([*head, "Outside replay, drawing"]), "|")
    print("| --- " * 6 + "|")
    for name in args.workloads:
        print("|", " | ".join(compare(name, args.seconds)), "|", flush=True)


if __name__ == "__main__":
    main()
