"""Adds to the site what docs/ does not hold: the READMEs as home pages, and the reference that the code generates."""

import logging
import os
import re
from pathlib import Path

from mkdocs.structure.files import File

from demitasse import reference
from demitasse.cli.commands import app

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
HOMES = {ROOT / "README.md": "index.md", ROOT / "README.zh.md": "zh/index.md"}
LINK = re.compile(r"\[([^\]\n]+)\]\((?!\w+:|#)([^)#\s]+)(#[^)\s]*)?\)")
TABLE = re.compile(r"<table>.*?</table>", re.DOTALL)
LONG_NAME = re.compile(r"[^\s<>]{30,}(?=[^<>]*</code>)")

log = logging.getLogger("mkdocs.hooks")
generated: dict[str, str] = {}


def on_config(config):
    generated.update(reference.pages(app))
    (section,) = (entry for entry in config.nav if "Reference" in entry)
    section["Reference"] = list(generated)


def on_files(files, config):
    homes = {name: path.read_text(encoding="utf-8") for path, name in HOMES.items()}
    for name, text in (homes | generated).items():
        files.append(File.generated(config, name, content=text))


def on_page_markdown(markdown, page, **_):
    """Links are written for the repository. One to a file that the site lacks, such as an example, keeps its text."""
    name = page.file.src_uri
    if name in generated:
        return markdown
    source = next((path for path, home in HOMES.items() if home == name), DOCS / name)

    def for_the_site(link):
        target = (source.parent / link[2]).resolve()
        if target in HOMES:
            target = DOCS / HOMES[target]
        elif not target.is_relative_to(DOCS):
            if not target.exists():
                log.warning(f"{source} links to {link[2]}, which does not exist")
            return link[1]
        return f"[{link[1]}]({Path(os.path.relpath(target, (DOCS / name).parent)).as_posix()}{link[3] or ''})"

    return LINK.sub(for_the_site, markdown)


def on_page_content(html, **_):
    """A table's long names may break at their punctuation. CSS could only break all names, and at any letter."""

    def breakable(name):
        return re.sub(r"(?<=[._(])(?=\w)", "<wbr>", name[0])

    return TABLE.sub(lambda table: LONG_NAME.sub(breakable, table[0]), html)


def on_post_page(output, page, **_):
    """The theme has one language, and a browser picks its Chinese font by the page's."""
    return output.replace('<html lang="en"', '<html lang="zh-Hans"') if page.url.startswith("zh/") else output
