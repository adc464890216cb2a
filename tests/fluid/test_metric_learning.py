"""The metric learning example, run as a user would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from demitasse.paddle import fluid

EXAMPLE = Path(__file__).parents[2] / "examples/fluid/metric_learning.py"
pytestmark = pytest.mark.skipif(bool(os.environ.get("DEMITASSE_COMPILE")), reason="the cases cover the other modes")


def run(folder, *arguments):
    result = subprocess.run([sys.executable, "-m", "demitasse", "run", *arguments], cwd=folder, capture_output=True)
    assert (result.returncode, result.stderr.decode()) == (0, "")
    return result.stdout.decode()


def trained(folder, pretraining, fine_tuning, *arguments):
    """The number of held-out pictures, and recall@1 before and after."""
    steps = f"--pretraining-steps={pretraining}", f"--fine-tuning-steps={fine_tuning}"
    found = re.search(
        r"of (\d+) held-out pictures: (\S+) before .* (\S+) after", run(folder, EXAMPLE, *steps, *arguments)
    )
    return map(float, found.groups())


def paint(folder, counts):
    for colour, count in counts.items():
        (folder / colour).mkdir(parents=True)
        for number in range(count):
            flat = np.array(Image.new("RGB", (40 + number, 36), colour)) // 2
            noise = np.random.default_rng(number).integers(50, size=flat.shape, dtype=np.uint8)
            Image.fromarray(flat + noise).save(folder / colour / f"{number}.png")


def test_fine_tuning_raises_recall(tmp_path):
    _, before, after = trained(tmp_path, 150, 150)
    assert before > 0.2 and after > before + 0.05


def test_a_folder_of_uneven_classes(tmp_path):
    paint(tmp_path / "pictures", {"blue": 30, "red": 10, "yellow": 1})
    count, _, after = trained(tmp_path, 10, 10, "pictures")
    assert (count, after) == (8, 1)
    executor = fluid.Executor(fluid.CPUPlace())
    program, (name,), outputs = fluid.io.load_inference_model(tmp_path / "runs/metric_learning/embedding", executor)
    (vectors,) = executor.run(program, {name: np.ones((2, 3, 32, 32), "float32")}, outputs)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1, 1], atol=1e-5)


def test_the_held_out_classes_may_be_new(tmp_path):
    paint(tmp_path / "old", {"blue": 4, "red": 4})
    paint(tmp_path / "new", {"lime": 3, "white": 3, "black": 1})
    count, _, after = trained(tmp_path, 2, 2, "old", "--test-folder", "new")
    assert (count, after) == (7, 1)


def test_batches_are_balanced_and_no_picture_finds_itself(tmp_path):
    (tmp_path / "check.py").write_text(f"""
import runpy, sys, numpy as np
sys.path.append({str(EXAMPLE.parent)!r})
example = runpy.run_path({str(EXAMPLE)!r})
for labels in np.repeat([0, 1, 2], [500, 20, 1]), np.arange(300) // 3:
    rows = next(example["balanced_batches"](labels, 4, np.random.default_rng(0)))
    print(np.unique(labels[rows], return_counts=True)[1].tolist())
angles = np.array([0, 0.1, 1, 1.5, 1.6])
print(example["recall_at_1"](np.c_[np.cos(angles), np.sin(angles)], np.array([0, 0, 1, 1, 2])))
""")
    assert run(tmp_path, "check.py").splitlines() == [str([32] * 3), str([4] * 24), "0.75"]
