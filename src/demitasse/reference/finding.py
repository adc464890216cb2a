"""From what a user types to the entries that it can mean."""

import difflib
import re
from collections.abc import Iterator, Sequence

from demitasse.core.errors import ArgumentError
from demitasse.reference.entry import Entry

_HOMES = {"Caffe layer": "caffe.layers.", "solver field": "caffe.", "block": "caffe.", "field": "caffe."}


def find(name: str, entries: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Return the entries of this name, and the members. Parts before the last narrow it down, as in `v2.Momentum`."""
    wanted = _parts(re.sub(r"^dm\.", "demitasse.", name.strip().removesuffix("()")))
    members = list({each.name: each for entry in entries for each in entry.members if each.kind != "flag"}.values())
    entries = [*entries, *_blocks(members)]
    found = [[each for each in group if _is_named(each, wanted)] for group in (entries, members)]
    if not any(found):
        raise ArgumentError(f"nothing is called {name!r}{_near(wanted, [*entries, *members])}")
    return found[0], found[1]


def _parts(name: str) -> list[str]:
    return re.split(r"[. ]+", name)


def _paths(entry: Entry) -> Iterator[list[str]]:
    return (_parts(_HOMES.get(entry.kind, "") + name) for name in (entry.name, *entry.aliases))


def _is_named(entry: Entry, wanted: Sequence[str]) -> bool:
    return any(path[-1] == wanted[-1] and _holds_in_order(path[:-1], wanted[:-1]) for path in _paths(entry))


def _holds_in_order(path: Sequence[str], parts: Sequence[str]) -> bool:
    rest = iter(path)
    return all(part in rest for part in parts)


def _blocks(members: Sequence[Entry]) -> list[Entry]:
    """An entry for each of Caffe's `*_param` blocks."""
    fields: dict[str, list[Entry]] = {}
    for member in members:
        if member.kind == "field" and (block := member.name.partition(".")[0]).endswith("_param"):
            fields.setdefault(block, []).append(member)
    return [Entry(block, "block", f"{block} {{ ... }}", "", members=tuple(each)) for block, each in fields.items()]


def _near(wanted: Sequence[str], entries: Sequence[Entry]) -> str:
    """The end of the error: where the last part is found, or else names that are spelt like it."""
    near = [entry.name for entry in entries if _is_named(entry, wanted[-1:])][:5]
    if not near:
        spellings: dict[str, set[str]] = {}
        for last in (path[-1] for entry in entries for path in _paths(entry)):
            spellings.setdefault(last.lower(), set()).add(last)
        alike = difflib.get_close_matches(wanted[-1].lower(), spellings, n=4, cutoff=0.7)
        alike += sorted((each for each in spellings if wanted[-1].lower() in each), key=len)[:3] if wanted[-1] else []
        near = [spelling for each in dict.fromkeys(alike) for spelling in sorted(spellings[each])]
    return f"; the nearest: {', '.join(near)}" if near else ""
