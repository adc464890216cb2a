"""Runs each script of examples/caffe for a few iterations, on fewer pictures."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from demitasse import data
from demitasse.caffe import registry

EXAMPLES = Path(__file__).parents[2] / "examples" / "caffe"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run_example(name, *arguments):
        runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](["--out", str(tmp_path / "out"), *arguments])
        assert [path.name for path in tmp_path.iterdir()] == ["out"]
        return capsys.readouterr().out

    sample = data.sample
    monkeypatch.setattr(data, "sample", lambda split: sample(split).take(400 if split == "train" else 200))
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    yield run_example
    registry.TYPES.pop("PaddedShortcut", None)
    for module in "common", "shortcut_layer":
        sys.modules.pop(module, None)


def accuracy(output):
    return float(re.search(r"Accuracy on .*: ([\d.]+)%", output)[1])


@pytest.mark.parametrize(("name", "iterations"), [("train_lenet", 30), ("train_cifar10", 20), ("train_resnet", 30)])
def test_a_net_learns(run, name, iterations):
    assert accuracy(run(name, "--iterations", str(iterations))) > 30  # chance is 10


def test_fine_tuning_leaves_the_frozen_layer_alone(run):
    with pytest.warns(UserWarning, match="the file lacks shoe_scores"):
        output = run("fine_tune", "--iterations", "30")
    frozen, slow = map(float, re.findall(r"at most (\S+)", output))
    assert frozen == 0 < slow < 0.05
    assert accuracy(output) > 60  # chance is 33


def test_a_convolution_scores_as_the_inner_product_did(run):
    with pytest.warns(UserWarning, match="the file lacks sliding"):
        scores = re.findall(r"scores (\S+) alone, and (\S+) in", run("edit_weights"))
    assert len(scores) == 4
    for alone, in_the_strip in scores:
        assert float(alone) == pytest.approx(float(in_the_strip), abs=2e-3)
        assert float(alone) > 1
