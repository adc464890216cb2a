"""What the pages name exists, and the Chinese pages keep up with the English ones."""

import functools
import re
import runpy

import pytest
from manual import ENGLISH, ROOT, SOURCES, blocks, with_blocks_of_its_source
from markdown_it import MarkdownIt

import demitasse as dm
from demitasse.paddle import fluid, v2

MODULES = {"dm": dm, "nn": dm.nn, "ops": dm.ops, "optim": dm.optim, "data": dm.data, "models": dm.models}
MODULES |= {"fluid": fluid, "layers": fluid.layers, "dygraph": fluid.dygraph, "layer": v2.layer}


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@pytest.mark.parametrize(
    ("module", "page"), [(dm.ops, "docs/tensors.md"), (dm.nn, "docs/training.md"), (dm.models, "docs/training.md")]
)
def test_every_public_name_is_mentioned(module, page):
    assert set(module.__all__) - set(re.findall(r"\w+", text_of(page))) == set()


@each([page for page in [*ENGLISH, *SOURCES] if page.stem.startswith("from-")])
def test_the_equivalents_exist(page):
    for module, path in re.findall(rf"`({'|'.join(MODULES)})((?:\.\w+)+)", text_of(page)):
        functools.reduce(getattr, path.split(".")[1:], MODULES[module])


@each(ENGLISH)
def test_the_targets_and_scripts_exist(page):
    """Blocks that are not run get at least this."""
    code = "".join(block.code for block in blocks(page)) + " ".join(re.findall(r"`[^`\n]+`", text_of(page)))
    for target in re.findall(r"(?:^|`)make ([\w-]+)", code, re.MULTILINE):
        assert f"\n{target}:" in text_of("Makefile")
    for script in re.findall(r"(?<![\w/])(?:examples|tools|benchmarks)/[\w/]+\.py", code):
        assert (ROOT / script).exists()


@each(SOURCES)
def test_a_translation_has_the_same_samples(page):
    assert text_of(page) == with_blocks_of_its_source(page), "run tools/manual.py"


def outline(page):
    kinds = "heading_open", "tr_open", "list_item_open", "fence"
    return [token.tag for token in MarkdownIt().enable("table").parse(text_of(page)) if token.type in kinds]


def figures(page):
    return set(re.findall(r"\d+\.\d+", text_of(page)))


@each(SOURCES)
def test_a_translation_has_the_same_headings_rows_and_figures(page):
    assert outline(page) == outline(SOURCES[page])
    assert figures(page) == figures(SOURCES[page])


def test_only_a_tables_long_names_may_break():
    pytest.importorskip("mkdocs")
    hook = runpy.run_path(str(ROOT / "tools/mkdocs_hooks.py"))["on_page_content"]
    names = "<code>ops.sum</code><code>fluid.clip.GradientClipByGlobalNorm</code>"
    broken = "<code>ops.sum</code><code>fluid.<wbr>clip.<wbr>GradientClipByGlobalNorm</code>"
    assert hook(f"{names}<table>{names}</table>") == f"{names}<table>{broken}</table>"
