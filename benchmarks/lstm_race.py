"""Race an LSTM classifier's training step on ragged batches against PyTorch's packed nn.LSTM.

The net is embedding, LSTM, max over time, linear and cross entropy, trained by Adam. Both sides start from the same
weights and get the same batches, each of new lengths; the script stops if their losses differ. Sorting and packing the
ids is left out of PyTorch's time, and it gets its fused Adam and the faster of two ways to pool. The two take turns,
and a ratio is the median, over the turns, of PyTorch's median step over ours. Run nothing else meanwhile.
"""

import argparse
import time
from statistics import median

import numpy as np
import torch
from race import processor
from torch.nn.utils.rnn import PackedSequence, pack_sequence, pad_packed_sequence

import demitasse as dm
from demitasse import nn

WORDS, CLASSES, RATE = 5000, 2, 1e-3
SIZES = [(16, 30, 64, 64), (32, 50, 128, 128), (64, 100, 128, 256), (32, 50, 256, 512)]  # batch, mean length, widths
STEPS_A_TURN = 5
PAUSE = 0.05  # seconds between turns, in which the other side's threads stop spinning


def draw_batches(generator, size, mean_length, count=STEPS_A_TURN):
    batches = []
    for _ in range(count):
        lengths = generator.integers(mean_length // 5, 2 * mean_length - mean_length // 5 + 1, size)
        batches.append(([generator.integers(0, WORDS, n) for n in lengths], generator.integers(0, CLASSES, size)))
    return batches


class Ours:
    def __init__(self, features, units):
        layers = nn.Embedding(WORDS, features), nn.LSTM(units), nn.SequencePool("max"), nn.Linear(CLASSES)
        self.model = nn.Sequential(*layers).build(dm.Spec((1, 1), "int64"))
        self.step = dm.Trainer(self.model, nn.cross_entropy, dm.optim.Adam(RATE)).step

    def prepare(self, sentences, labels):
        return dm.Ragged.of(sentences), labels


class Peer:
    def __init__(self, ours, features, units, pads):
        self.pads, self.table = pads, torch.nn.Embedding(WORDS, features)
        self.lstm, self.head = torch.nn.LSTM(features, units), torch.nn.Linear(units, CLASSES)
        weights = [self.table.weight, *list(self.lstm.parameters())[:3], self.head.weight, self.head.bias]
        for weight, own in zip(weights, ours.model.parameters(), strict=True):
            weight.data.copy_(torch.from_numpy(own.numpy()))
        self.lstm.bias_hh_l0.requires_grad_(False).zero_()  # ours has one bias
        self.optimizer = torch.optim.Adam(weights, RATE, fused=True)

    def prepare(self, sentences, labels):
        order = sorted(range(len(labels)), key=lambda i: -len(sentences[i]))
        ids = pack_sequence([torch.from_numpy(sentences[i]) for i in order])
        return ids, torch.cat([torch.arange(live) for live in ids.batch_sizes]), torch.from_numpy(labels[order])

    def step(self, ids, owners, labels):
        self.optimizer.zero_grad()
        hidden, _ = self.lstm(PackedSequence(self.table(ids.data), ids.batch_sizes))
        if self.pads:
            pooled = pad_packed_sequence(hidden, padding_value=-torch.inf)[0].max(0).values
        else:
            rows = hidden.data
            lowest = torch.full((len(labels), rows.shape[1]), -torch.inf)
            pooled = lowest.scatter_reduce(0, owners[:, None].expand_as(rows), rows, "amax")
        loss = torch.nn.functional.cross_entropy(self.head(pooled), labels)
        loss.backward()
        self.optimizer.step()
        return loss.item()


def take_turn(side, batches):
    """Return the median step in milliseconds, and the losses."""
    prepared, times, losses = [side.prepare(*batch) for batch in batches], [], []
    time.sleep(PAUSE)
    for batch in prepared:
        start = time.perf_counter()
        losses.append(side.step(*batch))
        times.append(1000 * (time.perf_counter() - start))
    return median(times), losses


def race(size, mean_length, features, units, turns):
    generator, ours = np.random.default_rng(0), Ours(features, units)
    sides = [ours, *(Peer(ours, features, units, pads) for pads in (False, True))]
    first = draw_batches(generator, size, mean_length)
    our_losses, *peers_losses = (take_turn(side, first)[1] for side in sides)
    np.testing.assert_allclose(peers_losses, [our_losses] * 2, rtol=1e-3)
    rounds = (draw_batches(generator, size, mean_length) for _ in range(turns))
    our_ms, *peers_ms = zip(*([take_turn(side, batches)[0] for side in sides] for batches in rounds), strict=True)
    peer_ms = min(peers_ms, key=median)
    ratios = sorted(theirs / own for own, theirs in zip(our_ms, peer_ms, strict=True))
    return (
        f"| {size} | {mean_length} | {features} | {units} | {median(our_ms):.1f} | {median(peer_ms):.1f} "
        f"| {median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f}) |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    dm.seed(0)
    dm.set_threads(args.threads)
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)  # as our kernels do
    print(f"{processor()}, {args.threads} threads, float32, PyTorch {torch.__version__}\n")
    print("| Batch | Mean length | Embedding | Units | Ours, ms | PyTorch, ms | Times faster (range) |")
    print("| --- " * 7 + "|", flush=True)
    for sizes in SIZES:
        print(race(*sizes, args.turns), flush=True)


if __name__ == "__main__":
    main()
