"""The examples, run as a user would."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from paddle_data import small_files
from PIL import Image

ROOT = Path(__file__).parents[2]
pytestmark = [
    pytest.mark.usefixtures("in_own_folder"),
    pytest.mark.skipif(bool(os.environ.get("DEMITASSE_COMPILE")), reason="the cases cover the other modes"),
]


def run(script, *arguments):
    command = [sys.executable, "-m", "demitasse", "run", ROOT / "examples/paddle_v2" / script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_cifar10(monkeypatch):
    small_files.write_all(Path("data"))
    monkeypatch.setenv("DEMITASSE_DATA", "data")
    assert "pass 0: training error" in run("train_cifar10.py", "--passes", "1")
    assert Path("runs/paddle_v2/pass_0.tar").stat().st_size > 4 * 15_000_000


def test_a_folder():
    for number in range(40):
        name, colour = [("blue", (0, 0, 200)), ("red", (200, 0, 0))][number % 2]
        Path("pictures", name).mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(number).integers(50, size=(40, 50, 3))
        Image.fromarray((noise + colour).astype(np.uint8)).save(f"pictures/{name}/{number}.png")
    command = "train_folder.py", "pictures", "--passes", "10", "--batch-size", "8"
    output = run(*command)
    assert "pass 9: training error 0.000, test error 0.000" in output
    assert "0.png: blue" in output
    run(*command, "--out", "again")
    assert Path("again/pass_9.tar").read_bytes() == Path("runs/paddle_v2/pass_9.tar").read_bytes()


def test_sorting():
    assert run("sort_digits.py", "--passes", "2").endswith("[3, 1, 2] -> [1, 2, 3]\n[9, 0, 4, 7] -> [0, 4, 7, 9]\n")
