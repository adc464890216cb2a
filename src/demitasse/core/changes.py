"""A replay must know that its hundreds of Variables are as they were, and merely visiting them is slow."""

import itertools
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Seen = TypeVar("Seen")

_numbers = itertools.count()
_latest = next(_numbers)
_views: set[weakref.ref[Any]] = set()  # through these, values change without notice


def note_change() -> None:
    """Call this after any change to a Variable, or to which Variables something uses."""
    global _latest
    _latest = next(_numbers)


def note_view(lease: Any) -> weakref.ref[Any]:
    reference = weakref.ref(lease, _note_end_of_view)
    _views.add(reference)
    return reference


def _note_end_of_view(reference: weakref.ref[Any]) -> None:
    note_change()
    _views.discard(reference)


class Watch(Generic[Seen]):
    """Returns what `look` does, but calls it only if some Variable, anywhere, may have changed since the last time."""

    def __init__(self, look: Callable[[], Seen]) -> None:
        self._look = look
        self._seen: tuple[int, Any] = -1, None

    def __call__(self) -> Seen:
        when, seen = self._seen
        if _views or when != _latest:
            when = _latest
            seen = self._look()
            self._seen = when, seen
        return seen  # type: ignore[no-any-return]
