"""The times of operators, while the profiler is on."""

import time
from collections.abc import Callable
from typing import Any

from demitasse.backends import wait


class Stopwatch:
    times: dict[str, list[float]] | None = None  # seconds, for each call of each type of operator

    def timed(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if (times := self.times) is None:
            return function(*args, **kwargs)
        start = time.perf_counter()
        result = function(*args, **kwargs)
        wait()
        times.setdefault(name, []).append(time.perf_counter() - start)
        return result


stopwatch = Stopwatch()
