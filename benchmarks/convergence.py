"""Train resnet32 on CIFAR-10 in one framework, from the weights and batches that the other gets too."""

import argparse

import numpy as np
import torch
from twins import twins

import demitasse as dm
from demitasse import data, nn, optim

MOMENTUM, WEIGHT_DECAY = 0.9, 5e-4


def train_ours(model, train, test, schedule, epochs):
    trainer = dm.Trainer(model, nn.cross_entropy, optim.SGD(schedule, MOMENTUM, weight_decay=WEIGHT_DECAY))
    for epoch in range(epochs):
        (result,) = trainer.fit(train, epoch + 1, test=test)
        yield result.loss, result.test["accuracy"]


def train_theirs(model, train, test, schedule, epochs):
    model.to(memory_format=torch.channels_last)
    sgd = torch.optim.SGD(model.parameters(), lr=0, momentum=MOMENTUM, weight_decay=WEIGHT_DECAY)
    for epoch in range(epochs):
        model.train()
        losses = []
        for step, (x, y) in enumerate(train.epoch(epoch), epoch * len(train)):
            sgd.param_groups[0]["lr"] = schedule(step)
            sgd.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(torch.tensor(x)), torch.tensor(y))
            loss.backward()
            sgd.step()
            losses.append(loss.item())
        model.eval()
        with torch.no_grad():
            right = [model(torch.tensor(x)).argmax(1).numpy() == y for x, y in test]
        yield np.mean(losses), np.concatenate(right).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=("demitasse", "torch"))
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    dm.set_threads(args.threads)
    torch.set_num_threads(args.threads)

    pictures = data.cifar10("train")
    mean, std = pictures.mean_and_std()
    train = pictures.shuffle(seed=1).random_crop(32, padding=4, seed=2).random_flip(seed=3)
    train = train.normalize(mean, std).batch(128, drop_last=True)
    test = data.cifar10("test").normalize(mean, std).batch(500)
    schedule = optim.warmup(optim.polynomial_decay(0.1, args.epochs * len(train)), 100)
    theirs, ours = twins("resnet32")
    run, model = (train_theirs, theirs) if args.framework == "torch" else (train_ours, ours)
    for epoch, (loss, accuracy) in enumerate(run(model, train, test, schedule, args.epochs), 1):
        print(f"{args.framework}, epoch {epoch}: training loss {loss:.4f}, test accuracy {accuracy:.4f}", flush=True)


if __name__ == "__main__":
    main()
