"""A step of a static Fluid VGG through Executor.run, against a step of its native twin."""

import argparse
import statistics
import time

import numpy as np

import demitasse as dm
from demitasse import models, nn, optim
from demitasse.paddle import fluid
from demitasse.paddle.fluid import layers

BATCH = 128
RATE, MOMENTUM, DECAY = 0.01, 0.9, 2e-4


def vgg(x):
    """The layers of `models.vgg`."""
    for width, rates in (64, [0.3]), (128, [0.4]), *((width, [0.4, 0.4]) for width in (256, 512, 512)):
        for rate in *rates, 0:
            x = layers.batch_norm(layers.conv2d(x, width, 3, padding=1, bias_attr=False), act="relu")
            x = layers.dropout(x, rate) if rate else layers.pool2d(x, 2, pool_stride=2)
    x = layers.batch_norm(layers.fc(layers.dropout(x, 0.5), 512), act="relu")
    return layers.fc(layers.fc(layers.dropout(x, 0.5), 512), 10, act="softmax")


def fluid_step():
    pictures, labels = fluid.data("pictures", [None, 3, 32, 32]), fluid.data("labels", [None, 1], "int64")
    loss = layers.mean(layers.cross_entropy(vgg(pictures), labels))
    fluid.optimizer.Momentum(RATE, MOMENTUM, regularization=fluid.regularizer.L2Decay(DECAY)).minimize(loss)
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    return lambda x, y: executor.run(feed={"pictures": x, "labels": y[:, None]}, fetch_list=[loss])


def native_step():
    return dm.Trainer(models.vgg(), nn.cross_entropy, optim.SGD(RATE, MOMENTUM, weight_decay=DECAY)).step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--steps", type=int, default=3, help="in each round")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; use it with one thread")
    args = parser.parse_args()
    dm.set_threads(args.threads)
    clock = time.process_time if args.cpu_time else time.perf_counter

    generator = np.random.default_rng(0)
    pictures = generator.random((args.steps, BATCH, 3, 32, 32), np.float32)
    labels = generator.integers(10, size=(args.steps, BATCH))

    def seconds(step):
        start = clock()
        for batch in zip(pictures, labels, strict=True):
            step(*batch)
        return (clock() - start) / args.steps

    steps = fluid_step(), native_step()
    pairs = [[seconds(step) for step in steps] for _ in range(args.rounds + 1)][1:]
    ours, plain = (1e3 * statistics.median(side) for side in zip(*pairs, strict=True))
    extra = statistics.median(a / b for a, b in pairs) - 1
    print(f"vgg: {ours:.0f} ms a step through Executor.run, {plain:.0f} natively; {extra:+.1%}")


if __name__ == "__main__":
    main()
