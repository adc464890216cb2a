import numpy as np
import pytest

import demitasse as dm
from demitasse import ops

SHAPE = (16, 32, 16, 16)
COUNT = np.prod(SHAPE)


def assert_uncorrelated(a, b):
    assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 4 / np.sqrt(a.size)


def draw(kind, stream):
    if kind == "dropout":
        return ops.dropout(np.ones(SHAPE, "float32"), 0.3, stream).numpy()
    return getattr(ops, kind)(SHAPE, stream).numpy()


each_kind = pytest.mark.parametrize("kind", ["uniform", "normal", "dropout"])


def test_uniform_numbers_fill_their_range_evenly():
    x = draw("uniform", ops.RandomStream(0))
    assert x.min() >= 0 and x.max() < 1
    counts, _ = np.histogram(x, 256, (0, 1))
    chi_squared = ((counts - COUNT / 256) ** 2 / (COUNT / 256)).sum()
    assert abs(chi_squared - 255) < 4 * np.sqrt(2 * 255)


@pytest.mark.parametrize(("power", "mean", "variance"), [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)])
def test_normal_numbers_have_the_normal_moments(power, mean, variance):
    x = draw("normal", ops.RandomStream(0)).astype("float64")
    assert abs((x**power).mean() - mean) < 4 * np.sqrt(variance / COUNT)


@pytest.mark.parametrize("rate", [0.01, 0.3, 0.9])
def test_dropout_drops_its_share_and_scales_the_rest(rate):
    ones = np.ones(SHAPE, "float32")
    y = ops.dropout(ones, rate, ops.RandomStream(0)).numpy()
    assert abs((y == 0).mean() - rate) < 4 * np.sqrt(rate * (1 - rate) / COUNT)
    np.testing.assert_allclose(y[y != 0], 1 / (1 - rate), rtol=1e-6)
    np.testing.assert_array_equal(ops.dropout(ones, rate, ops.RandomStream(0), rescale=False), y != 0)


@pytest.mark.parametrize(("rate", "expected"), [(0, 1), (1, 0)])
def test_the_extreme_rates(rate, expected):
    assert (ops.dropout(np.ones(SHAPE, "float32"), rate, ops.RandomStream(0)).numpy() == expected).all()


@each_kind
def test_neighbours_are_independent(kind):
    x = draw(kind, ops.RandomStream(1))
    for axis in range(x.ndim):
        for distance in 1, 2, 4:
            assert_uncorrelated(x, np.roll(x, distance, axis))


@each_kind
def test_draws_are_independent(kind):
    stream = ops.RandomStream(2)
    first, *later = (draw(kind, stream) for _ in range(4))
    for x in later:
        assert_uncorrelated(first, x)
        assert_uncorrelated(first, np.roll(x, 1, axis=1))


@each_kind
def test_streams_are_independent_even_with_neighbouring_seeds(kind):
    first, second = ops.RandomStream(3), ops.RandomStream(4)
    assert_uncorrelated(draw(kind, first), x := draw(kind, second))
    assert_uncorrelated(draw(kind, first), x)
    np.testing.assert_array_equal(x, draw(kind, ops.RandomStream(4)))


def test_a_compiled_function_draws_what_an_eager_one_does():
    eager, compiled = ops.RandomStream(5), ops.RandomStream(5)
    function = dm.compile(lambda x: ops.dropout(x, 0.3, compiled))
    for _ in range(3):
        np.testing.assert_array_equal(function(np.ones(SHAPE, "float32")), draw("dropout", eager))
