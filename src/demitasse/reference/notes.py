"""The examples, and the text of names that cannot have a docstring, from the files in notes/.

A line `== NAME` starts a note. Its text comes first, and then its example, from the first line that starts with `>>>`
or follows a line `--`. What precedes a file's first note is the Python that its examples take for granted.
"""

import dataclasses
import functools
import re
from pathlib import Path

from demitasse.io.text import read_text
from demitasse.reference.entry import Entry

FOLDER = Path(__file__).with_name("notes")


@dataclasses.dataclass(frozen=True)
class Note:
    text: str
    example: str
    setup: str


def notes_in(path: Path) -> list[tuple[str, Note]]:
    setup, *parts = re.split(r"^== (.+)\n", read_text(path), flags=re.MULTILINE)
    notes = []
    for name, body in zip(parts[::2], parts[1::2], strict=True):
        text, *example = re.split(r"^--\n|^(?=>>> )", body, maxsplit=1, flags=re.MULTILINE)
        code = "".join(example).strip()
        notes.append((name, Note(text.strip("\n"), code, setup.strip() if code.startswith(">>>") else "")))
    return notes


@functools.cache
def all_notes() -> dict[str, Note]:
    return {name: note for path in sorted(FOLDER.glob("*.txt")) for name, note in notes_in(path)}


def annotated(entry: Entry) -> Entry:
    """Return the entry with its own note and those of its members."""
    entry = dataclasses.replace(entry, members=tuple(map(annotated, entry.members)))
    if entry.kind == "module" or (note := all_notes().get(entry.name)) is None:  # `caffe` is a command too
        return entry
    text = "\n\n".join(filter(None, (entry.text, note.text)))
    return dataclasses.replace(entry, text=text, example=note.example, setup=note.setup)
