"""A folder imports only from those above it in docs/architecture.md."""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "src" / "demitasse"
ORDER = [
    "core",
    "ops",
    "backends",
    "ranks",
    "compiler",
    "io",
    "nn",
    "optim",
    "data",
    "train",
    "models",
    "runs",
    "runner",
    "caffe",
    "paddle",
    "opening",
    "exporting",
    "reference",
    "cli",
]


def imported_folders(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for parts in ((prefix + alias.name).split(".") for alias in node.names):
                if parts[0] == "demitasse":
                    yield parts[1] if len(parts) > 1 and parts[1] in ORDER else ORDER[-1]


def test_every_folder_has_its_place():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(ORDER)


@pytest.mark.parametrize("folder", ORDER[:-1])
def test_imports_run_one_way(folder):
    allowed = set(ORDER[: ORDER.index(folder) + 1])
    assert {
        path.name: found
        for path in (PACKAGE / folder).rglob("*.py")
        if (found := set(imported_folders(path)) - allowed)
    } == {}


@pytest.mark.parametrize("folder", ORDER[:5])
def test_the_engine_names_no_framework(folder):
    texts = {path.name: path.read_text(encoding="utf-8") for path in (PACKAGE / folder).rglob("*.py")}
    if folder == "backends":  # it keeps cuDNN's Frontend from importing PyTorch
        texts["libraries.py"] = texts["libraries.py"].replace('"torch"', "")
    assert [name for name, text in texts.items() if re.search("caffe|paddle|fluid|torch", text, re.IGNORECASE)] == []
