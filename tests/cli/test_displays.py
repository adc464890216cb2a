import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from demitasse.cli.training import plots
from demitasse.cli.training.examining import Answers

needs_plots = pytest.mark.skipif(not plots.installed(), reason="needs the extra `plots`")


def scalars(path):
    from tensorboardX.proto.event_pb2 import Event

    content = path.read_bytes()
    while content:  # a record is a length, its checksum, an event and its checksum
        (length,) = struct.unpack_from("<Q", content)
        event = Event.FromString(content[12 : 12 + length])
        yield from (((value.tag, event.step), value.simple_value) for value in event.summary.value)
        content = content[16 + length :]


@needs_plots
@pytest.mark.parametrize("draws_plots", [True])
def test_plots_take_any_class_names(train, paint):
    paint("colours", 4, ["猫", r"$\frac$ or $5", "=1+1\x1b"])
    outcome = train("--epochs 2")
    assert (outcome.status, outcome.err) == (0, "")
    for name in "curves.png", "confusion.png":
        with Image.open(Path("run", name)) as picture:
            assert np.asarray(picture).std() > 10
    logged = dict(pair for path in Path("run/tensorboard").iterdir() for pair in scalars(path))
    assert len(logged) == 6 and f"train loss: {logged['train/loss', 2]:.4f}" in outcome.out


@needs_plots
def test_a_name_that_no_font_has_gives_way_to_its_number():
    names, _ = plots._legible({0: "café", 7: "\U0010fff0", 8: "a" * 30 + "z"})
    assert names == ["café", "class 7", "a" * 15 + "…" + "a" * 7 + "z"]


@needs_plots
def test_of_many_classes_the_most_mistaken_are_drawn(monkeypatch):
    drawn = []
    monkeypatch.setattr(plots, "MOST_CLASSES", 2)
    monkeypatch.setattr(plots, "_short", lambda name: drawn.append(name) or name)
    plots.draw_confusion(Answers(np.array([0, 1, 2, 3]), np.array([0, 3, 2, 0])), "abcde", Path("confusion.png"))
    assert drawn == ["b", "d"]


def test_a_terminal_gets_a_bar(train, colours, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True)
    outcome = train()
    assert "━" in outcome.out and "test accuracy: " in outcome.out and "step 3/3" not in outcome.out
