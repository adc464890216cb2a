"""This process's place in a job. One that was started alone has none, and never imports MPI."""

import atexit
import faulthandler
import os
import signal
import socket
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from types import TracebackType

from demitasse.backends import devices
from demitasse.core.errors import ArgumentError, DemitasseWarning, MissingPackageError
from demitasse.core.threads import share_cores
from demitasse.core.warning import warn
from demitasse.ranks.group import Group, patience
from demitasse.ranks.launch import ALONE, INSTALL, Launch, launched
from demitasse.ranks.wire import Wire

_HEAD_START = 2.0  # seconds for rank 0 to show an error that every rank may have
_IF_ALONE = f"or set {ALONE}=1 if each is a job of its own"


@dataclass
class _Place:
    launch: Launch | None  # until it has been joined
    group: Group | None = None
    rank: int = 0
    count: int = 1


_place = _Place(launched())


def group() -> Group | None:
    """The ranks that this process trains with. The first call joins them."""
    if _place.launch:
        join(_place.launch)
    return _place.group


def joined() -> Group | None:
    """Likewise, but only if something has begun to train."""
    return _place.group


def rank() -> int:
    """This process's number among the ranks, from 0."""
    group()
    return _place.rank


def count() -> int:
    """The number of ranks that train together, which is 1 without a launcher."""
    group()
    return _place.count


def is_follower() -> bool:
    """Whether it leaves logs to rank 0."""
    return _place.rank > 0


def together() -> AbstractContextManager[None]:
    """If the block raises on one rank, it raises on all."""
    return ranks.together() if (ranks := group()) else nullcontext()


def reports(error: BaseException) -> bool:
    """Call this when the process is about to end in an error. Of all ranks, one gets True, and shows it."""
    return _place.group is None or _place.group.fail(error)


def write_once(path: str | os.PathLike[str], write: Callable[[], object]) -> None:
    """Leave a file to rank 0 if that writes it too. Either way it is there afterwards."""
    ranks = _place.group
    if ranks is None or not (ranks.rank and ranks.await_file(os.path.abspath(path))):
        write()
    if ranks and not ranks.rank:
        ranks.announce(os.path.abspath(path))


def warn_if_alone(what: str, cure: str) -> None:
    """For a way of updating weights that does not combine gradients."""
    if _place.launch or (_place.group and not _place.group.depth):
        message = f"{what} does not combine the ranks' gradients, so each trains a model of its own; {cure}"
        warn(f"{message}, or set {ALONE}=1 if that is meant")


def join(launch: Launch) -> Group:
    # A launcher may overlook a rank that ends before this point, and MPI would wait for it for ever.
    faulthandler.dump_traceback_later(patience(), exit=True, file=2)
    started = f"this process is one of several ({launch.sign})"
    try:
        wire = Wire()
    except (ImportError, RuntimeError) as error:  # the second, if mpi4py finds no MPI library
        problem = f"{started}, but mpi4py did not load ({str(error).splitlines()[0]})"
        raise MissingPackageError(f"{problem}; {INSTALL}, {_IF_ALONE}") from None
    finally:
        faulthandler.cancel_dump_traceback_later()
    if wire.count != (launch.size or wire.count) or launch.rank >= wire.count:
        problem = f"{started}, but MPI counts {wire.count}, so the launcher does not suit the MPI library"
        cure = "use that library's own mpiexec, or `srun --mpi=pmi2` or `--mpi=pmix`"
        raise ArgumentError(f"{problem}; {cure}, {_IF_ALONE}")
    ranks = Group(wire)
    os.environ[ALONE] = "1"  # the processes that it starts are no ranks
    _place.launch, _place.group = None, ranks if ranks.count > 1 else None
    _place.rank, _place.count = ranks.rank, ranks.count
    atexit.register(_close)
    if ranks.rank:
        warnings.filterwarnings("ignore", category=DemitasseWarning)
    _divide_cores(ranks)
    return ranks


def _close() -> None:
    if _place.group:  # not in a forked child
        _place.group.close()


def _divide_cores(ranks: Group) -> None:
    host, cores = socket.gethostname(), os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
    places = ranks.meet("starting", (host, cores))
    ranks.local_rank = sum(other == host for other, _ in places[: ranks.rank])
    share_cores(sum(other == host and not cores.isdisjoint(theirs) for other, theirs in places))


def _leave_to_parent() -> None:
    """A forked reader still knows its rank."""
    if (launch := _place.launch) and launch.size:
        _place.rank, _place.count = launch.rank, launch.size
    _place.launch = _place.group = None


def _show_once(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if _place.launch is None:
        if reports(error):
            _show(kind, error, traceback)
        return
    # Before MPI has started, a launcher ends the other ranks only for one that a signal has killed.
    time.sleep(_HEAD_START * bool(_place.launch.rank))
    _show(kind, error, traceback)
    sys.stdout.flush()
    sys.stderr.flush()
    os.kill(os.getpid(), signal.SIGKILL)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_to_parent)
if _place.launch:
    _show, sys.excepthook = sys.excepthook, _show_once
    devices.local_rank = lambda: ranks.local_rank if (ranks := group()) else 0
