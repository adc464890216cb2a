import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import demitasse as dm
from demitasse import nn, optim

X = np.random.default_rng(0).standard_normal((4, 3, 5, 5), "float32")


def net(classes=2):
    return nn.Sequential(nn.Conv2d(4, 3), nn.BatchNorm(), nn.Dropout(), nn.Flatten(), nn.Linear(classes))


def values(model):
    return {name: variable.tolist() for name, variable in model.named_variables().items()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.safetensors"


@pytest.fixture
def saved(path):
    """Trained, so that its weights lie in the kernels' layout and its statistics have moved."""
    model = net()
    dm.Trainer(model, nn.cross_entropy, optim.SGD(0.1)).step(X, [0, 1, 1, 0])
    nn.save_weights(model, path)
    return model.eval()


@pytest.mark.parametrize("called", [False, True])
def test_a_loaded_model_computes_the_same(saved, path, called):
    compiled = dm.compile(model := net().eval())
    if called:
        compiled(X)
    assert nn.load_weights(model, path).is_whole
    assert compiled(X).tolist() == dm.compile(saved)(X).tolist()


def test_other_programs_read_and_write_the_files(saved, path):
    arrays = load_file(path)
    assert {name: array.tolist() for name, array in arrays.items()}.items() < values(saved).items()
    save_file({name: array.astype("float16") for name, array in arrays.items()}, path)
    nn.load_weights(model := net().eval(), path)
    np.testing.assert_allclose(model(X), saved(X), atol=0.02)


def test_a_layer_that_is_never_called_is_left_out(path):
    class Spare(nn.Module):
        def __init__(self):
            self.used, self.spare = nn.Linear(2), nn.Linear(2)

        def forward(self, x):
            return self.used(x)

    first, second = Spare().build(X.shape), Spare()
    nn.save_weights(first, path)
    assert nn.load_weights(second, path).is_whole
    assert second(X).tolist() == first(X).tolist()
    second.spare(X)
    with pytest.raises(dm.DataError, match=r"the file lacks spare\.weight"):
        nn.load_weights(second, path)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"4.bias": None}, dm.DataError, "the file lacks 4.bias"),
        ({"extra": np.ones(1)}, dm.DataError, "the model lacks extra"),
        ({"4.bias": np.ones(3)}, dm.ShapeError, r"4.bias is \(3,\) in the file, but \(2,\) in the model"),
        ({"4.bias": np.array([0, np.nan])}, dm.NonFiniteError, "4.bias is not finite"),
        ({"4.bias": np.array([0, 1e300])}, dm.NonFiniteError, "4.bias is not finite"),
    ],
)
def test_a_load_is_all_or_nothing(saved, path, change, error, message):
    save_file({name: array for name, array in (load_file(path) | change).items() if array is not None}, path)
    built, unbuilt = net().build(X.shape), net()
    before = values(built)
    for model in built, unbuilt:
        with pytest.raises(error, match=message):
            nn.load_weights(model, path)
    assert values(built) == before and not unbuilt[0].weight.is_built


def test_floats_are_not_loaded_into_a_counter(path):
    model = nn.Module()
    model.count = dm.Variable(0)
    save_file({"count": np.array(0.5)}, path)
    with pytest.raises(dm.DTypeError, match="count is float64 there, but needs to be int64"):
        nn.load_weights(model, path)


def test_a_new_head_can_start_from_old_weights(saved, path):
    with pytest.warns(dm.DemitasseWarning, match="loaded in part: 4.weight is"):
        report = nn.load_weights(model := net(classes=5), path, strict=False)
    assert list(report.wrong_shape) == ["4.weight", "4.bias"]
    assert model[0].weight.tolist() == saved[0].weight.tolist() and model(X).shape == (4, 5)
    with pytest.raises(dm.DataError, match="nothing was loaded"):
        nn.load_weights(nn.Linear(2), path, strict=False)


def test_useless_weights_do_not_replace_a_file(saved, path):
    before = path.read_bytes()
    with pytest.raises(dm.ShapeError, match=r"0\.weight has no values yet"):
        nn.save_weights(net(), path)
    saved[4].bias.assign([0, np.inf])
    with pytest.raises(dm.NonFiniteError, match=r"4\.bias is not finite"):
        nn.save_weights(saved, path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("function", [nn.save_weights, nn.load_weights])
def test_swapped_arguments_are_explained(function, path):
    with pytest.raises(dm.ArgumentError, match=r"needs an nn\.Module, and then the path"):
        function(path, net())
