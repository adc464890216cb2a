"""The chapters as pages of Markdown."""

import re
import statistics
from collections.abc import Iterator, Sequence

from typer import Typer

from demitasse.reference.chapters import Chapter, chapters
from demitasse.reference.entry import Entry
from demitasse.reference.prose import blocks
from demitasse.reference.setups import needed, standing_alone
from demitasse.reference.signatures import folded

_ABOUT = """\
These pages are made from the code. They hold every public name, Caffe layer type, solver field and command, and the \
tests run every example. `demitasse explain NAME` prints any entry in the terminal.

- In a shape, N is the batch, C the channels, H the height and W the width.
- The examples round their results, and `...` stands for figures that vary.
- Those that import `paddle` need `demitasse run`, or `demitasse.runner.enable()`.
- A Caffe layer's example is its text in a net. The comments below it give each blob's values, after `=`, or its \
shape, after `:`, and then the shapes of the layer's parameters.
- The files that examples name stand for your own: `pets/` has two classes of two 8x8 pictures, and `deploy.prototxt` \
and `net.prototxt` are a linear classifier for them."""


def pages(app: Typer) -> dict[str, str]:
    """Map each page's path within the manual to its Markdown, in reading order."""
    book = chapters(app)
    found = {"index": _index(book)} | {chapter.page: _page(chapter, book) for chapter in book}
    return {f"reference/{page}.md": "\n\n".join(filter(None, parts)) + "\n" for page, parts in found.items()}


def _index(book: Sequence[Chapter]) -> Iterator[str]:
    yield from ("# Reference", _ABOUT)
    rows = [
        f"| [{chapter.title}]({chapter.page}.md) | {sum(entry.kind != 'module' for entry in chapter.entries)} |"
        for chapter in book
    ]
    yield "\n".join(["| Page | Entries |", "| --- | --- |", *rows])


def _page(chapter: Chapter, book: Sequence[Chapter]) -> Iterator[str]:
    yield f"# {chapter.title}"
    sections: list[list[Entry]] = []
    for entry in chapter.entries:
        if entry.kind == "module" or not sections:
            sections.append([])
        sections[-1].append(entry)
    for section in sections:
        if len(sections) > 1:
            yield "## At the top" if section[0].name == chapter.title else f"## {_escaped(section[0].name)}"
        yield from _section(section, "###" if len(sections) > 1 else "##", book)


def _section(entries: Sequence[Entry], level: str, book: Sequence[Chapter]) -> Iterator[str]:
    """A module and its names. The setup that most of their examples share stands once, before them."""
    if (module := entries[0]).kind == "module":
        yield from (*_text(module.text), _aliases(module), _offered(module.name, book))
        entries = entries[1:]
    examples = [each for entry in entries for each in entry.with_members() if each.setup]
    setup = statistics.mode(each.setup for each in examples) if examples else ""
    if statements := needed(setup, "\n".join(each.example for each in examples if each.setup == setup)):
        yield from ("The examples start from:", _code("\n".join(statements).replace("\ndef ", "\n\ndef "), "python"))
    for entry in entries:
        yield f"{level} {_escaped(entry.short_name)}"
        yield from _entry(entry, setup)


def _offered(module: str, book: Sequence[Chapter]) -> str:
    """The names in a module whose entries stand elsewhere."""
    found = sorted(
        f"[`{alias.rpartition('.')[2]}`]({chapter.page}.md)"
        for chapter in book
        for entry in chapter.entries
        for alias in entry.aliases
        if alias.rpartition(".")[0] == module != entry.name.rpartition(".")[0]
    )
    return f"It also has {', '.join(found)}." if found else ""


def _entry(entry: Entry, setup: str) -> Iterator[str]:
    yield _code(folded(entry.signature), "python" if entry.kind in ("function", "class") else "text")
    yield from (*_text(entry.text), _aliases(entry))
    yield _table([member for member in entry.members if member.is_setting])
    yield _example(entry, setup)
    for member in entry.members:
        if not member.is_setting:
            yield from (f"**`{member.signature}`**", *_text(member.text), _example(member, setup))


def _aliases(entry: Entry) -> str:
    return f"Also {', '.join(f'`{alias}`' for alias in entry.aliases)}." if entry.aliases else ""


def _example(entry: Entry, setup: str) -> str:
    example = entry.example if entry.setup == setup else standing_alone(entry)
    return _code(example, "pycon" if example.startswith(">>>") else "text") if example else ""


def _table(settings: Sequence[Entry]) -> str:
    """A table for each block of fields, or one of flags."""
    tables: dict[str, list[str]] = {}
    for setting in settings:
        title = f"`{setting.name.partition('.')[0]}`" if setting.kind == "field" else "Argument or flag"
        row = f"| `{setting.signature}` | {_escaped(setting.text)} |"
        tables.setdefault(title, [f"| {title} | Meaning |", "| --- | --- |"]).append(row)
    return "\n\n".join("\n".join(rows) for rows in tables.values())


def _text(text: str) -> Iterator[str]:
    return (_code(block, "text") if is_code else _escaped(block) for is_code, block in blocks(text))


def _code(text: str, language: str) -> str:
    return f"```{language}\n{text}\n```"


def _escaped(text: str) -> str:
    """Keep Markdown from reading `a * b` or `<name>` as markup, outside code spans."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [
        re.sub(r"[\\*\[\]{|]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", part).replace("&", "&amp;").replace("<", "&lt;")
        for part in parts[::2]
    ]
    return "".join(parts)
