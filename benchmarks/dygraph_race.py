"""Race LeNet's training step in Fluid's dygraph mode against PyTorch's eager mode.

A step takes NumPy arrays, and is forward, loss, backward, momentum SGD with weight decay, clearing the gradients and
reading the loss. All sides start from the same weights and get the same batches; the script stops if their losses
differ. PyTorch runs as it comes, and also channels-last with its fused update. The sides take turns, and a ratio is the
median, over the turns, of PyTorch's median step over ours. Run nothing else meanwhile.
"""

import argparse
from statistics import median

import numpy as np
import torch
from lstm_race import take_turn
from peer_torch import build
from race import processor

import demitasse as dm
from demitasse.paddle import fluid
from demitasse.paddle.fluid import dygraph, layers

BATCH, RATE, MOMENTUM, DECAY = 64, 0.01, 0.9, 5e-4
STEPS_A_TURN = 20


def draw_batches(generator):
    return [
        (generator.standard_normal((BATCH, 1, 28, 28), np.float32), generator.integers(0, 10, BATCH))
        for _ in range(STEPS_A_TURN)
    ]


class LeNet(dygraph.Layer):
    def __init__(self):
        super().__init__()
        self.features = dygraph.Sequential(
            dygraph.Conv2D(1, 20, 5),
            dygraph.Pool2D(2, "max", 2),
            dygraph.Conv2D(20, 50, 5),
            dygraph.Pool2D(2, "max", 2),
        )
        self.classifier = dygraph.Sequential(dygraph.Linear(800, 500, act="relu"), dygraph.Linear(500, 10))

    def forward(self, pictures):
        return self.classifier(layers.reshape(self.features(pictures), [-1, 800]))


class Ours:
    def __init__(self, weights, compiled):
        self.model = LeNet()
        for parameter, values in zip(self.model.parameters(), weights, strict=True):
            parameter.set_value(values.T if values.ndim == 2 else values)
        decay = fluid.regularizer.L2Decay(DECAY)
        self.optimizer = fluid.optimizer.Momentum(RATE, MOMENTUM, self.model.parameters(), regularization=decay)
        self.train = dygraph.compile(self.train) if compiled else self.train

    def prepare(self, pictures, labels):
        return pictures, labels[:, None]

    def train(self, pictures, labels):
        loss = layers.mean(layers.softmax_with_cross_entropy(self.model(pictures), labels))
        loss.backward()
        self.optimizer.minimize(loss)
        self.model.clear_gradients()
        return loss

    def step(self, pictures, labels):
        return float(self.train(dygraph.to_variable(pictures), dygraph.to_variable(labels)))


class Peer:
    def __init__(self, weights, tuned):
        self.model, self.format = build("lenet"), torch.channels_last if tuned else torch.contiguous_format
        for parameter, values in zip(self.model.parameters(), weights, strict=True):
            parameter.data.copy_(torch.from_numpy(values))
        self.model.to(memory_format=self.format)
        self.optimizer = torch.optim.SGD(self.model.parameters(), RATE, MOMENTUM, weight_decay=DECAY, fused=tuned)

    def prepare(self, pictures, labels):
        return pictures, labels

    def step(self, pictures, labels):
        scores = self.model(torch.from_numpy(pictures).to(memory_format=self.format))
        loss = torch.nn.functional.cross_entropy(scores, torch.from_numpy(labels))
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()


def race(turns):
    generator, weights = np.random.default_rng(0), [p.detach().numpy() for p in build("lenet").parameters()]
    sides = [Ours(weights, False), Ours(weights, True), Peer(weights, False), Peer(weights, True)]
    first = draw_batches(generator)
    our_losses, *other_losses = (take_turn(side, first)[1] for side in sides)
    np.testing.assert_allclose(other_losses, [our_losses] * 3, rtol=1e-3)
    rounds = (draw_batches(generator) for _ in range(turns))
    columns = list(zip(*([take_turn(side, batches)[0] for side in sides] for batches in rounds), strict=True))
    ours, peers = columns[:2], columns[2:]
    for name, peer_ms in zip(("Eager", "Eager, channels-last and fused SGD"), peers, strict=True):
        cells = [f"{median(ms):.1f}" for ms in (peer_ms, *ours)] + [ratio(our_ms, peer_ms) for our_ms in ours]
        yield f"| {name} | {' | '.join(cells)} |"


def ratio(our_ms, peer_ms):
    ratios = sorted(theirs / own for own, theirs in zip(our_ms, peer_ms, strict=True))
    return f"{median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    dm.set_threads(args.threads)
    torch.manual_seed(0)
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)  # as our kernels do
    print(f"{processor()}, {args.threads} threads, float32, PyTorch {torch.__version__}\n")
    print("| PyTorch | Its step, ms | Dygraph, ms | Compiled, ms | Times faster (range) | Compiled (range) |")
    print("| --- " * 6 + "|", flush=True)
    with dygraph.guard():
        print(*race(args.turns), sep="\n")


if __name__ == "__main__":
    main()
