"""Objects whose attributes steer traced code, such as Modules and optimizers."""

from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any, ClassVar

from demitasse.core.changes import STRUCTURE, Watch, note_change
from demitasse.core.context import context
from demitasse.core.variable import Variable

_unnoticed = object.__getattribute__


class Watched:
    """A trace notes each of these that it reads from. Setting an attribute drops the plans of those traces."""

    _unwatched: ClassVar[frozenset[str]] = frozenset()  # attributes that plans do not depend on
    _modes: ClassVar[tuple[str, ...]] = ()  # attributes that go back and forth, so each value keeps its plans

    if not TYPE_CHECKING:  # a type checker would take this to mean that any attribute exists

        def __getattribute__(self, name: str) -> Any:
            if context.trace:
                context.trace.watched[id(self)] = self
            return _unnoticed(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if context.trace and name in self._modes and getattr(self, name) != value:
            context.trace.is_repeatable = False
        super().__setattr__(name, value)
        self._revise(name)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._revise(name)

    def _revise(self, name: str) -> None:
        if name in self._unwatched:
            return
        if name not in self._modes:
            state = vars(self)
            # Lists and dicts can change without being set.
            others = tuple(other for other in state.get("_containers", ()) if other != name)
            state["_containers"] = (*others, name) if isinstance(state.get(name), list | dict) else others
            state["_revision"] = state.get("_revision", 0) + 1
        note_change()

    def _fingerprint(self) -> list[Any]:
        """What a plan checks before each call, so it has to be quick."""
        state = _unnoticed(self, "__dict__")
        marks = [state.get("_revision")]
        for name in type(self)._modes:
            marks.append(_unnoticed(self, name))
        for name in state.get("_containers", ()):
            marks.append(_mark(state[name]))
        return marks


def watch_assumptions(objects: Iterable[Any], variables: Collection[Variable]) -> Callable[[], bool]:
    """Return a test of whether the objects and Variables that a trace met are still, to a plan, as they are now."""
    reporting: list[Callable[[], Any]] = [lambda: [(variable._trainable, variable._spec) for variable in variables]]
    silent: list[Callable[[], Any]] = []
    for item in objects:
        (reporting if _reports_changes(item) else silent).append(item._fingerprint)
    reported, visited = Watch(_test_of(reporting), STRUCTURE), _test_of(silent)
    return lambda: reported() and visited()


def _reports_changes(item: Any) -> bool:
    """Whether its fingerprint changes only when an attribute is set."""
    kind = type(item)
    return (
        kind._fingerprint is Watched._fingerprint
        and not vars(item).get("_containers")
        and not any(isinstance(getattr(kind, name, None), property) for name in kind._modes)
    )


def _test_of(fingerprints: list[Callable[[], Any]]) -> Callable[[], bool]:
    first = [take() for take in fingerprints]
    return lambda: first == [take() for take in fingerprints]


class _Same:
    """Equal only for the very same object, which it keeps alive so that no other can take its address."""

    def __init__(self, item: Any) -> None:
        self.item = item

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.item is self.item


def _mark(item: Any) -> Any:
    if isinstance(item, list | tuple | dict):
        return [_mark(part) for part in (item.items() if isinstance(item, dict) else item)]
    return item if type(item) in (int, float, str) else _Same(item)
