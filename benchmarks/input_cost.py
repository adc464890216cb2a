"""What reading and augmenting CIFAR-10 adds to a training step, against one fixed batch. The two take turns."""

import argparse
import statistics
import time

import demitasse as dm
from demitasse import data, models, nn, optim


def seconds(trainer, next_batch, steps):
    start = time.perf_counter()
    for _ in range(steps):
        trainer.step(*next_batch())
    return (time.perf_counter() - start) / steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["vgg", "resnet32", "lenet"])
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    dm.set_threads(args.threads)
    pictures = data.cifar10("train")
    train = pictures.shuffle().random_crop(32, padding=4).random_flip().normalize(*pictures.mean_and_std()).batch(128)
    for name in args.models:
        trainer = dm.Trainer(getattr(models, name)(), nn.cross_entropy, optim.SGD(1e-3, 0.9, weight_decay=5e-4))
        stream = (batch for epoch in range(10**6) for batch in train.epoch(epoch) if len(batch[1]) == 128)
        fixed = next(stream)
        trainer.step(*fixed)
        steps = max(1, round(0.5 / seconds(trainer, lambda batch=fixed: batch, 1)))
        pairs = [
            (seconds(trainer, stream.__next__, steps), seconds(trainer, lambda batch=fixed: batch, steps))
            for _ in range(args.rounds)
        ]
        fed, still = (1e3 * statistics.median(side) for side in zip(*pairs, strict=True))
        extra = statistics.median(a / b for a, b in pairs) - 1
        print(f"{name}: {fed:.1f} ms a step with augmentation, {still:.1f} on a fixed batch; {extra:+.1%}", flush=True)


if __name__ == "__main__":
    main()
