from functools import partial

import numpy as np
import op_oracles as oracle
import pytest
import sequence_oracles

import demitasse as dm
from demitasse import nn, ops

MAPS = (2, 4, 5, 6)
POOL = {"size": (3, 2), "stride": (2, 2), "padding": ((1, 0), (1, 1)), "ceil_mode": True}


def convolution(kind, function, axes, **extra):
    window = {"stride": (2,) * axes, "padding": ((1, 0),) * axes, "dilation": (2,) * axes, "groups": 2, **extra}
    return partial(kind, 6, 2, **window), (2, 4, *[3] * axes), partial(function, **window)


def layer_norm(x, scale, shift):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + shift


def along_steps(function):
    """From a function of rows and offsets to one of (2, 4, features)."""
    return lambda x, *weights: function(x.reshape(8, -1), *weights, bounds=(0, 4, 8)).reshape(2, 4, -1)


def lstm(x, w, u, b, bounds):
    return sequence_oracles.lstm(x @ w.T + b, u.T, bounds=bounds)[0]


def gru(x, w, u, b, bounds):
    return sequence_oracles.gru(x @ w.T + b, u[:6].T, u[6:].T, bounds=bounds, update_keeps=True)


# How to make each layer, its input's shape, and its output given the input and its parameters.
LAYERS = {
    "ReLU": (nn.ReLU, MAPS, lambda x: np.maximum(x, 0)),
    "LeakyReLU": (partial(nn.LeakyReLU, np.float64(0.2)), MAPS, lambda x: np.maximum(x, 0.2 * x)),
    "ELU": (partial(nn.ELU, 2), MAPS, lambda x: np.where(x > 0, x, 2 * np.expm1(x))),
    "SiLU": (nn.SiLU, MAPS, lambda x: x / (1 + np.exp(-x))),
    "Sigmoid": (nn.Sigmoid, MAPS, lambda x: 1 / (1 + np.exp(-x))),
    "Tanh": (nn.Tanh, MAPS, np.tanh),
    "Softmax": (partial(nn.Softmax, 1), MAPS, partial(oracle.softmax, axis=1)),
    "Dropout": (lambda: nn.Dropout().eval(), MAPS, lambda x: x),
    "Flatten": (nn.Flatten, MAPS, lambda x: x.reshape(2, -1)),
    "MaxPool2d": (partial(nn.MaxPool2d, **POOL), MAPS, partial(oracle.max_pool, **POOL, dilation=(1, 1))),
    "AvgPool2d": (partial(nn.AvgPool2d, **POOL), MAPS, partial(oracle.avg_pool, **POOL, count_padding=False)),
    "GlobalAvgPool": (nn.GlobalAvgPool, MAPS, lambda x: x.mean((2, 3))),
    "Linear": (partial(nn.Linear, 3), MAPS, lambda x, w, b: x @ w.T + b),
    "Conv1d": convolution(nn.Conv1d, oracle.conv, 1),
    "Conv2d": convolution(nn.Conv2d, oracle.conv, 2),
    "Conv3d": convolution(nn.Conv3d, oracle.conv, 3),
    "ConvTranspose1d": convolution(nn.ConvTranspose1d, oracle.conv_transpose, 1, output_padding=(1,)),
    "ConvTranspose2d": convolution(nn.ConvTranspose2d, oracle.conv_transpose, 2, output_padding=(0, 1)),
    "ConvTranspose3d": convolution(nn.ConvTranspose3d, oracle.conv_transpose, 3, output_padding=(0, 0, 0)),
    "BatchNorm": (nn.BatchNorm, MAPS, lambda x, *affine: oracle.batch_norm(x, *oracle.moments(x), *affine)),
    "LayerNorm": (nn.LayerNorm, MAPS, layer_norm),
    "LSTM": (partial(nn.LSTM, 3), (2, 4, 5), along_steps(lstm)),
    "GRU": (partial(nn.GRU, 3), (2, 4, 5), along_steps(gru)),
    "SequencePool": (partial(nn.SequencePool, "max"), (2, 4, 5), lambda x: x.max(1)),
    "Embedding": (lambda: nn.Sequential(lambda x: (x > 0) * 2, nn.Embedding(3, 5)), (2, 4),
                  lambda x, w: w[(x > 0) * 2]),
    "Sequential": (lambda: nn.Sequential(nn.Tanh(), abs, nn.Linear(3, bias=False)), MAPS,
                   lambda x, w: abs(np.tanh(x)) @ w.T),
    "Residual": (lambda: nn.Residual(nn.Residual(nn.ReLU()), nn.Tanh()), MAPS, lambda x: x.clip(0) + x + np.tanh(x)),
}  # fmt: skip


def test_every_layer_is_listed():
    kinds = {name: kind for name in nn.__all__ if isinstance(kind := getattr(nn, name), type)}
    assert {name for name, kind in kinds.items() if issubclass(kind, nn.Module)} == {*LAYERS, "Module"}


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_follows_its_formula(name, dtype, tolerance):
    make, shape, formula = LAYERS[name]
    generator, layer = np.random.default_rng(0), make().astype(dtype).build(dm.Spec((None, *shape[1:]), dtype))
    x = generator.standard_normal(shape, dtype)
    for parameter in layer.parameters():
        parameter.assign(generator.standard_normal(parameter.shape))
    expected = formula(x, *map(np.asarray, layer.parameters()))
    for y in layer(x), dm.compile(layer)(x):
        assert y.spec == (expected.shape, dtype)
        np.testing.assert_allclose(y, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("wrap", [lambda layer: layer, dm.compile], ids=["eager", "compiled"])
def test_batch_norm_tracks_statistics_in_training_and_uses_them_in_eval(wrap):
    layer, mean, variance = nn.BatchNorm(momentum=0.25, affine=False), 0, 1
    call = wrap(layer)
    for x in 3 + 2 * np.random.default_rng(0).standard_normal((3, *MAPS), "float32"):
        call(x)
        mean, variance = 0.75 * mean + 0.25 * x.mean((0, 2, 3)), 0.75 * variance + 0.25 * x.var((0, 2, 3), ddof=1)
    layer.eval()
    np.testing.assert_allclose(call(x), oracle.batch_norm(x, mean, variance), atol=1e-5)
    np.testing.assert_allclose([layer.mean, layer.variance], [mean, variance], rtol=1e-5)


def test_each_dropout_layer_draws_a_new_mask_of_its_own():
    x, first, second = np.ones(100, "float32"), nn.Dropout(), nn.Dropout()
    masks = {tuple(layer(x).tolist()) for layer in (first, first, second)}
    assert len(masks) == 3 and {value for mask in masks for value in mask} == {0, 2}


@pytest.mark.parametrize("convert", [np.float64, np.uint8, np.ndarray.tolist, dm.tensor, dm.Variable])
def test_inputs_of_any_kind_are_taken_at_their_value(convert):
    x = np.arange(240, dtype="float32").reshape(MAPS)
    for layer in nn.Conv2d(2, 3), nn.Linear(2), nn.BatchNorm(), nn.LayerNorm(), nn.Residual(nn.Linear(6)):
        np.testing.assert_allclose(layer(convert(x)), layer(x), rtol=1e-6)


@pytest.mark.parametrize(
    ("init", "mean", "variance"),
    [
        (nn.init.he_normal, 0, 2 / 450),
        (nn.init.he_uniform, 0, 2 / 450),
        (nn.init.xavier_normal, 0, 2 / (450 + 900)),
        (nn.init.xavier_uniform, 0, 2 / (450 + 900)),
        (nn.init.normal(0.5, mean=3), 3, 0.25),
        (nn.init.uniform(1, 4), 2.5, 0.75),
        (nn.init.constant(2), 2, 0),
        (nn.init.zeros, 0, 0),
        (nn.init.ones, 1, 0),
    ],
)
def test_initializers_have_their_mean_and_variance(init, mean, variance):
    dm.seed(0)
    values = nn.Parameter((100, 50, 3, 3), init).numpy()
    assert abs(values.mean() - mean) <= 4 * np.sqrt(variance / values.size)
    assert values.var() == pytest.approx(variance, rel=0.03)


def test_softmax_does_not_guess_the_axis_of_the_classes():
    scores = dm.tensor([[0.0, 1.0], [3.0, 1.0]])
    assert nn.Softmax()(scores).tolist() == ops.softmax(scores).tolist()
    with pytest.raises(dm.ShapeError, match=r"shape \(1, 2, 2\), but needs .* an `axis`"):
        nn.Softmax()(scores[None])
