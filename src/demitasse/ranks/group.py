"""The ranks of a job, and how they stay in step.

Ranks only ever wait for each other in a *meeting*, to which each brings a word for what it is doing. A rank that has
failed, or is ending, comes to the next meeting with that news instead. So ranks that disagree raise an error, all at
the same point, where plain MPI would hang.
"""

import math
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from demitasse.core import errors
from demitasse.core.errors import ArgumentError, DemitasseError
from demitasse.core.spec import Array
from demitasse.ranks.wire import Wire, wait_until

Started = tuple[tuple[int, str], ...]  # the size and type of each sum that a rank has under way

PATIENCE = "DEMITASSE_PATIENCE"
_LAST_WORDS = 10.0  # seconds that a rank which is ending in an error waits for the others


class _Report(NamedTuple):
    doing: str
    item: Any = None
    failure: tuple[str, str] | None = None  # the name of one of our errors, and a message
    is_last: bool = False
    sums: Started = ()


class _Failure(NamedTuple):
    """An error that every rank knows of."""

    error: BaseException  # as this rank raises it
    reporter: int


def patience() -> float:
    """How long a rank waits for the others, in seconds."""
    text = os.environ.get(PATIENCE) or "1800"
    if not text.isdecimal() or not int(text):
        raise ArgumentError(f"{PATIENCE} is {text!r}, but needs to be a whole number of seconds above 0")
    return int(text)


class Group:
    def __init__(self, wire: Wire) -> None:
        self._wire, self.rank, self.count = wire, wire.rank, wire.count
        self.local_rank = 0  # among those on this host
        self.sums: list[Array] = []  # started, and not yet finished
        self.depth = 0  # of `together` blocks
        self._patience = patience()
        self._meetings = 0
        self._failure: _Failure | None = None
        self._notes: Counter[tuple[int, str | None]] = Counter()  # a file may be written more than once
        self._some_have_left = self._is_cut_off = self._was_interrupted = self._is_closed = False
        self._may_have_missed_an_update = False

    def meet(self, doing: str, item: Any = None, *, unhurried: bool = False) -> list[Any]:
        """Return every rank's item. `doing` completes "rank 1 is ...", and must be the same on all."""
        reports = self._attend(_Report(doing, item), math.inf if unhurried else self._patience)
        if self._failure:
            raise self._failure.error
        return [report.item for report in reports]

    def first(self, doing: str, item: Any) -> Any:
        """Return rank 0's item."""
        return self.meet(doing, None if self.rank else item)[0]

    def refusal(self, error: DemitasseError) -> DemitasseError:
        """For an error that every rank draws from one meeting."""
        self.settle_sums(self.meet("giving up", self.started()))
        self._failure = _Failure(error, 0)
        return error

    def broadcast(self, array: Array) -> None:
        """Fill an array with rank 0's. A meeting must just have shown that all ranks will."""
        with self._waiting("sending weights"):
            self._wire.broadcast(array, self._patience)

    def start_sum(self, array: Array) -> None:
        self._require_contact()
        self.sums.append(array)
        self._wire.start_sum(array)

    def started(self) -> Started:
        return tuple((array.size, array.dtype.str) for array in self.sums)

    def settle_sums(self, started: list[Started]) -> list[Array]:
        """Finish those that any rank has started. MPI cannot cancel a sum, so the ranks that are behind add zeros."""
        most = max(started, key=len)
        if any(sums != most[: len(sums)] for sums in started):
            self._is_cut_off = True
            return []
        for size, dtype in most[len(self.sums) :]:
            self.sums.append(np.zeros(size, dtype))
            self._wire.start_sum(self.sums[-1])
        return self.finish_sums()

    def finish_sums(self) -> list[Array]:
        """A meeting must just have shown that all ranks have started the same."""
        with self._waiting("summing gradients"):
            self._wire.finish_sums(self._patience)
        finished, self.sums = self.sums, []
        return finished

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the block raises on one rank, it raises on all: on the others, at their next meeting."""
        if not self.depth:
            self._failure = None
        self.depth += 1
        try:
            yield
        except Exception as error:
            if not (self._is_known(error) or self._some_have_left or self._is_cut_off):
                reports = self._attend(_Report("failing", failure=_account(error)), self._patience, error)
                if isinstance(error, DemitasseError) and not all(report.failure for report in reports):
                    error.args = (f"rank {self.rank}: {error}",)
            raise
        except KeyboardInterrupt:
            self._may_have_missed_an_update = True
            raise
        finally:
            self.depth -= 1

    def require_unbroken(self) -> None:
        """Ctrl-C reaches each rank at another point of a step, so some may have made its update and others not."""
        if self._may_have_missed_an_update:
            problem = "training cannot go on after Ctrl-C, since the ranks' weights may now differ"
            raise ArgumentError(f"{problem}; save a checkpoint, and start the job again from that")

    def announce(self, path: str) -> None:
        """Rank 0 has written a file."""
        self._wire.tell_others((self._meetings, path))

    def await_file(self, path: str) -> bool:
        """Wait until rank 0 has written a file, or has gone on to the next meeting. Return whether it wrote it."""
        written, passed = (self._meetings, path), (self._meetings, None)

        def is_settled() -> bool:
            self._notes.update(self._wire.notes())
            return bool(self._notes[written] or self._notes[passed])

        if not self._some_have_left:
            with self._waiting(f"waiting for rank 0 to write {path}"):
                wait_until(is_settled, self._patience)
        found = self._notes[written] > 0
        self._notes[written] -= found
        return found

    def fail(self, error: BaseException) -> bool:
        """This rank is ending in an error, so have the others end. Return whether it is the one to show it."""
        if not (self._is_known(error) or self._some_have_left or self._is_cut_off or self._is_closed):
            try:
                self._attend(_Report("failing", failure=_account(error), is_last=True), _LAST_WORDS, error)
            except DemitasseError:
                return True
        if self._failure and self._is_known(error):
            return self._failure.reporter == self.rank
        return not (self.rank and isinstance(error, KeyboardInterrupt))

    def close(self) -> None:
        """At the end of the process."""
        if self._is_closed or self._wire.is_finalized:
            return
        self._is_closed = True
        if not (self._some_have_left or self._is_cut_off):
            self._attend(_Report("at its end", is_last=True), math.inf)
        if self._is_cut_off:
            sys.stdout.flush()
            sys.stderr.flush()
            time.sleep(_LAST_WORDS if self.rank and self._was_interrupted else 0.1)  # rank 0 may be saving
            self._wire.abort()
        if self.rank:  # MPI complains of messages that were never received
            wait_until(lambda: None in list(self._wire.notes()), math.inf)
        else:
            self._wire.tell_others(None)

    def finalize(self) -> None:
        """Likewise, where the process will end without Python's own clearing up."""
        self.close()
        self._wire.finalize()

    def _attend(self, own: _Report, patience: float, error: BaseException | None = None) -> list[_Report]:
        self._require_contact()
        if self.rank:
            notes = *self._notes.elements(), *self._wire.notes()
            self._notes = Counter(note for note in notes if note[0] > self._meetings)
        with self._waiting(own.doing):
            reports: list[_Report] = self._wire.exchange(own._replace(sums=self.started()), patience, self._say_passed)
        self._meetings += 1
        self._some_have_left = any(report.is_last for report in reports)
        self._failure = self._verdict(reports, error)
        if self._failure or self._some_have_left:
            self.settle_sums([report.sums for report in reports])
        return reports

    def _say_passed(self) -> None:
        if not self.rank:
            self._wire.tell_others((self._meetings, None))

    def _verdict(self, reports: list[_Report], own: BaseException | None) -> _Failure | None:
        if failed := {rank: report.failure for rank, report in enumerate(reports) if report.failure}:
            reporter = max(failed, key=lambda rank: len(failed[rank][1]))  # the fullest account
            kind, message = failed[reporter]
            return _Failure(own or getattr(errors, kind)(f"rank {reporter}: {message}"), reporter)
        for rank, report in enumerate(reports):
            if report.doing != reports[0].doing:
                problem = f"the ranks are out of step: rank 0 is {reports[0].doing}, but rank {rank} is {report.doing}"
                error = ArgumentError(f"{problem}. All need to train and test alike, on as many batches")
                return _Failure(error, next(rank for rank, report in enumerate(reports) if not report.is_last))
        return None

    def _is_known(self, error: BaseException | None) -> bool:
        """Whether it is the one that all ranks have, perhaps in other words."""
        while self._failure and error is not None:
            if error is self._failure.error:
                return True
            error = error.__context__ if isinstance(error, DemitasseError) else None
        return False

    def _require_contact(self) -> None:
        if self._some_have_left or self._is_cut_off:
            raise ArgumentError(f"rank {self.rank} cannot go on, since the other ranks have ended or are out of reach")

    @contextmanager
    def _waiting(self, doing: str) -> Iterator[None]:
        """A wait that is broken off leaves MPI in the middle of a call, and fit only to be aborted."""
        try:
            yield
        except BaseException as error:
            self._is_cut_off, self._was_interrupted = True, not isinstance(error, Exception)
            if isinstance(error, TimeoutError):
                problem = f"rank {self.rank} is {doing}, but not all others have come in {self._patience} s"
                raise DemitasseError(f"{problem}; a host may be down. {PATIENCE} sets that time") from None
            raise


def _account(error: BaseException) -> tuple[str, str]:
    if isinstance(error, DemitasseError):
        return next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__).__name__, str(error)
    return DemitasseError.__name__, f"{type(error).__name__}: {error}"
