"""What Caffe keeps for the whole process: the device, the source of seeds, and the place among several solvers."""

import operator
import threading

import numpy as np

from demitasse.backends import devices
from demitasse.caffe.errors import UsageError
from demitasse.core.seeds import resolve_seed
from demitasse.ranks import joining
from demitasse.ranks.launch import mpiexec

_card = 0
_lock = threading.Lock()
_seeds = np.random.default_rng()  # as in Caffe, runs differ unless they are given a seed
_declared: dict[str, int] = {}  # the solvers' count and this one's rank, if a script has set them


def set_random_seed(seed: int) -> None:
    """Fix the weights, dropout masks, crops and shuffles of every net that is made from now on."""
    global _seeds
    _seeds = np.random.default_rng(resolve_seed(seed))


def next_seed() -> int:
    with _lock:
        return int(_seeds.integers(2**63))


def set_mode_cpu() -> None:
    """Run all nets on the CPU, which is the default."""
    devices.use(None)


def set_mode_gpu() -> None:
    """Run all nets on the GPU, in every thread. Without one this raises, unless DEMITASSE_DEVICE is `cpu`."""
    devices.use(_card)


def set_device(device_id: int) -> None:
    """Choose the card that `set_mode_gpu` asks for. It has no effect on the CPU."""
    global _card
    if operator.index(device_id) < 0:
        raise UsageError(f"set_device got {device_id}, but needs a card's number, from 0")
    if devices.setting().card is not None:
        devices.use(operator.index(device_id))
    _card = operator.index(device_id)


def has_nccl() -> bool:
    """Whether `NCCL` can join several solvers, which takes the extra `mpi`."""
    return mpiexec() is not None


def solver_count() -> int:
    """The number of solvers that train together."""
    return _declared.get("count") or joining.count()


def solver_rank() -> int:
    """This solver's place among them."""
    return _declared["rank"] if "rank" in _declared else joining.rank()


def set_solver_count(count: int) -> None:
    """Say how many solvers `NCCL` is to join."""
    _declare("count", count, 1, joining.count())


def set_solver_rank(rank: int) -> None:
    """Give this solver's place among those that `NCCL` is to join."""
    _declare("rank", rank, 0, joining.rank())


def _declare(what: str, number: int, least: int, actual: int) -> None:
    if operator.index(number) < least:
        raise UsageError(f"set_solver_{what} got {number}, but needs at least {least}")
    if joining.group() and number != actual:
        raise UsageError(f"set_solver_{what} got {number}, but the launcher has made it {actual}")
    _declared[what] = operator.index(number)


def set_multiprocess(value: bool) -> None:
    """Say whether the solvers are processes or threads. They need to be processes, so this has no effect."""
