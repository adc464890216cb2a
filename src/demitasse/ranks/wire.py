"""Every call into MPI. A wait for other ranks polls, so that it can sleep, give up, and let signals be handled."""

import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from demitasse.core.spec import Array

_SPINNING = 0.02  # seconds of a wait before it begins to sleep
_NAP = 0.001
_MOST_BYTES = 1 << 30  # of one message, whose length MPI may count in 32 bits


class Wire:
    def __init__(self) -> None:
        from mpi4py import MPI

        self._mpi: Any = MPI
        self.rank, self.count = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
        # Sums are under way while ranks talk, and a program may have messages of its own.
        self._talk, self._sums = MPI.COMM_WORLD.Dup(), MPI.COMM_WORLD.Dup()
        self._queue: deque[Array] = deque()
        self._under_way: Any = MPI.REQUEST_NULL
        self._lock, self._busy = threading.Lock(), threading.Event()
        if MPI.Query_thread() == MPI.THREAD_MULTIPLE:  # otherwise sums move only as further ones are started
            threading.Thread(target=self._keep_moving, name="demitasse-sums", daemon=True).start()

    def exchange(self, item: Any, patience: float, on_delay: Callable[[], None]) -> list[Any]:
        """Every rank's item. `on_delay` is called once if they are slow to come."""
        own = np.frombuffer(pickle.dumps(item), np.uint8)
        size, sizes = np.array([own.size]), np.empty(self.count, np.int64)
        self._wait(self._talk.Iallgather(size, sizes), patience, on_delay)
        content = np.empty(sizes.sum(), np.uint8)
        self._wait(self._talk.Iallgatherv(own, (content, sizes.tolist())), patience)
        return [pickle.loads(part.data) for part in np.split(content, np.cumsum(sizes)[:-1])]

    def broadcast(self, array: Array, patience: float) -> None:
        """Fill a row-major array with rank 0's."""
        for piece in _pieces(array.reshape(-1).view(np.uint8)):
            self._wait(self._talk.Ibcast(piece), patience)

    def start_sum(self, array: Array) -> None:
        """Begin to replace a flat array by the sum of every rank's."""
        self._queue.extend(_pieces(array))
        if not self._move_sums():
            self._busy.set()

    def finish_sums(self, patience: float) -> None:
        self._busy.clear()
        deadline = time.monotonic() + patience
        while not self._move_sums():
            if time.monotonic() > deadline:
                raise TimeoutError
            os.sched_yield()

    def tell_others(self, item: Any) -> None:
        """Rank 0 leaves a small note for each other rank."""
        for rank in range(1, self.count):
            self._talk.send(item, rank)

    def notes(self) -> Iterator[Any]:
        """Those that have come."""
        while self._talk.iprobe(0):
            yield self._talk.recv(source=0)

    def finalize(self) -> None:
        if not self.is_finalized:
            self._mpi.Finalize()

    @property
    def is_finalized(self) -> bool:
        return bool(self._mpi.Is_finalized())

    def abort(self) -> NoReturn:
        """End every rank at once."""
        self._mpi.COMM_WORLD.Abort(1)
        os._exit(1)

    def _move_sums(self) -> bool:
        """Return whether all are done. One at a time, since MPI takes fresh memory for each that is under way."""
        with self._lock:
            while self._under_way.Test():
                if not self._queue:
                    self._busy.clear()
                    return True
                self._under_way = self._sums.Iallreduce(self._mpi.IN_PLACE, self._queue.popleft())
            return False

    def _keep_moving(self) -> None:
        """MPI works on a sum only while it is being called, and the kernels do not call it."""
        while self._busy.wait():
            time.sleep(_NAP)
            if self._busy.is_set():
                self._move_sums()

    def _wait(self, request: Any, patience: float, on_delay: Callable[[], None] = lambda: None) -> None:
        start = time.monotonic()
        while time.monotonic() - start < _SPINNING:
            if request.Test():
                return
            os.sched_yield()
        on_delay()
        wait_until(request.Test, patience)


def _pieces(flat: Array) -> list[Array]:
    size = _MOST_BYTES // flat.itemsize
    return [flat[start : start + size] for start in range(0, flat.size, size)]


def wait_until(condition: Callable[[], Sequence[Any] | bool], patience: float) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(_NAP)
