"""The tour of readers and the old import paths, run as a user would."""

import re
import subprocess
import sys
from pathlib import Path

from demitasse.paddle import dataset, reader

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/readers-and-data-sets.md").read_text(encoding="utf-8")


def run(script):
    result = subprocess.run([sys.executable, "-m", "demitasse", "run", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_tour():
    shown = dict(line.split(": ", 1) for line in run(ROOT / "examples/paddle_v2/readers.py").splitlines())
    assert shown["batch"] == "[[0, 1, 2, 3], [4, 5]]"
    assert shown["shuffle"] != shown["shuffle, next pass"]
    assert shown["batches of pictures"] == "[300, 300, 300, 100]"
    assert "got a generator where a reader is needed" in shown["a generator for a reader"]
    assert shown["an error in a thread"].startswith("ZeroDivisionError")


def test_every_dotted_path():
    imports = [f"import {package}.dataset.{name}" for package in ("paddle", "paddle.v2") for name in dataset.__all__]
    imports += ["import paddle.v2.reader.creator, paddle.v2.image", "from paddle.v2.plot.plot import Ploter"]
    Path("page.py").write_text("\n".join(imports))
    assert run("page.py") == ""


def test_the_page_names_every_reader_and_data_set():
    assert {*reader.__all__, *dataset.__all__} - set(re.findall(r"\w+", PAGE)) == {"decorator"}
