"""Shapes that fill many blocks and leave odd ends, against the references in float64. The op cases are all small."""

import numpy as np
import pytest
from agreement import assert_close, random_array, with_gradients

import demitasse as dm
from demitasse import nn, ops
from demitasse.backends.base import Backend
from demitasse.backends.builder import Builder
from demitasse.backends.cuda.sweeps import Sweep
from demitasse.backends.placement import Placed
from demitasse.ops.elementwise import Elementwise


def compared(function, *shapes, tolerance=5e-5):
    """Return the names of the plan's kernels."""
    generator = np.random.default_rng(0)
    arrays = [random_array(generator, *shape) for shape in shapes]
    with dm.backends.use("reference"):
        expected = function(*(dm.tensor(array, "float64") for array in arrays))
    compiled = dm.compile(function)
    for _ in range(3):  # launched, recorded and replayed
        for found, wanted in zip(compiled(*arrays), expected, strict=True):
            assert_close(found, wanted, tolerance)
    names = {kernel.name for kernel in compiled.plan.kernels}
    assert "reference" not in names
    return names


@pytest.mark.parametrize("shape", [(9, 72, 7, 5), (40, 3, 9, 9), (70, 130)])
def test_batch_norm_with_its_neighbours(shape):
    state = ops.RandomStream(1).value

    def layer(x, skip, scale, shift):
        y = ops.relu(ops.batch_norm(x + 30, *ops.moments(x + 30), scale, shift) + skip)
        return ops.random.Dropout(0.3, 1 / 0.7)(y, state)

    assert "channel_sums" in compared(with_gradients(layer), shape, shape, shape[1:2], shape[1:2], tolerance=2e-4)


def test_small_regions_that_follow_each_other_share_a_launch():
    """Each reads what other threads have written."""

    def shuffled(x):
        for _ in range(10):
            x = ops.tanh(x).reshape(5, 7).transpose([1, 0]) + 1
        return [x]

    compiled = dm.compile(shuffled)
    compiled(np.ones((7, 5), np.float32))
    assert compared(shuffled, (7, 5)) and len(compiled.plan.kernels) < 5


def test_pooling():
    def pooled(x):
        return ops.avg_pool(ops.max_pool(x, 3, stride=2, ceil_mode=True), 3, stride=1, padding=1)

    assert compared(with_gradients(pooled), (3, 12, 14, 11)) >= {"max_pool", "max_unpool", "sum_pool", "sum_unpool"}


def test_long_and_strided_reductions():
    def reduced(x):
        return [ops.sum(x), ops.mean(x, (0, 2)), ops.max(x, 0), ops.min(x), ops.argmax(x.reshape(3, -1), 1)]

    assert compared(reduced, (150, 7, 66)) >= {"sum", "max", "min", "argmax"}


def test_floats_divide_with_a_remainder_as_on_the_cpu():
    a, b = np.float32([1, 1e10, 5, -5, 7.5]), np.float32([0.1, 3, np.inf, np.inf, -2])
    for function in ops.floor_divide, ops.remainder:
        for run in function, dm.compile(function):
            np.testing.assert_array_equal(run(a, b), getattr(np, function.__name__)(a, b))


@pytest.mark.parametrize(("channels", "index"), [(1 << 20, "int32"), (1 << 28, "int64")])
def test_the_index_of_a_thread_below_the_last_row_does_not_overflow(channels, index):
    """A block has 16 rows of threads, and 16 rows of 2^28 pass 2^31."""
    sweep = Sweep((1, channels), (0, 1), by_channel=True)
    sweep.write(Placed.new((1, channels), np.dtype("float32"), (0, 1)), "0")
    assert sweep.finish(Builder(Backend(), {}, set()), "fill").arguments["tasks"][0].body.index == index


def test_a_loss_over_many_classes():
    labels = np.arange(5) * 200
    assert "softmax_loss_gradient" in compared(with_gradients(lambda x: nn.cross_entropy(x, labels)), (5, 1001))


def test_products_of_transposed_and_broadcast_matrices():
    def products(a, b, c):
        return a.transpose([0, 2, 1]) @ b.transpose([1, 0]) @ c

    assert "cublas" in compared(with_gradients(products), (3, 17, 9), (21, 17), (3, 21, 1))


@pytest.mark.parametrize(
    ("image", "weight", "options"),
    [
        ((2, 6, 9, 8), (4, 3, 3, 3), {"groups": 2, "dilation": 2, "padding": 1}),
        ((2, 3, 8, 8), (5, 3, 3, 3), {"stride": 2, "padding": "same"}),
        ((2, 4, 11), (4, 1, 4), {"groups": 4, "padding": "same"}),
        ((1, 2, 4, 5, 6), (3, 2, 2, 3, 1), {}),
    ],
)
def test_convolutions(image, weight, options):
    assert "cudnn" in compared(with_gradients(lambda x, w: ops.conv(x, w, **options)), image, weight)


@pytest.mark.parametrize(("precision", "least", "most"), [("fp32", 0, 2e-5), ("tf32", 0, 2e-3), ("bf16", 5e-4, 2e-2)])
def test_a_precision_keeps_its_digits_and_float32_outside(precision, least, most):
    """cuDNN may choose an engine that is more exact than TF32."""
    generator = np.random.default_rng(0)
    x, weight = random_array(generator, 2, 16, 6, 6), random_array(generator, 16, 16, 3, 3)
    function = with_gradients(lambda x, weight: ops.conv(x, weight, padding=1))
    with dm.backends.use("reference"):
        expected = function(dm.tensor(x, "float64"), dm.tensor(weight, "float64"))
    dm.set_precision(precision)
    for found, wanted in zip(dm.compile(function)(x, weight), map(np.asarray, expected), strict=True):
        assert found.dtype == np.float32
        assert least <= np.abs(found.numpy() - wanted).max() / np.abs(wanted).max() <= most


def test_new_rows_of_the_table_become_kernels_by_themselves():
    names = "tan sinh cosh arcsinh arctanh expm1 log2 log10 square isnan"
    formulas = [lambda xp, x, name=name: getattr(xp, name)(x) + x for name in names.split()]
    formulas += [lambda xp, x: xp.arccosh(2 + x**2), lambda xp, x: xp.where((x < 0.5) ^ ~(x <= 0.7), abs(x - 1), 2)]
    rows = [Elementwise(f"row{number}", "float", formula, ()) for number, formula in enumerate(formulas)]
    compared(lambda x: [row(0.1 + 0.8 * ops.sigmoid(x)) for row in rows], (5, 40))
