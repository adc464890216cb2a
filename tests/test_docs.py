"""Runs the Python examples of the manual. The blocks of one page share their names, and an empty folder."""

import re
from pathlib import Path

import pytest

import demitasse as dm

ROOT = Path(__file__).parent.parent
PAGES = [
    "README.md",
    "docs/tensors.md",
    "docs/training.md",
    "docs/sequences.md",
    "docs/profiling.md",
    "docs/published-models.md",
    "docs/caffe.md",
    "docs/onnx.md",
    "docs/caffe-forks.md",
    "docs/fluid-files.md",
    "docs/fluid-inference.md",
]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dm.seed(0)
    text, names = text_of(page), {}
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    assert blocks
    for block in blocks:
        lines_before = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback points into the page
        exec(compile(lines_before + block[1], ROOT / page, "exec"), names)


@pytest.mark.parametrize(
    ("module", "page"), [(dm.ops, "docs/tensors.md"), (dm.nn, "docs/training.md"), (dm.models, "docs/training.md")]
)
def test_every_public_name_is_mentioned(module, page):
    assert set(module.__all__) - set(re.findall(r"\w+", text_of(page))) == set()
