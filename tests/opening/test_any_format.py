import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import demitasse as dm
from demitasse import nn, optim


def values(model):
    return {name: x.numpy() for name, x in model.named_variables().items()}


def changed(model, before):
    return {name for name, x in values(model).items() if not np.array_equal(x, before[name])}


def fit(body, pictures):
    """Return the losses of a new head, whose two classes are the pictures' brightness."""
    labels = np.arange(len(pictures)) % 2
    batch = (pictures + 2 * labels[:, None, None, None].astype(np.float32), labels)
    trainer = dm.Trainer(nn.Sequential(body, nn.Flatten(), nn.Linear(2)), nn.cross_entropy, optim.Adam(0.05))
    return [epoch.loss for epoch in trainer.fit([batch] * 8, epochs=3)]


def test_it_gives_what_its_front_end_gives(saved):
    model = dm.open_model(*saved.arguments)
    (name,) = model.inputs
    assert isinstance(model, dm.OpenedModel) and model.pretrained and not model.training
    assert model.inputs[name].shape[1:] == (3, 6, 6)
    for y in model(saved.pictures), dm.compile(model)(saved.pictures), model({name: saved.pictures.astype(float)}):
        assert_allclose(y, saved.expected, atol=1e-6)
    assert_allclose(model(saved.pictures[:1]), saved.expected[:1], atol=1e-6)
    assert dm.infer(model, (7, 3, 6, 6)).shape == (7, 5)
    with pytest.raises(dm.ArgumentError, match=f"has the inputs .'{name}'., but got 'other'"):
        model(other=saved.pictures)
    with pytest.raises(dm.ShapeError, match="needs a batch"):
        model(saved.pictures[0])


def test_a_cut_shares_the_weights_below_it(saved):
    model = dm.open_model(*saved.arguments)
    body = model.cut(saved.features)
    whole, part = model.named_variables(), body.named_variables()
    assert len(whole) - len(part) == 2 and all(whole[name] is x for name, x in part.items())
    assert body.layers == model.layers[: model.layers.index(saved.features) + 1]
    with dm.observe(saved.features) as seen:
        model(saved.pictures)
    assert_allclose(body(saved.pictures), seen[saved.features], atol=1e-6)
    body.train()
    assert_allclose(model(saved.pictures), saved.expected, atol=1e-6)
    with pytest.raises(dm.ArgumentError, match=f"did you mean '{saved.features}'"):
        model.cut(saved.features + "x")


def test_fine_tuning_moves_weights_and_statistics_and_drops_out(saved):
    body = dm.open_model(*saved.arguments).cut(saved.features).train()
    many = np.tile(saved.pictures, (16, 1, 1, 1))
    assert not np.array_equal(body(many), body(many))
    before = values(body)
    losses = fit(body, saved.pictures)
    assert losses[-1] < 0.7 * losses[0]
    statistics = {name for name, x in body.named_variables().items() if x.dtype.kind == "f" and not x.trainable}
    assert len(changed(body, before) & statistics) >= 2
    assert next(iter(before)) in changed(body, before)


def test_in_eval_mode_only_weights_move_and_frozen_ones_stay(saved):
    model = dm.open_model(*saved.arguments)
    body, before = model.cut(saved.features), values(model)
    fit(body, saved.pictures)
    assert changed(model, before) and all(model.named_variables()[name].trainable for name in changed(model, before))
    before = values(model)
    losses = fit(body.freeze(), saved.pictures)
    assert losses[-1] < losses[0] and not changed(model, before)


def test_a_deep_copy_has_weights_of_its_own(saved):
    model = dm.open_model(*saved.arguments)
    model(saved.pictures)
    twin = copy.deepcopy(model)
    for x in twin.parameters():
        x.assign(0 * x)
    assert_allclose(model(saved.pictures), saved.expected, atol=1e-6)
    assert np.ptp(twin(saved.pictures).numpy()) == 0


@pytest.mark.parametrize("kind", ["caffe_net", "fluid_folder", "v2_topology"])
def test_weights_come_back_from_safetensors(kind, request):
    saved = request.getfixturevalue(kind)
    model = dm.open_model(*saved.arguments)
    nn.save_weights(model, "all.safetensors")
    assert_array_equal(dm.open_model(saved.arguments[0], "all.safetensors")(saved.pictures), model(saved.pictures))
    nn.save_weights(model.cut(saved.features), "part.safetensors")
    with pytest.warns(dm.DemitasseWarning, match="part.safetensors lacks .*fc.*untrained"):
        partly = dm.open_model(saved.arguments[0], "part.safetensors")
    assert not partly.pretrained and partly.cut(saved.features).pretrained


def test_a_model_without_weights_says_so(caffe_net, v2_topology, fluid_combined):
    Path("joined/b").unlink()
    for path in "net.prototxt", "topology", "joined":
        with pytest.warns(dm.DemitasseWarning, match="without weights"):
            assert not dm.open_model(path).pretrained
        assert not dm.open_model(path, untrained=True).pretrained


def test_wrong_files_and_options_are_named(caffe_net, v2_topology, fluid_folder):
    Path("page").write_text("<!DOCTYPE html>")
    Path("empty").mkdir()
    for arguments, options, message in [
        (["nothing"], {}, "no file or folder nothing"),
        (["page"], {}, "an HTML page"),
        (["empty"], {}, "no run in empty"),
        (["."], {}, "such as net.prototxt"),
        ([3], {}, "needs a path"),
        (["net.caffemodel"], {}, "only weights"),
        (["net.tar"], {}, "--net"),
        (["v2_net.py"], {}, "v2_net.py:FUNCTION"),
        (["net.prototxt", "net.tar"], {}, "tar archive"),
        (["apart"], {"layers": "x.py"}, "takes no --layers"),
        (["apart"], {"input_shape": {"x": (1,)}}, "inputs are .'image'"),
        (["apart"], {"input_shape": (0, 3)}, "above 0"),
    ]:
        with pytest.raises(dm.DemitasseError, match=message):
            dm.open_model(*arguments, **options)


def test_importing_the_package_does_not_import_this():
    code = "import sys, demitasse; sys.exit('demitasse.opening' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
