"""Kinks, ties and extremes, which random inputs never hit."""

import numpy as np
import pytest

import demitasse as dm
from demitasse import ops


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (ops.relu, [-1, 0, 1], [0, 0, 1]),
        (ops.abs, [-1, 0, 1], [-1, 0, 1]),
        (lambda x: ops.maximum(x, 0), [-1, 0, 1], [0, 0.5, 1]),
        (lambda x: ops.clip(x, 0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (lambda x: x**0 + x**1 + x**2, [0], [1]),
        (lambda x: 0**x, [2], [0]),
        (ops.max, [3, 1, 3], [0.5, 0, 0.5]),
        (lambda x: ops.max_pool(x, 3), [[[3, 1, 3]]], [[[1, 0, 0]]]),
        (ops.softplus, [-1000, 1000], [0, 1]),
        (ops.elu, [-1000, 1000], [0, 1]),
        (ops.sigmoid, [-1000, 1000], [0, 0]),
        (lambda x: x * ops.stop_gradient(x), [3], [3]),
        (lambda x: x.astype("float64") * 2, [3], [2]),
    ],
)
def test_gradients_at_special_points(function, x, expected):
    gradient = dm.grad(lambda x: function(x).sum())
    for run in gradient, dm.compile(gradient):
        found = run(np.float32(x))
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=1e-30)


def test_large_logits_keep_their_precision():
    x = np.full((1, 4), 1e9, "float32")
    np.testing.assert_allclose(ops.softmax(x), 0.25)
    np.testing.assert_allclose(ops.log_softmax(x), -np.log(4), rtol=1e-6)
    np.testing.assert_allclose(ops.softmax_cross_entropy(x, [2]), np.log(4), rtol=1e-6)


def test_logsumexp_of_infinities():
    assert ops.logsumexp([[-np.inf, -np.inf], [np.inf, 0], [-np.inf, 0]], 1).tolist() == [-np.inf, np.inf, 0]


def test_nothing_hides_not_a_number():
    x = np.float32([[[1, np.nan, 2, 0]]])
    for function in ops.relu, ops.max, lambda x: ops.max_pool(x, 2), lambda x: ops.top_k(x, 1)[0]:
        assert np.isnan(function(x)).any() and np.isnan(dm.compile(function)(x)).any()


def test_sums_of_pixels_do_not_overflow():
    x = np.full(3, 2**30, "int32")
    assert ops.sum(x).item() == ops.cumsum(x, 0)[-1].item() == 3 * 2**30


@pytest.mark.parametrize(("size", "stride", "dilation"), [(3, 1, 1), (4, 1, 1), (3, 2, 1), (2, 3, 3)])
def test_same_padding_divides_sizes_by_the_stride(size, stride, dilation):
    y = ops.conv(ops.ones((1, 1, 7, 8)), ops.ones((1, 1, size, size)), stride=stride, padding="same", dilation=dilation)
    assert y.shape == (1, 1, -(-7 // stride), -(-8 // stride))


def test_python_call_runs_on_every_call_of_a_compiled_function():
    seen = []
    function = dm.compile(lambda x: ops.python_call(lambda x: seen.append(x.item()), [x + 1], []))
    for number in range(3):
        function(np.float32(number))
    assert seen == [1, 2, 3]
