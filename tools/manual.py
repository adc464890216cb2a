"""The manual's pages and their code blocks. Run it to copy each English page's blocks into its Chinese page."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
ENGLISH = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Each Chinese page, and the page that it translates.
SOURCES = {
    ROOT / "README.zh.md": ROOT / "README.md",
    **{page: ROOT / "docs" / page.name for page in sorted(ROOT.glob("docs/zh/*.md"))},
}


@dataclass(frozen=True)
class Block:
    lines: slice  # of the page, with the fences
    language: str  # empty if the block is only indented
    file: str | None  # from `title="FILE"` after the language
    code: str
    marks: dict[str, str]  # from the lines `<!-- NAME: TEXT -->` just before it


def blocks(page: Path) -> list[Block]:
    found, marks = [], {}
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if token.type == "html_block":
            marks |= dict(re.findall(r"<!-- (?!fmt)([a-z ]+): (.+?) -->", token.content))
            continue
        if token.type in ("fence", "code_block"):
            title = re.search(r'title="(.+?)"', token.info)
            found.append(Block(slice(*token.map), token.info.split(" ")[0], title and title[1], token.content, marks))
        marks = {}
    return found


def with_blocks_of_its_source(page: Path) -> str:
    source = SOURCES[page]
    lines, source_lines = (path.read_text(encoding="utf-8").splitlines(keepends=True) for path in (page, source))
    own, wanted = blocks(page), blocks(source)
    if len(own) != len(wanted):
        raise SystemExit(f"{page} has {len(own)} code blocks, but {source} has {len(wanted)}; an empty one will do")
    for block, original in reversed(list(zip(own, wanted, strict=True))):
        lines[block.lines] = source_lines[original.lines]
    return "".join(lines)


if __name__ == "__main__":
    for page in SOURCES:
        page.write_text(with_blocks_of_its_source(page), encoding="utf-8")
