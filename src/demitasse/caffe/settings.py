"""What Caffe keeps for the whole process: the device, the source of seeds, and the place among several solvers."""

import operator
import threading

import numpy as np

from demitasse.backends.devices import request_gpu
from demitasse.caffe.errors import UsageError
from demitasse.core.seeds import resolve_seed

_lock = threading.Lock()
_seeds = np.random.default_rng()  # as in Caffe, runs differ unless they are given a seed


def set_random_seed(seed: int) -> None:
    """Fix the weights, dropout masks, crops and shuffles of every net that is made from now on."""
    global _seeds
    _seeds = np.random.default_rng(resolve_seed(seed))


def next_seed() -> int:
    with _lock:
        return int(_seeds.integers(2**63))


def set_mode_cpu() -> None:
    """Run on the CPU, which is the default."""


def set_mode_gpu() -> None:
    """Ask for the GPU. Without one this raises, unless DEMITASSE_DEVICE is `cpu`."""
    request_gpu()


def set_device(device_id: int) -> None:
    """Choose the card that `set_mode_gpu` asks for. It has no effect on the CPU."""
    if operator.index(device_id) < 0:
        raise UsageError(f"set_device got {device_id}, but needs a card's number, from 0")


def has_nccl() -> bool:
    """Whether several GPUs can train together."""
    return False


def solver_count() -> int:
    """The number of solvers that train together."""
    return 1


def solver_rank() -> int:
    """This solver's place among them."""
    return 0


def set_solver_count(count: int) -> None:
    """Say how many solvers train together. Only 1 is supported."""
    if count != 1:
        raise UsageError(f"set_solver_count got {count}, but only one solver at a time is supported")


def set_solver_rank(rank: int) -> None:
    """Give this solver's place among those that train together. Only 0 is supported."""
    if rank != 0:
        raise UsageError(f"set_solver_rank got {rank}, but only one solver at a time is supported")


def set_multiprocess(value: bool) -> None:
    """Say whether the solvers are processes or threads. With one solver, that has no effect."""


class NCCL:
    """Joins the solvers of several GPUs. Scripts ask `has_nccl` first."""

    def __init__(self, solver: object, uid: str = "") -> None:
        self.new_uid()

    @staticmethod
    def new_uid() -> str:
        """The name of a new group of solvers."""
        raise UsageError("training on several GPUs is not supported; `iter_size` gives one solver as large a batch")
