"""How time and memory follow the threads, the batch and the depth, and what a busy process beside us costs."""

import argparse
import subprocess
import sys
import time

from peer_torch import WORKLOADS
from turns import alternate, ratio, sides
from workloads import our_step, peer_step


def residual_step(batch, blocks):
    """A training step of so many of resnet32's middle blocks."""
    import numpy as np

    import demitasse as dm
    from demitasse.models import blocks as parts
    from demitasse.models import resnet

    dm.set_threads(2)
    body = resnet._stages(resnet._basic, 32, {32: blocks})
    model = dm.nn.Sequential(*parts.conv_bn(32, 3), *body, *parts.pooled_classifier(10))
    step = dm.train.Step(lambda x, y: dm.nn.cross_entropy(model(x), y), dm.optim.SGD(1e-4, momentum=0.9))
    images, labels = np.random.default_rng(0).standard_normal((batch, 3, 16, 16), np.float32), np.arange(batch) % 10
    return lambda: float(step(images, labels))


def threads():
    for name in "vgg", "resnet50":
        one, two = alternate([(our_step, name, 1), (our_step, name, 2)], 5 if WORKLOADS[name].train else 15, 0.5)
        print(f"{name}: two threads are {ratio(one.times, two.times)} as fast as one", flush=True)


def size():
    idle, base, *grown = alternate([(residual_step, *s) for s in [(2, 1), (64, 8), (640, 8), (64, 80)]], 7, 0.5)
    for what, side in zip(["batch", "depth"], grown, strict=True):
        memory = (side.peak_mb - idle.peak_mb) / (base.peak_mb - idle.peak_mb)
        print(f"ten times the {what}: time {ratio(side.times, base.times)}, memory {memory:.1f}x", flush=True)


def planning():
    def first_step(blocks):
        start = time.perf_counter()
        residual_step(2, blocks)()
        return time.perf_counter() - start

    first_step(1)
    shallow, deep = zip(*((first_step(15), first_step(150)) for _ in range(3)), strict=True)
    print(f"ten times the depth: building and planning {ratio(deep, shallow)}, {min(deep):.1f} s for 301 convolutions")


def busy():
    for name, mode in ("lenet", "channels_last"), ("resnet32", "channels_last"), ("resnet50", "onnxruntime"):
        with sides((our_step, name, 2), (peer_step, name, 2, mode)) as both:
            for side in both * 5:
                side.take_turn(0.5)
                with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
                    try:
                        side.take_turn(0.5)
                    finally:
                        neighbour.kill()
        ours, peer = (ratio(side.times[1::2], side.times[::2]) for side in both)
        print(f"{name}: beside a busy process we take {ours} as long, and {mode} {peer}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (threads, size, planning, busy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for name in parser.parse_args().parts:
        parts[name]()
