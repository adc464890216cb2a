"""The public surface as text: `python -m demitasse.reference.surface FILE` writes it."""

import sys
from collections.abc import Iterator
from pathlib import Path

from demitasse.reference.chapters import chapters
from demitasse.reference.entry import Entry

_HEADING = """\
# The public surface. A line that changes or goes may break someone's program.
# To write it anew: python -m demitasse.reference.surface tests/reference/surface.txt
"""


def surface() -> str:
    """A line for each name with its signature, and indented ones for its other names, members, fields and flags."""
    parts = (
        "\n".join([f"# {each.title}", *(x for entry in each.entries for x in _lines(entry))]) for each in chapters()
    )
    return _HEADING + "".join(f"\n{part}\n" for part in parts)


def _lines(entry: Entry) -> Iterator[str]:
    yield entry.signature
    yield from (f"    also {alias}" for alias in entry.aliases)
    for member in entry.members:
        block = f"{member.name.partition('.')[0]}." if member.kind == "field" else ""
        yield f"    {block}{member.signature}"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(surface(), encoding="utf-8", newline="\n")
