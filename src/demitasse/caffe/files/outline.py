"""The names and nesting of a prototxt, with their positions.

Protobuf's parser keeps no positions and stops at the first mistake. An outline needs no schema and never fails, so it
can say where each layer starts, which layer holds a mistake, and which types a net uses beyond it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

STRING = r""" "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*' """
_TOKEN = re.compile(
    rf"""
      \#.*
    | (?P<name> [A-Za-z_]\w* ) (?= \s* (?: \#.*\n\s* )* [:{{<] )
    | (?P<value> {STRING} | [^\s\#:,;{{}}<>\[\]"']+ )
    | (?P<open> [{{<] )
    | (?P<close> [}}>] )
    """,
    re.VERBOSE,
)


@dataclass
class Entry:
    """`name: value` or `name { entries }`. Start and end are offsets in the text; a block left open has no end."""

    name: str
    start: int
    line: int
    value: str = ""  # the first one, as written
    is_block: bool = False
    entries: list["Entry"] = field(default_factory=list)
    end: int | None = None

    def all(self, *names: str) -> list["Entry"]:
        """The entries directly inside this one that have one of the names."""
        return [entry for entry in self.entries if entry.name in names]

    def value_of(self, name: str) -> str:
        """The value, as written, of the first entry of that name."""
        return next((entry.value for entry in self.all(name)), "")

    def walk(self) -> Iterator["Entry"]:
        """Every entry inside this one, in the order of the text."""
        pending = self.entries[::-1]
        while pending:
            entry = pending.pop()
            yield entry
            pending += entry.entries[::-1]

    def path_to(self, offset: int) -> list["Entry"]:
        """This entry, the blocks around an offset, and then the entry that last began in the innermost of them."""
        path = [self]
        while begun := [entry for entry in path[-1].entries if entry.start <= offset]:
            if begun[-1].end is not None and begun[-1].end < offset:
                break
            path.append(begun[-1])
        return path


def outline(text: str) -> Entry:
    """Return a block without a name that holds all of the text's entries. It has an end if a brace closes it."""
    root = Entry("", 0, 1, is_block=True)
    blocks = [root]
    line, counted = 1, 0
    for token in _TOKEN.finditer(text):
        entries, start = blocks[-1].entries, token.start()
        line, counted = line + text.count("\n", counted, start), start
        if token.lastgroup == "name":
            entries.append(Entry(token[0], start, line))
        elif token.lastgroup == "value" and entries and not entries[-1].value:
            entries[-1].value = token[0]
        elif token.lastgroup == "open":
            if not entries or entries[-1].is_block:  # as in `layer: [{...}, {...}]`
                entries.append(Entry(entries[-1].name if entries else "", start, line))
            entries[-1].is_block = True
            blocks.append(entries[-1])
        elif token.lastgroup == "close":
            (blocks.pop() if len(blocks) > 1 else root).end = start
    return root
