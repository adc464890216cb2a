"""The examples, started from made-up weights in timm's form."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from made_up_weights import resnet_weights, written
from PIL import Image

from demitasse.paddle import fluid

EXAMPLES = Path(__file__).parents[2] / "examples/fluid"
pytestmark = pytest.mark.skipif(bool(os.environ.get("DEMITASSE_COMPILE")), reason="the cases cover the other modes")

COMPARISON = f"""
import sys
sys.path.append({str(EXAMPLES)!r})
import numpy as np
import paddle.fluid as fluid
from imagenet_resnet import in_resnet, resnet, write_variables
from demitasse import models

pictures, executor = np.random.default_rng(0).random((2, 3, 36, 36), "float32"), fluid.Executor(fluid.CPUPlace())
features = resnet(fluid.data("pictures", [None, 3, 36, 36]), "resnet50", rate=0)
executor.run(fluid.default_startup_program())
fluid.io.load_vars(executor, write_variables("variables", "resnet50", "timm"), predicate=in_resnet)
mean, std = (np.float32(x).reshape(3, 1, 1) for x in (models.IMAGENET_MEAN, models.IMAGENET_STD))
expected = models.resnet50(pretrained="timm")[:-2]((pictures - mean) / std)
np.testing.assert_allclose(executor.run(feed=dict(pictures=pictures), fetch_list=[features])[0], expected, atol=1e-4)
"""


def run(folder, script, flags=""):
    command = [sys.executable, "-m", "demitasse", "run", script, *flags.split()]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.fixture
def first_weight(tmp_path):
    """Also lays out the weights in `timm`, and two pictures each of two classes in `pictures`."""
    for colour in "red", "blue":
        (tmp_path / "pictures" / colour).mkdir(parents=True)
        for number in range(2):
            Image.new("RGB", (20, 20), colour).save(tmp_path / "pictures" / colour / f"{number}.png")
    weights = resnet_weights("resnet18")
    written(tmp_path / "timm", weights)
    return weights["conv1.weight"]


def test_the_variables_give_the_native_nets_features(tmp_path):
    written(tmp_path / "timm", resnet_weights("resnet50"))
    (tmp_path / "compare.py").write_text(COMPARISON)
    run(tmp_path, "compare.py")


def test_the_captioner_keeps_the_weights(tmp_path, first_weight):
    (tmp_path / "captions.txt").write_text("red/0.png#0\tred\nred/1.png#0\tred\nblue/0.png#0\tblue\n")
    flags = "--pretrained resnet18 --weights timm --captions captions.txt --pictures pictures --steps 1 --out out"
    run(tmp_path, EXAMPLES / "captioning/train.py", flags)
    state = fluid.load_program_state(tmp_path / "out/captioner")
    np.testing.assert_array_equal(state["resnet.0.weight"], first_weight)


def test_metric_learning_tunes_them_gently(tmp_path, first_weight):
    flags = "--pretrained resnet18 --weights timm --pretraining-steps 1 --fine-tuning-steps 1 --output out"
    run(tmp_path, EXAMPLES / "metric_learning.py", f"pictures --test-folder pictures {flags}")
    state = fluid.load_program_state(tmp_path / "out/softmax")
    assert 0 < np.abs(state["resnet.0.weight"] - first_weight).max() < 1e-3
