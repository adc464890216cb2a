"""The layers on a LoD, the CRF, the scores of sequences, and one step of beam search."""

import itertools

import numpy as np
import pytest

from demitasse import DemitasseWarning
from demitasse.core.errors import DemitasseError
from demitasse.paddle import fluid

L = fluid.layers
FEED = {}


@pytest.fixture(autouse=True)
def new_feed():
    FEED.clear()


def given(values, *lod, dtype=None):
    array, name = np.array(values, dtype), f"x{len(FEED)}"
    x = fluid.data(name, [None, *array.shape[1:]], array.dtype, lod_level=len(lod))
    x.stop_gradient = False
    FEED[name] = fluid.create_lod_tensor(array, list(lod), fluid.CPUPlace()) if lod else array
    return x


def column(values, *lod):
    return given(np.reshape(values, (-1, 1)), *lod)


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def values(array):
    return fluid.ParamAttr(initializer=fluid.initializer.NumpyArrayInitializer(array))


def fetch(*targets):
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    return executor.run(feed=FEED, fetch_list=list(targets), return_numpy=False)


def arrays(*targets):
    return [np.array(found) for found in fetch(*targets)]


def listed(y):
    (found,) = fetch(y)
    return np.array(found).reshape(-1).tolist(), found.recursive_sequence_lengths()


def five():
    return column([1.0, 2, 3, 4, 5], [2, 0, 3])


@pytest.mark.parametrize(
    ("layer", "numbers", "lod"),
    [
        (lambda: L.sequence_pool(five(), "average", pad_value=9), [1.5, 9, 4], []),
        (lambda: L.sequence_last_step(column([1.0, 2, 3], [1, 1], [2, 1])), [2, 3], [[1, 1]]),
        (lambda: L.sequence_reverse(five()), [2, 1, 5, 4, 3], [[2, 0, 3]]),
        (lambda: L.sequence_concat([five(), column([6.0, 7], [1, 1, 0])]), [1, 2, 6, 7, 3, 4, 5], [[3, 1, 3]]),
        (lambda: L.sequence_slice(five(), given([1, 0, 1]), given([1, 0, 2])), [2, 4, 5], [[1, 0, 2]]),
        (lambda: L.sequence_expand(five(), column([0] * 3, [2, 1, 0])), [1, 2, 1, 2], [[2, 2, 0]]),
        (lambda: L.sequence_expand(column([7, 8]), column([0] * 4, [1, 2], [2, 1, 1]), 0), [7, 8, 8], []),
        (lambda: L.sequence_expand_as(column([7, 8, 9]), five()), [7, 7, 9, 9, 9], [[2, 0, 3]]),
        (lambda: L.sequence_reshape(column(range(6), [2, 4]), 2), [0, 1, 2, 3, 4, 5], [[1, 2]]),
        (lambda: L.sequence_pad(five(), given([0.0]))[0], [1, 2, 0, 0, 0, 0, 3, 4, 5], []),
        (lambda: L.sequence_pad(given([[1, 2]], [1]), given([8, 9]), 2)[0], [1, 2, 8, 9], []),
        (lambda: L.sequence_unpad(given([[1, 2], [3, 4]]), given([1, 2])), [1, 3, 4], [[1, 2]]),
        (lambda: L.sequence_mask(given([2, 0, 1])), [1, 1, 0, 0, 1, 0], []),
        (lambda: L.sequence_mask(given([2, 5]), given([3], dtype="int32")), [1, 1, 0, 1, 1, 1], []),
        (lambda: L.lod_reset(five(), given([0, 4, 5], dtype="int32")), [1, 2, 3, 4, 5], [[4, 1]]),
        (lambda: L.lod_reset(column([1, 2]), column([0, 0], [2], [1, 1])), [1, 2], [[2], [1, 1]]),
        (
            lambda: L.sequence_conv(five(), 1, 2, padding_start=0, param_attr=values(np.array([[10.0], [1]]))),
            [12, 20, 34, 45, 50],
            [[2, 0, 3]],
        ),
        (lambda: L.gather_tree(given([[[2, 3]], [[4, 5]]]), given([[[0, 0]], [[1, 1]]])), [3, 3, 4, 5], []),
    ],
)
def test_rows_and_lod(layer, numbers, lod):
    assert listed(layer()) == (numbers, lod)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda: L.sequence_pool(five(), "mean"), "pool_type='mean', but needs one of average"),
        (lambda: L.sequence_pool(column([1.0]), "sum"), "without a LoD"),
        (lambda: L.sequence_conv(five(), 1, filter_stride=2), "stride of 2"),
        (lambda: L.sequence_concat([five(), column([1.0], [1])]), r"batches of \[3, 1\] sequences"),
        (lambda: L.sequence_slice(five(), given([1, 0, 1]), given([1, 0, 3])), "sequence 2 has 3 steps"),
        (lambda: L.sequence_expand(column([1, 2]), five()), "2 rows to repeat"),
        (lambda: L.sequence_expand(five(), five(), 1), "ref_level=1"),
        (lambda: L.sequence_reshape(five(), 2), "sequence 2 has 3 numbers"),
        (lambda: L.sequence_pad(five(), given([0.0]), 2)[0], "a sequence has 3 steps"),
        (lambda: L.sequence_unpad(given([[1, 2]]), given([3])), "length 3, but needs one from 0 to 2"),
        (lambda: L.lod_reset(five(), target_lod=[2, 3]), "start at 0"),
        (lambda: L.lod_reset(five()), "y or target_lod"),
        (lambda: L.dynamic_lstm(five(), 8), r"project it first, with fc\(input, 8\)"),
        (lambda: L.dynamic_lstm(five(), 6), "4 times the number of units"),
        (lambda: L.dynamic_gru(given(random(2, 3), [2]), 1, gate_activation="elu"), "activation 'elu'"),
        (lambda: L.linear_chain_crf(five(), column([0] * 5, [1, 1, 3])), "labels of the lengths"),
        (lambda: L.crf_decoding(five(), fluid.ParamAttr("missing")), "name of linear_chain_crf's weight"),
        (lambda: L.edit_distance(column([1], [1, 0]), column([1], [1, 0]))[0], "empty label"),
        (lambda: L.edit_distance(column([1]), column([1]), input_length=given([1])), "both input_length"),
        (lambda: L.gather_tree(given([[[2]], [[4]]]), given([[[0]], [[1]]])), "index 1"),
    ],
)
def test_errors_name_the_cause(layer, message):
    with pytest.raises(DemitasseError, match=message):
        fetch(layer())


def test_sequence_conv_says_that_it_always_pads():
    with pytest.warns(DemitasseWarning, match="padding=False"):
        L.sequence_conv(five(), 1, padding=False)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_gradient_reaches_the_input_through_an_lstms_cell():
    rows, weight, bias = random(3, 8), random(2, 8), random(1, 14)

    def cells(rows):
        h, c, found, (peep_i, peep_f, peep_o) = np.zeros(2), np.zeros(2), [], np.split(bias[0, 8:], 3)
        for row in rows:
            g, i, f, o = np.split(row + h @ weight + bias[0, :8], 4)
            c = sigmoid(f + peep_f * c) * c + sigmoid(i + peep_i * c) * np.tanh(g)
            h = sigmoid(o + peep_o * c) * np.tanh(c)
            found.append(c)
        return np.array(found)

    x = given(rows, [3])
    _, cell = L.dynamic_lstm(x, 8, param_attr=values(weight), bias_attr=values(bias), dtype="float64")
    found, gradient = arrays(cell, *fluid.gradients(L.reduce_sum(cell), x))
    slopes = [(cells(rows + step) - cells(rows - step)).sum() / 2e-6 for step in 1e-6 * np.eye(24).reshape(24, 3, 8)]
    np.testing.assert_allclose(found, cells(rows))
    np.testing.assert_allclose(gradient.reshape(-1), slopes, atol=1e-7)


def test_gru_unit_uses_its_activations_and_all_its_outputs_pass_gradients():
    rows, old, weight = random(3, 6), random(3, 2), random(2, 6)
    x = given(rows)
    with pytest.warns(DemitasseWarning, match="always used sigmoid and tanh"):
        outputs = L.gru_unit(x, given(old), 6, values(weight), False, activation="relu")
    hidden, reset, gates, gradient = arrays(*outputs, *fluid.gradients(L.reduce_sum(outputs[1]), x))
    u, r = np.split(sigmoid(rows[:, :4] + old @ weight.reshape(-1)[:8].reshape(2, 4)), 2, 1)
    candidate = np.maximum(rows[:, 4:] + (r * old) @ weight.reshape(-1)[8:].reshape(2, 2), 0)
    np.testing.assert_allclose(hidden, (1 - u) * old + u * candidate)
    np.testing.assert_allclose(np.hstack([reset, gates]), np.hstack([r * old, u, r, candidate]))
    np.testing.assert_allclose(gradient[:, 2:4], old * r * (1 - r))


def test_a_padded_crf_agrees_with_a_list_of_all_paths():
    scores, weight, labels, lengths = random(2, 3, 2), random(4, 2), np.array([[1, 0, 9], [0, 1, 1]]), [2, 3]
    attr, x, y, length = values(weight), given(scores), given(labels), given(lengths)
    attr.name = "crf"
    cost = L.linear_chain_crf(x, y, attr, length)
    costs, paths, hits = arrays(cost, L.crf_decoding(x, attr, None, length), L.crf_decoding(x, attr, y, length))
    for i, n in enumerate(lengths):
        totals = {
            path: weight[0, path[0]] + weight[1, path[-1]] + scores[i, range(n), path].sum()
            + weight[2:][path[:-1], path[1:]].sum()
            for path in itertools.product(range(2), repeat=n)
        }  # fmt: skip
        best, padding = max(totals, key=totals.get), [0] * (3 - n)
        assert costs[i, 0] == pytest.approx(np.logaddexp.reduce([*totals.values()]) - totals[tuple(labels[i, :n])])
        assert paths[i].tolist() == [*best, *padding]
        assert hits[i].tolist() == [*(labels[i, :n] == best), *padding]


def test_chunks_of_a_padded_batch():
    found, wanted = given([[0, 1, 4, 2, 0], [0, 0, 0, 0, 0]]), given([[0, 1, 4, 2, 4], [0, 1, 2, 2, 2]])
    scores = L.chunk_eval(found, wanted, "IOB", 2, excluded_chunk_types=[1], seq_length=given([5, 2]))
    assert np.concatenate(arrays(*scores)).tolist() == pytest.approx([1 / 4, 1 / 2, 1 / 3, 4, 2, 1])


def test_edit_distance_ignores_tokens_in_a_padded_batch():
    found, wanted = given([[1, 0, 2, 3], [4, 4, 4, 4]]), given([[1, 3, 0], [0, 5, 7]])
    distances, count = arrays(*L.edit_distance(found, wanted, True, [0], given([4, 2]), given([3, 2])))
    assert (distances.tolist(), count.tolist()) == ([[0.5], [2]], [2])


def test_a_beam_keeps_ended_paths_and_drops_ended_samples():
    lod = [2, 1], [1, 1, 1]
    probabilities = given([[0.1, 0.2, 0.7], [0.3, 0.3, 0.4], [0.3, 0.3, 0.4]], *lod)
    ids, scores, parents = L.beam_search(
        column([2, 1, 1], *lod), column([-1.0, -2, -3], *lod), None, probabilities, 2, 1, 0, False, None, True
    )
    assert listed(ids) == ([2, 1], [[2, 1], [1, 1, 0]])
    assert listed(scores)[0] == pytest.approx([np.log(0.7) - 1, -2])
    assert listed(parents) == ([0, 1], [])
