import numpy as np
import pytest
from agreement import assert_close, check_against_reference, random_array, with_gradients

import demitasse as dm
from demitasse import ops
from demitasse.backends.cpu.formulas import BASELINE
from demitasse.ops.elementwise import TABLE

SPECIAL = np.array([0, -0.0, 1, -1, 0.3, -2.5, 1e-20, 30, -30, 88.5, -87, 200, -200, np.inf, -np.inf, np.nan], "f")


def on_both(build, function, *arrays):
    with dm.backends.use("reference"):
        want = function(*map(dm.tensor, arrays))
    compiled = dm.compile(function)
    with dm.backends.use(build):
        got = compiled(*arrays)
    assert "reference" not in [kernel.name for kernel in compiled.plan.kernels]
    return got, want


@pytest.mark.parametrize("name", sorted(set(TABLE) & set(BASELINE.opcodes())))
def test_each_opcode_on_special_values(build, name):
    row = TABLE[name]
    arrays = [a.ravel()[:-1] for a in np.meshgrid(*[SPECIAL] * (row.formula.__code__.co_argcount - 1))]
    conditions = len(arrays) if row.kind == "logic" else row.kind == "select"
    got, want = on_both(build, row, *(a > 0 if place < conditions else a for place, a in enumerate(arrays)))
    assert got.dtype == want.dtype
    np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=1e-6, atol=2e-38)  # subnormals are flushed


def test_exp_over_its_whole_range(build):
    x = np.linspace(-87, 88, 100_003, dtype="f")
    got, _ = on_both(build, ops.exp, x)
    np.testing.assert_allclose(got.numpy(), np.exp(x.astype(float)), rtol=2 * 2.0**-23)


def test_log_over_its_whole_range(build):
    x = np.concatenate([np.geomspace(2e-38, 3e38, 100_003), np.linspace(0.5, 2, 100_003)]).astype("f")
    got, _ = on_both(build, ops.log, x)
    np.testing.assert_allclose(got.numpy(), np.log(x.astype(float)), rtol=2 * 2.0**-23)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sin_and_cos_near_their_zeros_too(build, name):
    x = np.concatenate([np.linspace(-120, 120, 200_003), np.arange(-70, 70) * np.pi / 2, [1e9, 1e-30]]).astype("f")
    got, _ = on_both(build, getattr(ops, name), x)
    np.testing.assert_allclose(got.numpy(), getattr(np, name)(x.astype(float)), rtol=2 * 2.0**-23, atol=1e-12)


@pytest.mark.parametrize("shape", [(7,), (3, 5), (2, 19, 7, 3), (40, 16, 9, 9)])
def test_uniform_draws_the_reference_s_numbers(build, shape):
    got, want = on_both(build, ops.random.Uniform(shape), np.array([2**62 + 12345, 2**33]))
    np.testing.assert_array_equal(got.numpy(), want.numpy())


@pytest.mark.parametrize("shape", [(7,), (3, 5), (2, 19, 7, 3), (3, 300, 5), (40, 16, 9, 9), (2, 3, 4, 5, 6)])
def test_dropout_draws_the_reference_s_numbers(build, shape):
    got, want = on_both(build, ops.random.Dropout(0.4, 2.0), np.ones(shape, "f"), np.array([2**62 + 12345, 2**33]))
    np.testing.assert_array_equal(got.numpy(), want.numpy())


@pytest.mark.parametrize("channels", [1, 3, 16, 50, 200, 256, 257, 700])
@pytest.mark.parametrize("pixels", [2, 37, 3001])
def test_moments_keep_their_digits_beside_a_large_mean(build, channels, pixels):
    x = random_array(np.random.default_rng(0), pixels, channels) + np.float32(1e4)
    (mean, variance), _ = on_both(build, ops.moments, x)
    np.testing.assert_allclose(mean.numpy(), x.mean(0, dtype=float), rtol=1e-7)
    np.testing.assert_allclose(variance.numpy(), x.var(0, dtype=float), rtol=2e-5, atol=1e-7)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("pool", [ops.max_pool, ops.avg_pool])
def test_pooling(build, pool, seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 5, 1 + (seed % 4 > 0)).tolist()
    options = {
        "stride": rng.integers(1, 4, len(size)).tolist(),
        "padding": [int(rng.integers(taps)) for taps in size],
        "ceil_mode": seed % 3 == 0,
    }
    x = random_array(rng, rng.integers(1, 6), rng.integers(1, 90), *rng.integers(4, 40, len(size))).round(1)  # ties
    assert "reference" not in check_against_reference(with_gradients(lambda x: pool(x, size, **options)), [x], build)


def test_max_pool_on_special_values(build):
    x = np.random.default_rng(0).choice([-np.inf, -np.inf, -np.inf, -np.inf, np.nan, 1, np.inf], (3, 11, 9, 9))
    got, want = on_both(build, lambda x: ops.max_pool_with_positions(x, 2, padding=1), x.astype("f"))
    for result, expected in zip(got, want, strict=True):
        np.testing.assert_array_equal(result.numpy(), expected.numpy())


@pytest.mark.parametrize("shape", [(1, 1), (5, 10), (300, 37), (2, 1001), (3, 7, 5, 2)])
def test_softmax_and_its_loss(build, shape):
    rng = np.random.default_rng(0)
    logits, labels = 30 * random_array(rng, *shape), rng.integers(-1, shape[1], (shape[0], *shape[2:]))
    loss = with_gradients(lambda logits, labels: ops.softmax_cross_entropy(logits, labels, ignore_label=-1))
    assert {"softmax_loss", "softmax_loss_gradient"} <= set(check_against_reference(loss, [logits, labels], build))
    assert "softmax" in check_against_reference(lambda x: [ops.softmax(x, 1)], [logits], build)


@pytest.mark.parametrize("seed", range(30))
def test_sums_in_any_layout(build, seed):
    rng = np.random.default_rng(seed)
    x = random_array(rng, *rng.choice([1, 2, 5, 19, 70], 4, p=[0.2, 0.3, 0.25, 0.15, 0.1]))
    order, axes = rng.permutation(4).tolist(), np.flatnonzero(rng.integers(2, size=4)).tolist()
    sums = lambda x: [x.transpose(order).sum(axes), x.transpose(order).mean(axes, keepdims=True)]  # noqa: E731
    assert "reference" not in check_against_reference(sums, [x], build)


@pytest.mark.parametrize("dtype", ["bool", "int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("seed", range(6))
def test_copies(build, dtype, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 3, rng.integers(2, 45, 3)).astype(dtype)
    order = rng.permutation(3).tolist()

    def moved(x):
        y = x.transpose(order)
        return [y.flatten(), ops.concatenate([y, y[:, 1::2]], 1), ops.pad(y, [(1, 2), (0, 3)], 1), y[1:].astype("f")]

    with dm.backends.use(build):
        got = dm.compile(moved)(x)
    y = x.transpose(order)
    padded = np.pad(y, [(0, 0), (1, 2), (0, 3)], constant_values=1)
    for result, expected in zip(got, [y.ravel(), np.concatenate([y, y[:, 1::2]], 1), padded, y[1:]], strict=True):
        assert_close(result, expected, 0)


@pytest.mark.parametrize("place", [0, 7, 131_072, 200_002])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_the_finite_check_sees_every_element(build, place, bad):
    x = np.full(200_003, 3e38, "f")
    check = dm.compile(ops.check_finite)
    with dm.backends.use(build):
        check(x)
        assert [kernel.name for kernel in check.plan.kernels] == ["check_finite"]
        x[place] = bad
        with pytest.raises(dm.NonFiniteError, match=f"holds {bad}"):
            check(x)
