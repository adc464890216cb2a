"""Entries as plain text, for a terminal."""

import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence

from typer import Typer

from demitasse.reference.chapters import entries
from demitasse.reference.entry import Entry
from demitasse.reference.finding import find
from demitasse.reference.prose import blocks
from demitasse.reference.setups import standing_alone
from demitasse.reference.signatures import folded

_MOST_IN_FULL = 6


def explain(name: str, app: Typer, width: int = 100) -> str:
    """Return the entries of this name; or, if there are many, a line for each. An unknown name raises."""
    known = entries(app)
    named, members = find(name, known)
    shown, others = (named, members) if named else (members, [])
    if len(shown) > _MOST_IN_FULL:
        shown, others = [], shown + others
    texts = ["\n\n".join(filter(None, _entry(entry, known, width))) for entry in shown]
    if others:
        heading = "Also of this name:" if shown else "Give more of the name to see one of these:"
        texts.append("\n".join([heading, *(_summary(entry, width) for entry in others)]))
    return f"\n\n{'-' * width}\n\n".join(texts)


def _entry(entry: Entry, known: Sequence[Entry], width: int) -> Iterator[str]:
    yield f"{entry.name} ({entry.kind})"
    if entry.signature != entry.name:
        yield _indented(folded(entry.signature, width - 8))
    yield _text(entry.text, width)
    yield _text(f"Also {', '.join(entry.aliases)}." if entry.aliases else "", width)
    yield _text(_contents(entry.name, known) if entry.kind == "module" else "", width)
    for title, members in itertools.groupby(entry.members, _group):
        yield "\n".join([f"{title}:", *(_member(member, width) for member in members)])
    if entry.example:
        imports_paddle = entry.name.startswith("paddle.") and entry.example.startswith(">>>")
        yield "Example, after `demitasse.runner.enable()`:" if imports_paddle else "Example:"
        yield _indented(standing_alone(entry))


def _group(member: Entry) -> str:
    if member.kind == "field":
        return member.name.partition(".")[0]
    return "Arguments and flags" if member.kind == "flag" else "Methods and properties"


def _member(member: Entry, width: int) -> str:
    signature = member.signature if member.is_setting else member.signature.partition(".")[2]
    return _indented(f"{folded(signature, width - 8)}\n{_indented(_text(member.text, width - 8))}")


def _contents(module: str, known: Sequence[Entry]) -> str:
    names = (name for entry in known for name in (entry.name, *entry.aliases))
    own = {last for parent, _, last in (name.rpartition(".") for name in names) if parent == module}
    return f"It has {', '.join(sorted(own, key=lambda name: (name.lower(), name)))}."


def _summary(entry: Entry, width: int) -> str:
    first_sentence = re.split(r"(?<=\.)\s|\n\n", entry.text)[0]
    return "    " + textwrap.shorten(f"{entry.name}: {first_sentence}", width - 4, placeholder=" ...")


def _text(text: str, width: int) -> str:
    return "\n\n".join(
        _indented(block) if is_code else "\n".join(_wrapped(item, width) for item in block.splitlines())
        for is_code, block in blocks(text)
    )


def _wrapped(paragraph: str, width: int) -> str:
    hanging = "  " * paragraph.startswith("- ")
    return textwrap.fill(paragraph, width, subsequent_indent=hanging, break_on_hyphens=False, break_long_words=False)


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")
