import shlex
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from demitasse.cli import main
from demitasse.cli.training import plots
from demitasse.core import threads

# Batch norm and dropout give it every kind of state that a resumed run has to carry over.
TINY_MODEL = """
from demitasse import nn

def tiny(classes):
    body = nn.Conv2d(8, 3), nn.BatchNorm(), nn.ReLU(), nn.GlobalAvgPool()
    return nn.Sequential(*body, nn.Linear(16), nn.BatchNorm(), nn.Dropout(0.1), nn.Linear(classes))
"""
COLOURS = {"blue": (0, 0, 160), "green": (0, 160, 0), "red": (160, 0, 0)}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """Each test runs in a folder of its own, which holds net.py."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(threads, "_threads", 1)
    (tmp_path / "net.py").write_text(TINY_MODEL)


@pytest.fixture
def draws_plots():
    """Override this to draw them. It takes far longer than the training in these tests."""
    return False


@pytest.fixture
def cli(capsys, monkeypatch, draws_plots):
    """Run a command line. Further arguments are passed as they are."""
    if not draws_plots:
        monkeypatch.setattr(plots, "installed", lambda: False)

    def cli(line, *more):
        with pytest.raises(SystemExit) as ending:
            main([*shlex.split(line), *map(str, more)])
        return Outcome(ending.value.code, *capsys.readouterr())

    return cli


@pytest.fixture
def train(cli):
    """Train the tiny model on the folder `colours`, unless the flags say otherwise."""
    return lambda flags="": cli(f"train --model net.py:tiny --data colours --epochs 1 {flags}")


@pytest.fixture
def paint(tmp_path):
    """Make a folder with `count` noisy pictures of each class, each class in a colour of its own."""
    random = np.random.default_rng(0)

    def paint(name, count, classes=COLOURS, shape=(8, 8)):
        for label, class_name in enumerate(classes):
            colour = COLOURS.get(class_name) or [*COLOURS.values()][label % 3]
            (tmp_path / name / class_name).mkdir(parents=True)
            for number in range(count):
                pixels = random.integers(90, size=(*shape, 3)) + colour
                Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / name / class_name / f"{number}.png")
        return tmp_path / name

    return paint


@pytest.fixture
def colours(paint):
    return paint("colours", 20)
