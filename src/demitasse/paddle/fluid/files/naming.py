"""`fluid.load`'s `rename` and `skip`. A layer's name covers its parameters, and a parameter's its optimizer's state."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.io.matching import listed
from demitasse.paddle.fluid.files.selection import items_of, owner_of
from demitasse.paddle.fluid.graph.operators import name_of
from demitasse.paddle.fluid.graph.variables import Variable

Rename = Mapping[str, str] | Callable[[str], str] | None
Skip = Iterable[Variable | str] | Variable | str | Callable[[str], Any] | None


class Naming:
    def __init__(self, rename: Rename, skip: Skip) -> None:
        if not (rename is None or isinstance(rename, Mapping) or callable(rename)):
            raise DTypeError(f"got rename={rename!r}, but needs a dict from saved names to new ones, or a function")
        self._renaming = rename if callable(rename) else None
        self._new = {name_of(old): name_of(new) for old, new in rename.items()} if isinstance(rename, Mapping) else {}
        self._skipping = skip if callable(skip) else None
        self._patterns = [] if skip is None or callable(skip) else list(map(name_of, items_of(skip)))

    def renamed(self, saved: Collection[str], source: object) -> dict[str, str]:
        """Each saved name, under its new one."""
        if unknown := [old for old in self._new if not any(old in _covering(name) for name in saved)]:
            raise ArgumentError(f"rename has {listed(unknown)}, but {source} has only {listed(saved)}")
        found: dict[str, str] = {}
        for old in saved:
            if found.setdefault(new := self._renamed(old), old) != old:
                raise ArgumentError(f"after rename, both {found[new]} and {old} would be {new}; rename the other too")
        return found

    def _renamed(self, name: str) -> str:
        if self._renaming:
            return name_of(self._renaming(name))
        return next((self._new[old] + name[len(old) :] for old in _covering(name) if old in self._new), name)

    def skips(self, name: str) -> bool:
        if self._skipping:
            return bool(self._skipping(name) or self._skipping(owner_of(name)))
        return any(_matches(name, pattern) for pattern in self._patterns)

    def require_known(self, names: Collection[str]) -> None:
        """A mistyped name would load what was to be skipped."""
        if unknown := [pattern for pattern in self._patterns if not any(_matches(name, pattern) for name in names)]:
            raise ArgumentError(f"skip has {listed(unknown)}, which matches nothing in the program or the checkpoint")


def _covering(name: str) -> Iterator[str]:
    """The names that stand for this one, the longest first. Each is a prefix of it."""
    yield name
    yield (owner := owner_of(name))
    yield from (owner[:end] for end in reversed(range(len(owner))) if owner[end] in "./")


def _matches(name: str, pattern: str) -> bool:
    return any(cover == pattern or fnmatchcase(cover, pattern) for cover in _covering(name))
