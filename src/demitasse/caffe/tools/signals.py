"""Signals as requests to a solver, which it takes up between iterations."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from demitasse.caffe import log
from demitasse.caffe.errors import UsageError

Action = Literal["stop", "snapshot"] | None
_EFFECTS: dict[str, Action] = {"stop": "stop", "snapshot": "snapshot", "none": None}


@contextmanager
def requested_by_signals(sigint_effect: str, sighup_effect: str) -> Iterator[Callable[[], Action]]:
    """Catch both signals within the block. It gets a function that returns each request once, and then None."""
    actions: dict[int, Action] = {}
    for name, effect in ("SIGHUP", sighup_effect), ("SIGINT", sigint_effect):
        if effect not in _EFFECTS:
            raise UsageError(f"-{name.lower()}_effect is {effect!r}, but needs to be stop, snapshot or none")
        if name in signal.Signals.__members__:  # Windows has no SIGHUP
            actions[signal.Signals[name]] = _EFFECTS[effect]
    pending: dict[int, Action] = {}

    def note(number: int, _frame: object) -> None:
        log.outlive_reader()
        if actions[number]:
            pending[number] = actions[number]

    def take() -> Action:
        return next((pending.pop(number) for number in actions if number in pending), None)

    may_catch = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in actions if may_catch}
    try:
        yield take
    finally:
        for caught, handler in before.items():
            signal.signal(caught, signal.SIG_DFL if handler is None else handler)
