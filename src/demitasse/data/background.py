"""Doing an iterator's work in threads, without changing its items, their order or its errors."""

import copy
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from demitasse.core import device
from demitasse.core.errors import ArgumentError

Task = TypeVar("Task")
Result = TypeVar("Result")
Send = Callable[[device.Device, Any], Any]  # puts an item on a device, as `device.sent_ahead` does

THREAD_NAME = "demitasse-data"
STOP_SECONDS = 2  # the longest wait for a thread that is stuck in one read


def in_parallel(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int, ahead: int
) -> Generator[Result, None, None]:
    """Yield `work(task)` in order, with up to `ahead` later tasks under way. The threads end with the generator."""
    consumer = threading.current_thread()
    pool = ThreadPoolExecutor(threads, THREAD_NAME)
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(work, task))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # The garbage collector may close an abandoned generator from a worker, which must not wait for itself.
        closer = threading.current_thread()
        pool.shutdown(wait=closer is consumer or not closer.name.startswith(THREAD_NAME), cancel_futures=True)


def prefetched(
    items: Generator[Result, None, None], depth: int, send: Send | None = None
) -> Generator[Result, None, None]:
    """Yield the items of a generator, which runs in a thread, up to `depth` items ahead. The thread ends with this."""
    with closing(ReadAhead(_outcomes(items), depth, send and partial(_sent_outcome, send))) as ahead:
        while isinstance(outcome := ahead.take(), tuple):
            yield outcome[0]
    if outcome.error is not None:
        raise outcome.error


@dataclass(frozen=True)
class _End:
    error: BaseException | None = None


def _outcomes(items: Generator[Result, None, None]) -> Generator[tuple[Result] | _End, None, None]:
    """Wrap each item, since it may be None or an exception, and hand over whatever ends them, even SystemExit."""
    with closing(items):
        while True:
            try:
                item = next(items)
            except BaseException as error:
                end = _End(None if isinstance(error, StopIteration) else error)
                break
            yield (item,)
    yield end


def _sent_outcome(send: Send, target: device.Device, outcome: tuple[Result] | _End) -> tuple[Result] | _End:
    return (send(target, outcome[0]),) if isinstance(outcome, tuple) else outcome


class ReadAhead(Generic[Result]):
    """The items of an endless generator, which runs in a thread from the first `take`, up to `depth` items ahead.

    Unlike a generator, this survives Ctrl-C in `take`. The generator is closed when this is dropped or Python exits.
    It may yield None in the middle of a long item, to be stopped there.

    With `send`, the thread also puts each item on the device, if any, that was in use at the latest `take`.
    """

    def __init__(self, items: Generator[Result | None, None, None], depth: int, send: Send | None = None) -> None:
        self._worker, self._depth = _Worker(items, send), depth
        self._error: Exception | None = None
        self.close = weakref.finalize(self, self._worker.stop)

    def take(self) -> Result:
        """Return the next item. Once the generator has failed, every call raises its error."""
        worker = self._worker
        if device.is_wanted and worker.send:
            worker.target = device.active()
        if worker.ident is None:
            worker.start()
        if self._error is None:
            if not worker.is_alive() and worker.results.empty():
                raise ArgumentError("the thread that reads the data is gone, as after a fork; open the data anew")
            while worker.orders.qsize() + worker.results.qsize() <= self._depth:
                worker.orders.put(True)
            result = worker.results.get()
            if not isinstance(result, Exception):
                return result
            self._error = result
        # A copy, since callers may add to its message.
        raise copy.copy(self._error).with_traceback(self._error.__traceback__) from self._error.__cause__


class _Worker(threading.Thread, Generic[Result]):
    """It uses only SimpleQueues, since the garbage collector may call `stop` while any lock is held."""

    def __init__(self, items: Generator[Result | None, None, None], send: Send | None) -> None:
        super().__init__(name=f"{THREAD_NAME}-ahead", daemon=True)
        self.orders: SimpleQueue[bool] = SimpleQueue()
        self.results: SimpleQueue[Result | Exception] = SimpleQueue()
        self.send = send
        self.target: device.Device | None = None
        self._items, self._stopping = items, False

    def run(self) -> None:
        try:
            with closing(self._items):
                while self.orders.get() and not self._stopping:
                    while (item := next(self._items)) is None:
                        if self._stopping:
                            return
                    if (target := self.target) and self.send:
                        item = self.send(target, item)
                    self.results.put(item)
        except Exception as error:
            self.results.put(error)

    def stop(self) -> None:
        self._stopping = True
        self.orders.put(False)
        if self.ident is None:
            self._items.close()
        elif not threading.current_thread().name.startswith(THREAD_NAME):  # which this one may be waiting for
            self.join(STOP_SECONDS)
