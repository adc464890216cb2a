"""A stopwatch."""

import time

from demitasse.backends import wait
from demitasse.caffe.log import warning

__all__ = ["Timer"]


class Timer:
    """Measures the time from `start` to `stop`."""

    def __init__(self) -> None:
        self._started: float | None = None  # while it runs
        self._seconds: float | None = None

    def start(self) -> None:
        """Start from zero, unless it is running."""
        if self._started is None:
            wait()
            self._started = time.perf_counter()

    def stop(self) -> None:
        """Stop, if it is running."""
        if self._started is not None:
            wait()
            self._seconds = time.perf_counter() - self._started
            self._started = None

    @property
    def ms(self) -> float:
        """The milliseconds of the last run. Reading them stops the timer."""
        self.stop()
        if self._seconds is None:
            warning("The timer is read, but was never started.")
            return 0.0
        return 1000 * self._seconds
