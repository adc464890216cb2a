"""Two ranks of one thread on vgg, against one rank, and against PyTorch's DistributedDataParallel on gloo.

Each rank has a batch of 128. Two processes that exchange nothing show what sharing the machine costs by itself. Ends
with an estimate for more hosts. Run nothing else meanwhile.
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
import warnings
from contextlib import ExitStack, suppress
from multiprocessing.connection import Client, Listener
from multiprocessing.util import Finalize
from pathlib import Path

from peer_torch import WORKLOADS, build
from race import processor
from turns import alternate, ratio
from workloads import our_step

NAME = "vgg"
HOSTS, GIGABITS = (8, 16, 32, 64), (1, 10, 100)


def ddp_step(mode, folder):
    import torch

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    rank = int(os.environ["PMI_RANK"])
    torch.distributed.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    torch.set_num_threads(1)
    shape, layout = WORKLOADS[NAME].shape, torch.channels_last
    model = torch.nn.parallel.DistributedDataParallel(
        build(NAME).to(memory_format=layout), forward_sync_buffers=False, gradient_as_bucket_view=True
    )
    sgd = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, weight_decay=5e-4, fused=True)
    model = torch.compile(model) if mode == "compile" else model
    images, labels = torch.randn(shape).to(memory_format=layout), torch.randint(10, shape[:1])

    def step():
        sgd.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        sgd.step()

    return step


def work(side, folder):
    """One of a pair, which takes a step whenever it is told to."""
    if side == "apart":
        os.environ["DEMITASSE_ALONE"] = "1"
    warnings.filterwarnings("ignore", "all 2 ranks have the same batch")
    with Client(f"{folder}/orders") as orders, suppress(EOFError):
        step = our_step(NAME, 1, side == "native") if side in ("caffe", "native", "apart") else ddp_step(side, folder)
        while orders.recv():
            step()
            orders.send(None)


def pair_step(side):
    """It ends when both processes have ended theirs."""
    stack = ExitStack()
    Finalize(None, stack.close, exitpriority=1)
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    listener = stack.enter_context(Listener(f"{folder}/orders"))
    mpiexec = Path(sysconfig.get_path("scripts"), "mpiexec")
    stack.enter_context(subprocess.Popen([mpiexec, "-n", "2", sys.executable, __file__, "--work", side, folder]))
    pair = [stack.enter_context(listener.accept()) for _ in range(2)]

    def step():
        for process in pair:
            process.send(True)
        for process in pair:
            process.recv()

    return step


def estimate(alone_ms, paired_ms):
    """A ring sends 2 (n - 1) / n of the gradients from each host. None of that is taken to overlap with the step."""
    bits = 32 * WORKLOADS[NAME].params
    print(
        f"\nAn estimate, from {paired_ms:.0f} ms a step and {bits / 8e6:.0f} MB of gradients: times one host's pace\n"
    )
    print("| Hosts |", " | ".join(f"{speed} Gbit/s" for speed in GIGABITS), "|")
    print("| --- " * (1 + len(GIGABITS)) + "|")
    for n in HOSTS:
        steps_ms = (paired_ms + 2 * (n - 1) / n * bits / (speed * 1e6) for speed in GIGABITS)
        print(f"| {n} |", " | ".join(f"{n * alone_ms / ms:.1f}" for ms in steps_ms), "|")


def race(modes, rounds):
    pairs = ["caffe", "native", "apart", *modes]
    recipes = [(our_step, NAME, 1), (our_step, NAME, 1, True), *((pair_step, side) for side in pairs)]
    one, one_native, two, two_native, apart, *peers = alternate(recipes, rounds, 0.5)
    mode, peer = min(zip(modes, peers, strict=True), key=lambda found: found[1].ms)
    print(f"{processor()}, {NAME}, one thread a process\n")
    print("| Side | One, ms | Two, ms | Of twice one's throughput | Times as fast as DDP |")
    print("| --- | --- | --- | --- | --- |")
    for label, alone, paired in ("`import caffe`", one, two), ("Native API", one_native, two_native):
        ratios = ratio(alone.times, paired.times), ratio(peer.times, paired.times)
        print(f"| {label} | {alone.ms:.0f} | {paired.ms:.0f} | {' | '.join(ratios)} |")
    print(f"| Two that exchange nothing | | {apart.ms:.0f} | {ratio(one.times, apart.times)} | |")
    print(f"| DDP, best of {', '.join(modes)}: {mode} | | {peer.ms:.0f} | | |")
    estimate(one.ms, two.ms)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--modes", nargs="+", choices=["channels_last", "compile"], default=["channels_last", "compile"]
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    work(*args.work) if args.work else race(args.modes, args.rounds)
