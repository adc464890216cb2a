"""A replay must know that its hundreds of Variables and Modules are as they were, and merely visiting them is slow."""

import itertools
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Seen = TypeVar("Seen")

_numbers = itertools.count()


class Changes:
    """One kind of change, anywhere in the process."""

    __slots__ = ("latest", "views")

    def __init__(self) -> None:
        self.views: set[weakref.ref[Any]] = set()  # through these, it happens without notice
        self.note()

    def note(self) -> None:
        self.latest = next(_numbers)


# Every training step changes values, but hardly any changes the structure.
VALUES, STRUCTURE = Changes(), Changes()


def note_change() -> None:
    """Call this after changing more of a Variable than its values, a `Watched`, or which Variables something uses."""
    STRUCTURE.note()
    VALUES.note()


def note_view(lease: Any) -> weakref.ref[Any]:
    reference = weakref.ref(lease, _note_end_of_view)
    VALUES.views.add(reference)
    return reference


def _note_end_of_view(reference: weakref.ref[Any]) -> None:
    VALUES.note()
    VALUES.views.discard(reference)


class Watch(Generic[Seen]):
    """Returns what `look` does, but calls it only if there may have been such a change since the last time."""

    __slots__ = ("_changes", "_look", "_seen")

    def __init__(self, look: Callable[[], Seen], changes: Changes) -> None:
        self._look, self._changes = look, changes
        self._seen: tuple[int, Any] = -1, None

    def __call__(self) -> Seen:
        (when, seen), changes = self._seen, self._changes
        if when != changes.latest or changes.views:
            when = changes.latest
            seen = self._look()
            self._seen = when, seen
        return seen  # type: ignore[no-any-return]
