import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from made_up_weights import resnet_weights, written
from safetensors.numpy import load_file

from demitasse.runs import nets

TUNE = "train --model resnet18 --data few --size 16 --epochs 1"


@pytest.fixture
def few(paint):
    return paint("few", 3)


def test_a_run_starts_from_the_weights_and_then_does_without_them(cli, few):
    weights = resnet_weights("resnet18")
    written(Path("timm"), weights)
    outcome = cli(f"{TUNE} --weights timm --rate 1e-4")
    assert "resnet18: pretrained" in outcome.out, outcome.err
    prepared = json.loads(Path("run/run.json").read_bytes())["preprocessing"]
    assert (prepared["mean"], prepared["std"]) == ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    tuned = load_file("run/weights.safetensors")
    np.testing.assert_allclose(tuned["4.0.body.4.scale"], weights["layer1.0.bn2.weight"], atol=1e-3)
    assert not np.allclose(tuned["1.mean"], weights["bn1.running_mean"])

    shutil.rmtree("timm")
    assert cli("train --resume --epochs 2 --model resnet18 --pretrained --weights timm").status == 0
    assert "--weights" in cli("train --resume --weights other").err
    assert cli("predict run few/red/0.png").status == 0


def test_a_run_from_nothing_cannot_resume_as_pretrained(cli, train, colours):
    train()
    assert "it was started without --pretrained" in cli("train --resume --pretrained").err


@pytest.mark.parametrize("model", ["lenet", "net.py:tiny"])
def test_a_model_without_weights(cli, few, model):
    outcome = cli(f"train --model {model} --data few --pretrained")
    assert outcome.status == 1
    assert "has no pretrained weights; those that do are mobilenet_v2, resnet18" in outcome.err


def test_a_run_names_the_form_of_resnet50_that_it_has():
    assert nets.Net("resnet50").pretrained_form() == nets.Net("resnet50_v1.5")


def test_a_thousand_classes_of_ones_own_get_a_new_head_too():
    written(Path("timm"), resnet_weights("resnet18"))
    model = nets.Net("resnet18").make(1000, (3, 16, 16), "timm")
    assert model.training and not any(np.asarray(variable).any() for variable in model[-1].parameters())
