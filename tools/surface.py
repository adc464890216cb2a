"""Writes the public surface into tests/reference/surface.txt, which a test compares with the code."""

from collections.abc import Iterator
from pathlib import Path

from demitasse.cli.commands import app
from demitasse.reference.chapters import chapters
from demitasse.reference.entry import Entry

LISTING = Path(__file__).resolve().parents[1] / "tests/reference/surface.txt"
HEADING = """\
# The public surface. A line that changes or goes may break someone's program.
# To write it anew: python tools/surface.py
"""


def surface() -> str:
    """A line for each name with its signature, and indented ones for its other names, members, fields and flags."""
    parts = (
        "\n".join([f"# {each.title}", *(x for entry in each.entries for x in _lines(entry))]) for each in chapters(app)
    )
    return "".join(f"\n{part}\n" for part in parts)


def _lines(entry: Entry) -> Iterator[str]:
    yield entry.signature
    yield from (f"    also {alias}" for alias in entry.aliases)
    for member in entry.members:
        block = f"{member.name.partition('.')[0]}." if member.kind == "field" else ""
        yield f"    {block}{member.signature}"


if __name__ == "__main__":
    LISTING.write_text(HEADING + surface(), encoding="utf-8", newline="\n")
