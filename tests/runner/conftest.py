import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "DEMITASSE_DEVICE", "CUDA_VISIBLE_DEVICES", "PYTHONWARNINGS":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def write():
    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")

    return write


@pytest.fixture
def python():
    """Run a new Python, since what the runner does to a process lasts, and check its status."""

    def python(*arguments, status=0, input="", **variables):
        environment = {**os.environ, "PYTHONUTF8": "1", **variables}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, input=input, env=environment, capture_output=True, encoding="utf-8", timeout=120)
        assert done.returncode == status, done.stderr
        return done

    return python


@pytest.fixture
def run(python):
    return lambda *arguments, **options: python("-m", "demitasse", "run", *arguments, **options)
