import numpy as np
import pytest
from agreement import assert_close, check_against_reference, random_array, with_gradients

import demitasse as dm
from demitasse import ops
from demitasse.backends.cpu import algorithms
from demitasse.backends.cpu.convolution import VARIANTS


@pytest.mark.parametrize("seed", range(60))
def test_any_window(build, seed):
    rng = np.random.default_rng(seed)
    axes, groups = int(rng.choice([0, 1, 2, 2, 2])), int(rng.choice([1, 1, 2, 3]))
    size, stride, dilation = (rng.integers(1, top, axes).tolist() for top in (5, 4, 3))
    padding = [tuple(pair) for pair in rng.integers(0, 4, (axes, 2)).tolist()]
    spatial = [gap * (taps - 1) + int(rng.integers(1, 19)) for taps, gap in zip(size, dilation, strict=True)]
    depth, filters = rng.integers(1, 40, 2)
    x = random_array(rng, rng.integers(1, 9 if seed % 2 else 40), groups * depth, *spatial)
    w, bias = random_array(rng, groups * filters, depth, *size), random_array(rng, groups * filters)

    def conv(x, w, bias):
        return ops.conv(x, w, bias, stride=stride, padding=padding, dilation=dilation, groups=groups)

    assert "reference" not in check_against_reference(with_gradients(conv), [x, w, bias], build)


@pytest.mark.parametrize("seed", range(25))
def test_depthwise(build, seed):
    rng = np.random.default_rng(seed)
    channels, size = int(rng.integers(2, 70)), rng.integers(1, 6, 2).tolist()
    options = {"stride": rng.integers(1, 4, 2).tolist(), "padding": rng.integers(0, 3, 2).tolist()}
    x = random_array(rng, rng.integers(1, 5), channels, *rng.integers(9, 40, 2))
    conv = with_gradients(lambda x, w: ops.conv(x, w, groups=channels, dilation=seed % 2 + 1, **options))
    kernels = check_against_reference(conv, [x, random_array(rng, channels, 1, *size)], build)
    assert {"depthwise", "depthwise_weight_gradient"} <= set(kernels)


def winograd_case(variant, seed):
    """Even seeds have many tiles and odd ones many channels, which the kernel shares out differently."""
    rng = np.random.default_rng(seed)
    small, taps = variant == "map2", VARIANTS[variant].taps
    padding = [(1, 1)] * 2 if small else [tuple(pair) for pair in rng.integers(0, taps, (2, 2)).tolist()]
    spatial = rng.integers(1, 3, 2) if small else rng.integers(taps, 8 if seed % 2 else 38, 2)
    channels, filters = rng.integers(49, 100, 2) if seed % 2 else rng.integers(1, 50, 2)
    x = random_array(rng, rng.integers(1, 120 if small else 7), channels, *spatial)
    return x, random_array(rng, filters, channels, taps, taps), padding


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("seed", range(16))
def test_winograd(build, variant, seed, monkeypatch):
    monkeypatch.setattr(algorithms, "_winograd_variant", lambda *_: variant)
    x, w, padding = winograd_case(variant, seed)
    conv = with_gradients(lambda x, w: ops.conv(x, w, padding=padding))
    assert check_against_reference(conv, [x, w], build).count(f"winograd_{variant}") == 2


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("seed", range(4))
def test_winograd_with_one_gradient_or_fixed_weights(build, variant, seed, monkeypatch):
    monkeypatch.setattr(algorithms, "_winograd_variant", lambda *_: variant)
    x, w, padding = winograd_case(variant, seed)
    for function, array in [
        (lambda x: ops.conv(x, dm.tensor(w, x.dtype), padding=padding), x),
        (lambda w: ops.conv(dm.tensor(x, w.dtype), w, padding=padding), w),
    ]:
        assert check_against_reference(with_gradients(function), [array], build).count(f"winograd_{variant}") == 2


@pytest.mark.parametrize(
    ("shape", "filters", "size", "stride"),
    [((1, 515, 7, 7), 200, 1, 1), ((2, 3, 75, 150), 17, 7, 2), ((1, 2, 3, 1500), 5, 3, 2), ((300, 70, 1, 1), 90, 1, 1)],
)
def test_shapes_that_are_shared_out_by_column_or_by_band(build, shape, filters, size, stride):
    rng = np.random.default_rng(0)
    conv = with_gradients(lambda x, w: ops.relu(ops.conv(x, w, stride=stride, padding="same") + 1000))
    arrays = [random_array(rng, *shape), random_array(rng, filters, shape[1], size, size)]
    assert "conv_weight_gradient" in check_against_reference(conv, arrays, build)


@pytest.mark.parametrize(("groups", "filters"), [(1, 65), (1, 80), (1, 81), (1, 1100), (2, 70), (3, 300)])
def test_fused_work_on_a_share_of_the_columns(build, groups, filters):
    """With few pixels, tasks divide the filters, and each adds the bias and the shortcut to its own."""
    rng = np.random.default_rng(0)
    total = groups * filters
    shapes = (1, groups * 400, 3, 3), (total, 400, 1, 1), (total,), (1, total, 3, 3)

    def layer(x, w, bias, shortcut):
        return ops.relu(ops.conv(x, w, bias, groups=groups) + shortcut)

    kernels = check_against_reference(layer, [random_array(rng, *shape) for shape in shapes], build)
    assert "conv" in kernels and "map" not in kernels


@pytest.mark.parametrize("seed", range(20))
def test_matrix_products(build, seed):
    rng = np.random.default_rng(seed)
    m, k, n = rng.integers(1, 150, 3)
    flip_a, flip_b = seed & 1, seed & 2
    a, b = random_array(rng, *((k, m) if flip_a else (m, k))), random_array(rng, *((n, k) if flip_b else (k, n)))
    product = with_gradients(lambda a, b: (a.T if flip_a else a) @ (b.T if flip_b else b))
    assert check_against_reference(product, [a, b], build).count("conv") == 3


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["winograd", "strided", "depthwise"])
def test_a_fused_block(build, kind, seed):
    """Batch norm, an activation, dropout and a residual add on both sides of a convolution, forward and backward."""
    rng = np.random.default_rng(seed)
    channels = int(rng.integers(49, 90) if seed % 2 else rng.integers(14, 40))
    x = random_array(rng, rng.integers(3, 7), channels, *rng.integers(6, 9 if seed % 2 else 22, 2))
    groups = channels if kind == "depthwise" else 1
    weights = [random_array(rng, channels, channels // groups, 3, 3) / 20 for _ in range(3)]
    state = np.array([seed, 5])

    def block(x, w1, w2, w3, scale):
        def layer(x, w, stride=1):
            y = ops.conv(x, w, padding=1, groups=groups, stride=stride)
            return ops.batch_norm(y, *ops.moments(y), scale, scale)

        # A smooth activation, since a ReLU near 0 may go either way.
        hidden = ops.random.Dropout(0.3, 1.5)(ops.tanh(layer(x, w1)), state)
        joined = ops.tanh(layer(hidden, w2) + x)
        return layer(joined, w3, 2 if kind == "strided" else 1).mean((2, 3)) + joined.mean((2, 3))

    arrays = [x, *weights, 0.5 + random_array(rng, channels) / 10]
    assert "reference" not in check_against_reference(with_gradients(block), arrays, build, 1e-4)


# For F(4,3), the usual points 0, +-1, +-2 give 2e-6. F(4,5) has eight points, and no symmetric choice does better.
@pytest.mark.parametrize(("variant", "bound"), [("f43", 1.5e-6), ("f45", 8e-6)])
def test_winograd_is_about_as_exact_as_direct_sums(build, variant, bound):
    rng = np.random.default_rng(0)
    x, w = random_array(rng, 4, 256, 16, 16), random_array(rng, 64, 256, *[VARIANTS[variant].taps] * 2)
    conv = dm.compile(lambda x, w: ops.conv(x, w, padding="same"))
    exact = conv(x.astype(float), w.astype(float)).numpy()
    with dm.backends.use(build):
        error = conv(x, w).numpy() - exact
    assert f"winograd_{variant}" in [kernel.name for kernel in conv.plan.kernels]
    assert np.linalg.norm(error) / np.linalg.norm(exact) < bound


def test_an_infinity_in_one_group_stays_there(build):
    rng = np.random.default_rng(0)
    x, w = random_array(rng, 2, 6, 5, 5), random_array(rng, 10, 3, 2, 2)
    with dm.backends.use(build):
        clean = ops.conv(x, w, groups=2).numpy()
        x[:, 3:] = np.inf
        assert_close(ops.conv(x, w, groups=2)[:, :5], clean[:, :5])
