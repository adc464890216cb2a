"""Doing an iterator's work in threads, without changing its items, their order or its errors."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

THREAD_NAME = "demitasse-data"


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


def prefetched(items: Generator[Result, None, None], count: int, depth: int) -> Generator[Result, None, None]:
    """Yield the `count` items of a generator, which runs in a thread, up to `depth` items ahead."""
    try:
        with closing(in_parallel(next, itertools.repeat(items, count), threads=1, ahead=depth)) as results:
            yield from results
    finally:
        if not items.gi_running:  # type: ignore[attr-defined]  # if it is, it closes when its thread lets go of it
            items.close()
