"""With made-up weights. tools/against_pytorch.py checks the published ones."""

import json
import os
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
from made_up_weights import resnet_weights, written

import demitasse as dm
from demitasse import data, models, nn, ops

PICTURES = np.random.default_rng(0).standard_normal((2, 3, 36, 36), np.float32)


@pytest.fixture(scope="module")
def weights():
    return resnet_weights("resnet18")


@pytest.fixture(scope="module")
def folder(weights, tmp_path_factory):
    return written(tmp_path_factory.mktemp("weights"), weights)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The files that the client gives, by (repository, name)."""
    files = {}
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *key, **_: str(files[key]))
    return files


def logits_by_name(w, x):
    def conv_bn(x, conv, norm, stride=1):
        x = ops.conv(x, w[f"{conv}.weight"], stride=stride, padding=w[f"{conv}.weight"].shape[-1] // 2)
        return ops.batch_norm(x, *(w[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")))

    x = ops.max_pool(ops.relu(conv_bn(x, "conv1", "bn1", 2)), 3, stride=2, padding=1)
    for block in sorted({name[:8] for name in w if name.startswith("layer")}):
        stride, y = 2 if block in ("layer2.0", "layer3.0", "layer4.0") else 1, x
        for n, step in enumerate([1, stride, 1] if f"{block}.conv3.weight" in w else [stride, 1], 1):
            y = conv_bn(y if n == 1 else ops.relu(y), f"{block}.conv{n}", f"{block}.bn{n}", step)
        if f"{block}.downsample.0.weight" in w:
            x = conv_bn(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = ops.relu(x + y)
    return x.numpy().mean((2, 3)) @ w["fc.weight"].T + w["fc.bias"]


def test_resnet18_from_the_hub(hub, folder, weights):
    hub["timm/resnet18.a1_in1k", "model.safetensors"] = folder / "model.safetensors"
    logits = models.resnet18(pretrained=True)(PICTURES)
    np.testing.assert_allclose(logits, logits_by_name(weights, PICTURES), atol=1e-4)


def test_resnet50_strides_in_its_3x3_layers_and_keeps_its_files_apart(tmp_path):
    weights = resnet_weights("resnet50")
    model = models.resnet50(pretrained=written(tmp_path, weights))
    np.testing.assert_allclose(model(PICTURES), logits_by_name(weights, PICTURES), atol=1e-4)
    nn.save_weights(model, tmp_path / "ours")
    assert nn.load_weights(models.resnet50(stride_3x3=True), tmp_path / "ours").is_whole
    with pytest.raises(dm.DemitasseError, match="does not fit"):
        nn.load_weights(models.resnet50(), tmp_path / "ours")
    with pytest.raises(dm.DataError, match=r"load it with nn\.load_weights"):
        models.resnet50(pretrained=tmp_path / "ours")
    with pytest.raises(dm.ArgumentError, match="need the stride there"):
        models.resnet50(pretrained=tmp_path, stride_3x3=False)


def test_other_classes_get_a_new_head(folder, weights):
    model = models.resnet18(3, pretrained=str(folder / "model.safetensors"))
    np.testing.assert_array_equal(model[0].weight, weights["conv1.weight"])
    assert model[-1].weight.shape == (3, 512)
    assert 0 < np.abs(model[-1].weight).max() < 0.02
    assert not np.asarray(model[-1].bias).any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layer2.0.bn1.running_var": None}, "it lacks layer2.0.bn1.running_var"),
        ({"layer1.2.conv1.weight": np.zeros(1)}, "it also has layer1.2.conv1.weight"),
        ({"conv1.weight": np.zeros((64, 3, 3, 3))}, r"conv1.weight is \(64, 3, 3, 3\), but needs"),
        ({"conv1.weight": np.zeros((64, 1, 7, 7))}, "does not hold weights like .*needs 1 channels"),
        ({"bn1.bias": np.full(64, np.nan)}, "bn1.bias is not finite"),
    ],
)
def test_wrong_weights(change, message, weights, tmp_path):
    written(tmp_path, {name: array for name, array in {**weights, **change}.items() if array is not None})
    with pytest.raises(dm.DemitasseError, match=message):
        models.resnet18(pretrained=tmp_path)


@pytest.mark.parametrize(("name", "first"), [("mobilenet_v2", "conv_stem.weight"), ("vgg16", "features.0.weight")])
def test_another_nets_weights(name, first, folder):
    with pytest.raises(dm.DataError, match=f"it lacks {first}"):
        getattr(models, name)(pretrained=folder)


def test_wrong_places(tmp_path):
    with pytest.raises(dm.MissingFileError, match=r"has no model\.safetensors.*timm/resnet18\.a1_in1k"):
        models.resnet18(pretrained=tmp_path)
    with pytest.raises(dm.MissingFileError, match="there is no folder or file"):
        models.resnet18(pretrained=tmp_path / "absent")
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(dm.DataError, match="is not a safetensors file"):
        models.resnet18(pretrained=tmp_path)
    with pytest.raises(dm.ArgumentError, match="needs True, False or the folder"):
        models.resnet18(pretrained=1)


def test_without_a_network(tmp_path):
    command = [sys.executable, "-m", "demitasse", "train", "--model", "resnet18", "--pretrained", "--data", "sample"]
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "cache")}
    result = subprocess.run(command, cwd=tmp_path, env=offline, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "cannot fetch model.safetensors of timm/resnet18.a1_in1k" in result.stderr and "--weights" in result.stderr
    assert not (tmp_path / "run").exists()


def test_imagenet_input():
    grey = np.zeros((1, 1, 64, 128), np.float32)
    grey[:, :, :, 32:96] = 1
    [(picture,)] = models.imagenet_input(data.arrays(grey), 28)
    white = (1 - np.array([0.485, 0.456, 0.406])) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(picture, np.broadcast_to(white[:, None, None], (3, 28, 28)), atol=1e-5)
    with pytest.raises(dm.ArgumentError, match="needs a pipeline"):
        models.imagenet_input(grey)


def test_imagenet_classes(hub, tmp_path):
    path = hub["microsoft/resnet-50", "config.json"] = tmp_path / "config.json"
    path.write_text(json.dumps({"id2label": {str(n): f"class {n}" for n in range(1000)}}, sort_keys=True))
    assert models.imagenet_classes() == tuple(f"class {n}" for n in range(1000))
    path.write_text("<html>")
    with pytest.raises(dm.DataError, match="lacks the names"):
        models.imagenet_classes()
