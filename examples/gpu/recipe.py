"""What train.py and its twin in PyTorch share: the options, the data, every random crop, the rates and the report."""

import argparse
import json
import time
from typing import NamedTuple

import numpy as np

STARTED = time.perf_counter()  # both import this first
SIDE, PADDING = 32, 4
MEAN, STD = np.float32([0.4914, 0.4822, 0.4465]), np.float32([0.2470, 0.2435, 0.2616])
MOMENTUM, WEIGHT_DECAY = 0.9, 5e-4
TEST_BATCH = 500

# For each shift, the rows or columns of a picture that a crop shows, reflected at the edges; then the same, mirrored.
_SHIFTED = np.lib.stride_tricks.sliding_window_view(np.pad(np.arange(SIDE), PADDING, "reflect"), SIDE)
LINES = np.concatenate([_SHIFTED, _SHIFTED[:, ::-1]]).astype(np.int32)


class Defaults(NamedTuple):
    epochs: int
    batch: int
    rate: float  # at its peak


MODELS = {"resnet9": Defaults(10, 512, 0.4), "vgg": Defaults(30, 128, 0.1)}


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", choices=MODELS, default="resnet9")
    parser.add_argument("--precision", choices=("bf16", "tf32"), default="bf16")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--epochs", type=int, help="default: 10 for resnet9, 30 for vgg")
    parser.add_argument("--batch", type=int, help="default: 512 for resnet9, 128 for vgg")
    parser.add_argument("--data", metavar="FILE", help="an .npz with train_x, train_y, test_x and test_y, for CIFAR-10")
    args = parser.parse_args()
    defaults = MODELS[args.model]
    args.epochs, args.batch = args.epochs or defaults.epochs, args.batch or defaults.batch
    args.rate = defaults.rate * args.batch / defaults.batch
    return args


def load(file, split):
    """Return pictures of (N, 32, 32, 3), from 0 to 1, and their labels. A file holds them as bytes."""
    if file:
        with np.load(file) as arrays:
            return arrays[f"{split}_x"] / np.float32(255), arrays[f"{split}_y"]
    from demitasse import data

    pictures, labels = map(np.concatenate, zip(*data.cifar10(split).batch(10_000), strict=True))
    return np.ascontiguousarray(pictures.transpose(0, 2, 3, 1)), labels


def draws(args, count):
    """For each step, three rows: the pictures, and for each the LINES of its rows and of its columns."""
    generator, steps = np.random.default_rng(0), count // args.batch
    for _ in range(args.epochs):
        choices = [
            generator.permutation(count),
            *(generator.integers(n, size=count) for n in (len(_SHIFTED), len(LINES))),
        ]
        yield from np.split(np.int32(choices)[:, : steps * args.batch], steps, axis=1)


def schedule(args, count):
    """The rate rises for a quarter of the steps, and then falls to nothing."""
    steps = args.epochs * (count // args.batch)
    return lambda step: args.rate * min((step + 1) / (steps / 4), (steps - step) / (steps * 3 / 4), 1)


def run(args, count, step, predict, test):
    """Train, test and report. `step` returns the loss, and `predict` the classes of some pictures."""
    batches = draws(args, count)
    loss = float(step(next(batches)))  # the first step compiles and tunes, and so belongs to the start-up
    ready = time.perf_counter()
    for batch in batches:
        loss = step(batch)
    loss, trained = float(loss), time.perf_counter()
    pictures, labels = test
    guesses = [predict(pictures[start : start + TEST_BATCH]) for start in range(0, len(labels), TEST_BATCH)]
    report = {
        "accuracy": round(100 * float(np.mean(np.concatenate(guesses) == labels)), 2),
        "last_loss": round(loss, 4),
        "training_s": round(trained - ready, 2),
        "with_start_up_s": round(time.perf_counter() - STARTED, 2),
    }
    print(json.dumps(report))
