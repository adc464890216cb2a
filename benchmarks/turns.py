"""Sides of a comparison, each in a process of its own that stays ready, so that they can take short turns.

The machine's speed drifts within seconds, and short turns let every side meet the same drift.
"""

import multiprocessing
import resource
import statistics
import sys
import time
from contextlib import ExitStack, contextmanager

SETTLING = 0.1  # seconds in which a side's threads stop spinning, before the next side starts


def _serve(connection, make_step, arguments):
    step = make_step(*arguments)
    step()
    connection.send(None)
    while seconds := connection.recv():
        step()
        times = []
        while len(times) < 3 or sum(times) < seconds:
            start = time.perf_counter()
            step()
            times.append(time.perf_counter() - start)
        time.sleep(SETTLING)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        connection.send((1e3 * statistics.median(times), peak_mb))


class Side:
    """`times` has each turn's median step, in ms."""

    def __init__(self, connection):
        self._connection, self.times, self.peak_mb = connection, [], 0

    @property
    def ms(self):
        return statistics.median(self.times)

    def take_turn(self, seconds):
        self._connection.send(seconds)
        ms, self.peak_mb = self._connection.recv()
        self.times.append(ms)


@contextmanager
def _started(make_step, *arguments):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, make_step, arguments))
    process.start()
    theirs.close()
    try:
        ours.recv()
        yield Side(ours)
        ours.send(0)
        process.join()
    finally:
        process.terminate()
        process.join()


@contextmanager
def sides(*recipes):
    """A recipe is a function that returns a step, and its arguments."""
    with ExitStack() as stack:
        yield [stack.enter_context(_started(*recipe)) for recipe in recipes]


def alternate(recipes, rounds, seconds):
    with sides(*recipes) as all_sides:
        for _ in range(rounds):
            for side in all_sides:
                side.take_turn(seconds)
    return all_sides


def ratio(above, below):
    """The median of the turns' ratios, with its quartiles."""
    low, middle, high = statistics.quantiles([a / b for a, b in zip(above, below, strict=True)], method="inclusive")
    return f"{middle:.2f}x ({low:.2f} to {high:.2f})"
