"""Work that kernels take over from their neighbours: epilogues, concatenation in place, and separable layers."""

import numpy as np
import pytest
from agreement import check_against_reference, random_array, with_gradients

import demitasse as dm
from demitasse import ops
from demitasse.backends.cpu import separable

# The window's side, and whether it is depthwise: the product, two forms of Winograd's method, and the sliding kernel.
KINDS = [(1, False), (3, False), (5, False), (3, True), (5, True)]
SINKS = {
    "batch norm and a shortcut": lambda y, x, a, b: ops.relu(ops.batch_norm(y, a.reshape(-1), 2.0, b.reshape(-1)) + x),
    "clipped": lambda y, x, a, b: ops.minimum(ops.maximum(a * y + b, -1.5), 6),
    "scaled": lambda y, x, a, b: ops.relu(b + y) * a,
    "uses its value twice": lambda y, x, a, b: (y + a) * ops.relu(y),
    "has the value second": lambda y, x, a, b: a - y,
    "multiplies by a tensor": lambda y, x, a, b: y * x + b,
}


def bits(function, arrays, build):
    with dm.backends.use(build):
        return [y.numpy().tobytes() for y in dm.compile(function)(*arrays)]


def layer_arrays(rng, side, depthwise, shape):
    channels = shape[1]
    w = random_array(rng, channels, 1 if depthwise else channels, side, side) / (4 * side)
    return [random_array(rng, *shape), w, *random_array(rng, 2, 1, channels, 1, 1)]


@pytest.mark.parametrize("sink", SINKS)
@pytest.mark.parametrize(("side", "depthwise"), KINDS)
def test_a_sink_gives_the_same_bits_in_registers_as_in_memory(build, side, depthwise, sink):
    arrays = layer_arrays(np.random.default_rng(side), side, depthwise, (2, 37, 13, 18))

    def with_raw_output(x, w, a, b):  # which has to be stored, so the sink is interpreted
        y = ops.conv(x, w, padding="same", groups=37 if depthwise else 1)
        return [SINKS[sink](y, x, a, b), y]

    def alone(*inputs):
        return with_raw_output(*inputs)[:1]

    check_against_reference(alone, arrays, build)
    assert bits(alone, arrays, build)[0] == bits(with_raw_output, arrays, build)[0]


@pytest.mark.parametrize("seed", range(24))
def test_sliding_depthwise_windows(build, seed):
    rng = np.random.default_rng(seed)
    channels, side, stride = int(rng.integers(16, 70)), (3, 5)[seed % 2], rng.integers(1, 3, 2).tolist()
    padding = [tuple(pair) for pair in rng.integers(0, 7, (2, 2)).tolist()]
    x = random_array(rng, rng.integers(1, 5), channels, *rng.integers(side, 40, 2))

    def conv(x, w):
        return ops.conv(ops.tanh(x) if seed % 3 else x, w, groups=channels, stride=stride, padding=padding)

    kernels = check_against_reference(with_gradients(conv), [x, random_array(rng, channels, 1, side, side)], build)
    assert f"depthwise_{side}s{stride[1]}" in kernels


@pytest.mark.parametrize("activation", [ops.relu, ops.tanh])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_separable_layer_is_one_kernel(build, activation, stride, monkeypatch):
    monkeypatch.setattr(separable, "_LEAST_MAP", 0)
    rng = np.random.default_rng(0)
    arrays = [random_array(rng, *shape) for shape in [(2, 19, 9, 53), (19, 1, 3, 3), (70, 19, 1, 1), (70,)]]

    def with_middle(x, depthwise, pointwise, bias):
        middle = activation(ops.conv(x, depthwise, padding=1, groups=19, stride=stride))
        return [activation(ops.conv(middle, pointwise, bias)), middle]

    def packed_ahead(outputs):
        weights = [dm.tensor(w) for w in arrays[1:]]
        return lambda x: with_middle(x, *(dm.tensor(w, x.dtype) for w in weights))[:outputs]

    assert "conv" not in check_against_reference(packed_ahead(1), arrays[:1], build)
    assert "conv" in check_against_reference(packed_ahead(2), arrays[:1], build)
    assert bits(packed_ahead(1), arrays[:1], build)[0] == bits(packed_ahead(2), arrays[:1], build)[0]


def inception(x, w1, w3, wd):
    branches = [
        ops.relu(ops.conv(x, w1)),
        ops.tanh(ops.conv(x, w3, padding=1)),
        ops.conv(x, wd, padding=1, groups=x.shape[1]),
        ops.max_pool(x, 3, stride=1, padding=1),
    ]
    inner = ops.concatenate(branches[:2], 1)
    return ops.concatenate([inner, *branches[2:], ops.sigmoid(branches[2])], 1), branches[0]


def inception_arrays(seed):
    rng = np.random.default_rng(seed)
    channels, first, second = rng.integers(16, 300 if seed % 4 == 0 else 50, 3)
    x = random_array(rng, rng.integers(1, 4), *rng.integers(1, 15, 2), channels).transpose(0, 3, 1, 2)
    shapes = (first, channels, 1, 1), (second, channels, 3, 3), (channels, 1, 3, 3)
    return [x, *(random_array(rng, *shape) / np.float32(channels) for shape in shapes)]


@pytest.mark.parametrize("seed", range(12))
def test_a_concatenation_of_channels_copies_nothing(build, seed):
    x, *weights = inception_arrays(seed)

    def joined(x):
        return inception(x, *(dm.tensor(w, x.dtype) for w in weights))[:1]

    assert "copy4" not in check_against_reference(joined, [x], build)


@pytest.mark.parametrize("seed", range(12))
def test_a_part_can_have_other_readers_and_gradients(build, seed):
    def dense(*arrays):
        whole, part = inception(*arrays)
        normalised = ops.batch_norm(part, *ops.moments(part), epsilon=1.0)
        return ops.concatenate([part, whole, part, normalised], 1)

    check_against_reference(with_gradients(dense), inception_arrays(seed), build, 1e-4)
    check_against_reference(inception, inception_arrays(seed), build)


def test_a_variable_is_not_moved_into_a_concatenation(build):
    state = dm.Variable(np.ones((1, 16), "f"))

    @dm.compile
    def advance(x):
        state.assign(new := state.value * 2)
        return ops.concatenate([new, x + 1], 1).sum()

    with dm.backends.use(build):
        assert [float(advance(np.zeros((1, 16), "f"))) for _ in range(2)] == [48, 80]
    np.testing.assert_array_equal(state, np.full((1, 16), 4))


@pytest.mark.parametrize("shape", [(1, 70, 7, 7), (1, 40, 30, 31), (9, 33, 12, 12)])
@pytest.mark.parametrize(("side", "depthwise"), KINDS)
def test_work_is_cut_finer_for_many_threads_with_the_same_bits(build, side, depthwise, shape):
    arrays = layer_arrays(np.random.default_rng(0), side, depthwise, shape)

    def layers(x, w, a, b):
        options = {"padding": "same", "groups": shape[1] if depthwise else 1}
        y = ops.conv(ops.relu(ops.conv(x, w, **options) * a + b), w, **options)
        return ops.conv(ops.batch_norm(y, *ops.moments(y)) + x, w, **options)

    before, results = dm.get_threads(), []
    try:
        for threads in 1, 16, 64:
            dm.set_threads(threads)
            results.append(bits(with_gradients(layers), arrays, build) + bits(lambda *x: [layers(*x)], arrays, build))
    finally:
        dm.set_threads(before)
    assert results[0] == results[1] == results[2]
