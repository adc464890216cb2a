"""The kernels for sequences, and those that only eager ops use, against the references in float64."""

import numpy as np
import pytest
from agreement import assert_close, check_against_reference, random_array, with_gradients

import demitasse as dm
from demitasse import ops
from demitasse.compiler import eager, recycling
from demitasse.ops.ragged import offsets_of

# Lengths and units: less than a vector; ragged edges; groups of sequences on threads; slices of units on threads.
SIZES = [([1], 1), ([3, 0, 1, 5], 19), ([0, *range(1, 15)] * 3, 40), ([6, 2], 200)]
ACTIVATIONS = {"gate_activation": "tanh", "candidate_activation": "relu"}


def recurrent_net(kind, lengths, units, plain):
    """A function with its gradients, and its inputs. Unless it is plain, it has every option."""
    generator, bounds = np.random.default_rng(0), [offsets_of(lengths)]
    weights = [(units, 4 * units), (3 * units,)] if kind == "lstm" else [(units, 2 * units), (units, units)]
    shapes = [(sum(lengths), (4 if kind == "lstm" else 3) * units), *weights, *[(len(lengths), units)] * 2]
    arrays = [random_array(generator, *shape) / 2 for shape in shapes]
    arrays[1:3] = [weight / np.float32(units**0.5) for weight in arrays[1:3]]

    def lstm(x, weight, peepholes=None, *initial):
        if plain:
            return ops.lstm(dm.Ragged(x, bounds), weight)[0].rows
        options = {"order": "gifo", "reverse": True, "cell_activation": "identity", **ACTIVATIONS}
        both = ops.lstm(dm.Ragged(x, bounds), weight, peepholes=peepholes, initial=initial, **options)
        return ops.concatenate([y.rows for y in both], 1)

    def gru(x, gates, weight, initial=None):
        options = {} if plain else {"order": "ru", "update_keeps": True, "reverse": True, **ACTIVATIONS}
        return ops.gru(dm.Ragged(x, bounds), gates, weight, initial=initial, **options).rows

    if kind == "lstm":
        return with_gradients(lstm), arrays[:2] if plain else arrays
    return with_gradients(gru), arrays[:3] if plain else arrays[:4]


def crf(lengths, tags, spread=1):
    generator, bounds, rows = np.random.default_rng(0), [offsets_of(lengths)], sum(lengths)
    scores, *weights = (spread * random_array(generator, *s) for s in [(rows, tags), (tags,), (tags,), (tags, tags)])

    def function(x, labels, *weights):
        losses = with_gradients(lambda x, *weights: ops.crf_loss(dm.Ragged(x, bounds), labels, *weights))(x, *weights)
        return [*losses, ops.viterbi(dm.Ragged(x, bounds), *weights)]

    return function, [scores, generator.integers(0, tags, rows), *weights]


def eager_results(function, arrays, build):
    with dm.backends.use(build):
        return [y.numpy() for y in function(*map(dm.tensor, arrays))]


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_recurrent_kernels(kind, plain, build):
    for lengths, units in SIZES:
        assert {kind, f"{kind}_gradient"} <= set(
            check_against_reference(*recurrent_net(kind, lengths, units, plain), build)
        )


@pytest.mark.parametrize("spread", [1, 1000], ids=["mild", "underflowing"])
def test_crf_kernels(spread, build):
    for lengths, tags in ([1], 1), ([3, 0, 1, 5], 4), ([0, *range(1, 12)] * 2, 37):
        kernels = check_against_reference(*crf(lengths, tags, spread), build)
        assert {"crf_loss", "crf_loss_gradient", "viterbi"} <= set(kernels)


def test_crf_kernels_take_forbidden_transitions(build):
    function, (scores, _, start, end, transitions) = crf([4, 2], 3)
    start[2] = transitions[:, 2] = transitions[1, 0] = -np.inf
    arrays = scores, np.array([0, 0, 1, 1, 0, 1]), start, end, transitions
    check_against_reference(function, arrays, build)
    assert all(np.isfinite(y).all() for y in eager_results(function, arrays, build))


def test_the_maximum_is_the_earliest_or_not_a_number(build):
    generator, bounds = np.random.default_rng(0), [offsets_of([4, 0, 300, 1, 700])]
    x = generator.integers(0, 3, (1005, 37)).astype("float32")
    x[:4, 0], x[[9, 20], 1] = -np.inf, np.nan
    function = with_gradients(lambda x: ops.sequence_pool(dm.Ragged(x, bounds), "max"))
    np.testing.assert_equal(eager_results(function, [x], build), eager_results(function, [x], "reference"))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_scatter_add(dtype, build):
    generator = np.random.default_rng(0)
    for shape, width, rows in ((1,), (), 1), ((7, 3), (2, 5), 4), ((3000,), (43,), 500):
        arrays = random_array(generator, *shape, *width), generator.integers(0, rows, shape, dtype)
        kernels = check_against_reference(lambda x, i, rows=rows: [ops.scatter_add(x, i, rows)], arrays, build)
        assert "scatter_add" in kernels


@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_an_eager_product_in_any_layout(orders, build):
    generator = np.random.default_rng(0)
    for m, k, n in [
        (1, 1, 1),
        (1, 300, 70),
        (70, 5, 1),
        (200, 257, 17),
        (7, 520, 385),
        *generator.integers(1, 99, (6, 3)),
    ]:
        a, b = (
            np.asarray(random_array(generator, m, k), order=orders[0]),
            np.asarray(random_array(generator, k, n), order=orders[1]),
        )
        assert_close(eager_results(lambda a, b: [a @ b], [a, b], build)[0], a.astype("float64") @ b)


def test_tanh_is_exact_to_a_few_places_everywhere(build):
    sizes = np.concatenate([np.geomspace(1e-30, 100, 20000), np.linspace(0, 2, 20000), [np.inf, np.nan]], dtype="f")
    x = np.concatenate([sizes, -sizes])
    np.testing.assert_allclose(eager_results(lambda x: [ops.tanh(x)], [x], build)[0], np.tanh(x.astype("d")), 3e-7)


def test_the_bits_do_not_depend_on_the_threads(build):
    nets = [recurrent_net(kind, *size, plain=False) for kind in ("lstm", "gru") for size in SIZES[2:]]
    nets += [crf([0, *range(1, 12)] * 2, 37)]
    before, results = dm.get_threads(), []
    try:
        for threads in 1, 2, 5:
            dm.set_threads(threads)
            results.append([y.tobytes() for net in nets for y in eager_results(*net, build)])
    finally:
        dm.set_threads(before)
    assert results[0] == results[1] == results[2]


def test_a_result_keeps_its_memory_while_any_view_of_it_lives():
    x = dm.tensor(np.ones((300, 300), "float32"))
    corner = np.asarray(x * 2)[:1, :1]
    later = [x * 3 for _ in range(20)]
    assert corner.item() == 2
    address, shelf = corner.ctypes.data, recycling._idle[19]
    del later, corner
    assert (len(shelf), shelf[-1][1]) == (shelf.maxlen, address)


def test_ever_changing_shapes_keep_the_cache_bounded(monkeypatch):
    monkeypatch.setattr(eager, "_MOST_KEPT", 8)
    monkeypatch.setattr(eager, "_ready", {})
    with dm.backends.use("baseline"):
        for rows in range(1, 30):
            assert (ops.ones((rows, 3)) @ ops.ones((3, 2))).tolist() == [[3, 3]] * rows
            assert 1 <= len(eager._ready) <= 8
