"""Arithmetic, activations, reductions and constants. Literal values are those of PaddlePaddle 1.8.5."""

import math

import numpy as np
import pytest

from demitasse.core.errors import ArgumentError, DemitasseWarning, DTypeError, RangeError, ShapeError
from demitasse.paddle import fluid

L = fluid.layers
X = np.float32([[-3, -0.5, 0], [0.5, 2.5, 6]])
INTEGERS, DIVISORS = np.int64([-7, 7, -7, 7]), np.int64([2, 2, -2, -2])
CUBE = np.arange(24, dtype="float32").reshape(2, 3, 4)


def declared(arrays):
    feed = {f"x{place}": array for place, array in enumerate(arrays)}
    return feed, [fluid.data(name, [None, *a.shape[1:]], a.dtype) for name, a in feed.items()]


def run(feed, *fetches):
    return fluid.Executor(fluid.CPUPlace()).run(feed=feed, fetch_list=list(fetches))


def in_a_program(function, *arrays):
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        feed, inputs = declared(arrays)
        y = function(*inputs)
        (found,) = run(feed, y)
    assert all(size in (-1, actual) for size, actual in zip(y.shape, found.shape, strict=True))
    return found


def in_dygraph(function, *arrays):
    with fluid.dygraph.guard():
        return function(*map(fluid.dygraph.to_variable, arrays)).numpy()


@pytest.fixture(params=[in_a_program, in_dygraph])
def compute(request):
    return request.param


def gradient(function, array):
    feed, (x,) = declared([np.float32(array)])
    x.stop_gradient = False
    return run(feed, *fluid.gradients(function(x), x))[0]


FLOATS = {
    "numbers": (lambda x: (2 - x) * 3 / 4 + -x, (2 - X) * 3 / 4 - X),
    "reflected": (lambda x: 2**x + 1 / (x + 4), 2**X + 1 / (X + 4)),
    "numpy on the left": (lambda x: np.float64(2) * x, 2 * X),
    "the left type wins": (lambda x: x * (x > 0), np.maximum(X, 0)),
    "remainder": (lambda x: x % 2, X % 2),
    "bias first": (lambda x: L.scale(x, 2, 1, False, act="relu"), np.maximum(2 * (X + 1), 0)),
    "scale in a variable": (lambda x: L.scale(x, L.reduce_max(x)), 6 * X),
    "round": (L.round, [[-3, -1, 0], [1, 3, 6]]),
    "gelu": (L.gelu, X * (1 + np.vectorize(math.erf)(X / math.sqrt(2))) / 2),
    "leaky_relu": (L.leaky_relu, np.maximum(X, 0.02 * X)),
    "steep leaky_relu": (lambda x: L.leaky_relu(x, 2.0), np.maximum(X, 2 * X)),
    "swish": (lambda x: L.swish(x, 2.0), X / (1 + np.exp(-2 * X))),
    "hard_swish": (L.hard_swish, X * np.clip(X + 3, 0, 6) / 6),
    "clip_by_norm": (lambda x: L.clip_by_norm(x, 2.0), 2 * X / np.linalg.norm(X)),
    "softmax": (lambda x: L.softmax(x, axis=0), np.exp(X) / np.exp(X).sum(0)),
    "sums": (lambda x: L.sums([x, x, x]), 3 * X),
    "every axis": (lambda x: L.reduce_max(x, [0, 1]), [6]),
    "kept axes": (lambda x: L.reduce_sum(x, keep_dim=True), [[5.5]]),
    "product": (lambda x: L.reduce_prod(x, -1), [0, 7.5]),
    "cumsum": (lambda x: L.cumsum(x, exclusive=True, reverse=True), [[-0.5, 0, 0], [8.5, 6, 0]]),
    "matmul": (lambda x: L.matmul(x, x, transpose_x=True, alpha=0.5), X.T @ X / 2),
    "vectors": (lambda x: L.matmul(L.reduce_sum(x, 0), L.reduce_sum(x, 0)), [46.25]),
    "k in a variable": (lambda x: L.topk(x, L.fill_constant([1], "int32", 2))[0], [[0, -0.5], [6, 2.5]]),
    "shape in a variable": (lambda x: L.fill_constant(L.shape(x), "float32", L.mean(x)), np.full((2, 3), 5.5 / 6)),
    "size in a variable": (lambda x: L.ones([L.shape(x)[0], 1], "float32"), [[1], [1]]),
    "range": (lambda x: L.range(0, 0.3, 0.1, "float32"), [0, 0.1, 0.2]),
    "linspace": (lambda x: L.linspace(1, 0, 3, "float32"), [1, 0.5, 0]),
    "eye": (lambda x: L.eye(2, 3, [2]), [np.eye(2, 3)] * 2),
}


@pytest.mark.parametrize("name", FLOATS)
def test_floats(compute, name):
    function, expected = FLOATS[name]
    np.testing.assert_allclose(compute(function, X), np.float32(expected), rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y: x / y, [-3, 3, 3, -3]),
        (lambda x, y: x // y, [-3, 3, 3, -3]),
        (lambda x, y: x % y, [-1, 1, -1, 1]),
        (lambda x, y: x**2 + 1.0, [50] * 4),
        (lambda x, y: 15 / y, [7, 7, -7, -7]),
        (lambda x, y: L.reduce_mean(x - y * y), [-4]),
        (lambda x, y: L.argmin(x), [0]),
        (lambda x, y: L.argsort(x, descending=True)[1], [1, 3, 0, 2]),
        (lambda x, y: L.where(L.reshape(x > y, [2, 2])), [[0, 1], [1, 1]]),
        (lambda x, y: L.fill_constant([1], "int64", 2**60 + 1), [2**60 + 1]),
        (lambda x, y: L.range(5, 0, -2, "int64"), [5, 3, 1]),
    ],
)
def test_integers_stay_integers(compute, function, expected):
    np.testing.assert_array_equal(compute(function, INTEGERS, DIVISORS), np.int64(expected), strict=True)


def test_axis_places_the_shorter_operand(compute):
    row = np.float32([1, 2, 3])
    np.testing.assert_array_equal(compute(lambda x, y: L.elementwise_sub(x, y, 1), CUBE, row), CUBE - row[:, None])
    np.testing.assert_array_equal(compute(lambda x, y: L.elementwise_sub(y, x, 1), CUBE, row), row[:, None] - CUBE)


def test_a_programs_operator_aligns_an_operand_with_a_batch_axis_on_that():
    found = in_a_program(lambda x, y: x * y, CUBE, CUBE[:, :, 0].copy())
    np.testing.assert_array_equal(found, CUBE * CUBE[:, :, :1])


def test_operators_take_the_forms_that_files_hold():
    x = fluid.data("x", [None, 3])
    names = [y.name for y in (x + 1, x**2, 1 / x, x < x.astype("int32"))]
    kinds = [op.type for op in fluid.default_main_program().global_block().ops]
    assert kinds[:5] == [
        "scale",
        "fill_constant",
        "elementwise_pow",
        "fill_constant_batch_size_like",
        "elementwise_div",
    ]
    assert kinds[5:] == ["cast", "cast", "less_than"]
    assert names == ["tmp_0", "tmp_2", "tmp_4", "tmp_7"]
    assert x not in [None, "x"]


def test_floats_within_1e_8_are_equal(compute):
    assert compute(lambda x: x == 0, np.float32([0, 1e-9, 1e-7])).tolist() == [True, True, False]


@pytest.mark.parametrize("array", [np.array([0.1, 1 / 3]), np.array([[True, False]]), np.int64([2**60 + 1])])
def test_assign_keeps_an_array_exact(compute, array):
    np.testing.assert_array_equal(compute(lambda: L.assign(array)), array, strict=True)


def test_layers_write_in_place():
    count, done = L.zeros([1], "int64"), L.fill_constant([1], "bool", False)
    L.increment(count, 2)
    L.less_than(L.increment(count, -5, in_place=False), count, cond=done)
    assert [y.tolist() for y in run({}, count, done)] == [[2], [True]]


def test_a_batch_of_sequences_is_counted_in_sequences():
    x = fluid.data("x", [None, 3], lod_level=1)
    feed = {"x": fluid.create_lod_tensor(X, [[2]], fluid.CPUPlace())}
    assert run(feed, L.fill_constant_batch_size_like(x, [-1, 2], "int32", 7))[0].tolist() == [[7, 7]]


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (L.reduce_max, [1, 3, 3], [0, 1, 1]),
        (L.reduce_prod, [2, 0, 3], [0, 6, 0]),
        (lambda x: L.reduce_sum(x, keep_dim=True), X, np.ones((2, 3))),
        (lambda x: L.reduce_mean(x, keep_dim=True), X, np.full((2, 3), 1 / 6)),
        (lambda x: L.topk(x, 2)[0], [1, 3, 2], [0, 1, 1]),
        (lambda x: L.argsort(x)[0] * L.range(0, 3, 1, "float32"), [3, 1, 2], [2, 0, 1]),
        (lambda x: L.clip(x, 0.0, 2.0), [0, 1, 2], [0, 1, 0]),
        (lambda x: L.elementwise_max(x, 2 - x), [0, 1, 2], [-1, -1, 1]),
        (lambda x: L.clip_by_norm(x, 1.0), [0, 0], [1, 1]),
    ],
)
def test_gradients_at_ties_and_kinks(function, x, expected):
    np.testing.assert_allclose(gradient(function, x), expected, rtol=1e-6)


@pytest.mark.parametrize("seed", [0, 7])
def test_random_numbers(seed):
    fluid.default_main_program().random_seed = 1
    drawn = [L.gaussian_random([20000], 1.0, 2.0, seed), L.uniform_random([20000], "float64", 2.0, 4.0, seed)]
    feed, (x,) = declared([X])
    L.mean(x)  # a program that reads nothing is taken for a startup program, which a seed makes repeat
    (normal, uniform), (again, _) = run(feed, *drawn), run(feed, *drawn)
    assert np.quantile(normal, [0.1587, 0.5, 0.8413]) == pytest.approx([-1, 1, 3], abs=0.12)
    assert np.quantile(uniform, [0, 0.5, 1]) == pytest.approx([2, 3, 4], abs=0.04)
    assert uniform.dtype == np.float64
    assert np.array_equal(normal, again) == bool(seed)


def test_a_truncated_normal_is_cut_and_not_clamped():
    w = L.create_parameter([20000], "float32", default_initializer=fluid.initializer.TruncatedNormal(seed=3))
    fluid.Executor(fluid.CPUPlace()).run(fluid.default_startup_program())
    (found,) = run({}, w)
    assert 1.98 < np.abs(found).max() <= 2
    assert found.std() == pytest.approx(0.8796, abs=0.02)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x, n: L.elementwise_add(x, L.cast(x, "int64")), DTypeError, "float32 and int64"),
        (lambda x, n: L.elementwise_add(x, L.ones([3, 2], "float32"), 1), ShapeError, "axis=1"),
        (lambda x, n: (x > 0) * x, DTypeError, "got bool"),
        (lambda x, n: x + X, DTypeError, "layers.assign"),
        (lambda x, n: n * 0.5, DTypeError, "astype"),
        (lambda x, n: n / (n - 7), RangeError, "divisor of 0"),
        (lambda x, n: L.mul(x, L.ones([2, 2], "float32")), ShapeError, "do not multiply"),
        (lambda x, n: L.zeros([-1, 3], "float32"), ShapeError, "batch_size_like"),
        (lambda x, n: L.range(1, 0, 1, "int32"), ArgumentError, "does not lead"),
        (lambda x, n: L.clip(x, 1.0, 0.0), ArgumentError, "lesser first"),
        (lambda x, n: L.increment(x), ShapeError, "one number"),
    ],
)
def test_errors_name_the_cause(compute, function, error, message):
    with pytest.raises(error, match=message):
        compute(function, X, INTEGERS)


def test_a_fraction_that_integers_lose_is_pointed_out(compute):
    with pytest.warns(DemitasseWarning, match="loses its fraction"):
        assert compute(lambda n: n < 7.5, INTEGERS).tolist() == [True, False, True, False]
