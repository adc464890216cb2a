"""A step of the v2 example's VGG, from a shuffled reader of tuples, against the native VGG's on a ready batch."""

import argparse
import importlib
import statistics
import sys
import time
from pathlib import Path

import numpy as np

import demitasse as dm
from demitasse import models, nn, optim

BATCH = 128


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--steps", type=int, default=3, help="in each round")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    dm.set_threads(args.threads)
    dm.runner.enable()
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples/paddle_v2"))
    paddle, example = importlib.import_module("paddle.v2"), importlib.import_module("picture_nets")

    generator = np.random.default_rng(0)
    pictures = generator.random((args.steps * BATCH, 3, 32, 32), np.float32)
    labels = generator.integers(10, size=len(pictures))
    samples = list(zip(pictures.reshape(len(pictures), -1), labels.tolist(), strict=True))
    reader = paddle.batch(paddle.reader.shuffle(lambda: samples, len(samples)), BATCH)
    trainer = example.build("vgg", 10, BATCH, 10**6)[2]
    native = dm.Trainer(models.vgg(), nn.cross_entropy, optim.SGD(0.1, 0.9, weight_decay=2e-4))

    def natively():
        for start in range(0, len(pictures), BATCH):
            native.step(pictures[start : start + BATCH], labels[start : start + BATCH])

    def seconds(work):
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) / args.steps

    pairs = [(seconds(lambda: trainer.train(reader)), seconds(natively)) for _ in range(args.rounds + 1)][1:]
    ours, plain = (1e3 * statistics.median(side) for side in zip(*pairs, strict=True))
    extra = statistics.median(a / b for a, b in pairs) - 1
    print(f"vgg: {ours:.0f} ms a step through paddle.v2, {plain:.0f} natively; {extra:+.1%}")


if __name__ == "__main__":
    main()
