"""How far the first step's loss and gradients are from PyTorch's float64: ours, and PyTorch's own float32."""

import argparse
import copy

import numpy as np
import peer_torch
import torch
from twins import twins

import demitasse as dm
from demitasse import nn, optim


def theirs_step(model, x, y, dtype):
    model = copy.deepcopy(model).to(dtype)
    loss = torch.nn.functional.cross_entropy(model(torch.tensor(x, dtype=dtype)), torch.tensor(y))
    loss.backward()
    return loss.item(), np.concatenate([p.grad.numpy().ravel() for p in model.parameters()]).astype(float)


def our_step(model, x, y):
    step = dm.train.Step(lambda x, y: nn.cross_entropy(model(x), y), optim.SGD(0))
    loss, gradients = float(step.accumulate(x, y)), step.gradients
    return loss, np.concatenate([gradients[w].numpy().ravel() for w in model.parameters()]).astype(float)


def errors(got, exact):
    """Relative errors: of the loss, and of all gradients as one vector."""
    return abs(got[0] / exact[0] - 1), np.linalg.norm(got[1] - exact[1]) / np.linalg.norm(exact[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["lenet", "resnet32", "vgg"])
    parser.add_argument("--batches", type=int, default=12, help="the errors are the RMS over this many random batches")
    args = parser.parse_args()
    print(f"{'':10}{'loss: ours':>12}{'PyTorch':>10}{'gradients: ours':>18}{'PyTorch':>10}{'ratio':>7}")
    for name in args.workloads:
        shape, found = peer_torch.WORKLOADS[name].shape, []
        for seed in range(args.batches):
            theirs, ours = twins(name)
            generator = np.random.default_rng(seed)
            x, y = generator.standard_normal(shape, np.float32), generator.integers(10, size=shape[0])
            exact = theirs_step(theirs, x, y, torch.float64)
            found.append([errors(our_step(ours, x, y), exact), errors(theirs_step(theirs, x, y, torch.float32), exact)])
        (our_loss, our_gradient), (their_loss, their_gradient) = np.sqrt(np.mean(np.square(found), 0))
        print(
            f"{name:10}{our_loss:12.1e}{their_loss:10.1e}{our_gradient:18.1e}{their_gradient:10.1e}"
            f"{our_gradient / their_gradient:7.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
