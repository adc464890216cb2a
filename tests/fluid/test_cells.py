"""Cells, `rnn` and `dynamic_decode`, in a program and in dygraph mode."""

import contextlib
import itertools

import numpy as np
import pytest

from demitasse import DemitasseWarning
from demitasse.core.errors import DemitasseError
from demitasse.paddle import fluid

L = fluid.layers


@pytest.fixture(params=["program", "dygraph"])
def both_modes(request):
    with fluid.dygraph.guard() if request.param == "dygraph" else contextlib.nullcontext():
        yield


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def given(array):
    x = L.assign(np.array(array))
    x.stop_gradient = False
    return x


def values(array):
    return fluid.initializer.NumpyArrayInitializer(array)


def arrays(*targets):
    if fluid.in_dygraph_mode():
        return [y.numpy() for y in targets]
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    return executor.run(fetch_list=list(targets))


def gradient(y, x):
    return (fluid.dygraph.grad if fluid.in_dygraph_mode() else fluid.gradients)([L.reduce_sum(y)], [x])[0]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.usefixtures("both_modes")
@pytest.mark.parametrize("reverse", [False, True])
def test_an_lstm_starts_from_a_list_of_states_and_stops_at_each_length(reverse):
    inputs, first, weight, lengths = random(3, 4, 2), random(2, 3, 3), random(5, 12), [2, 4, 0]
    cell = L.LSTMCell(3, values(weight), False, forget_bias=0.5, dtype="float64")
    outputs, states = L.rnn(cell, given(inputs), list(map(given, first)), given(lengths), is_reverse=reverse)
    outputs, hidden, cells = arrays(outputs, *states)
    for sample, length in enumerate(lengths):
        h, c = first[:, sample]
        for time in range(length)[:: -1 if reverse else 1]:
            i, g, f, o = np.split(np.concatenate([inputs[sample, time], h]) @ weight, 4)
            c = c * sigmoid(f + 0.5) + sigmoid(i) * np.tanh(g)
            h = np.tanh(c) * sigmoid(o)
            np.testing.assert_allclose(outputs[sample, time], h)
        np.testing.assert_allclose([hidden[sample], cells[sample]], [h, c])


class Totals(L.RNNCell):
    @property
    def state_shape(self):
        return {"sum": [1], "others": ([2, 2],)}

    def call(self, inputs, states, factor):
        total = states["sum"] + inputs[0] * inputs[1] * factor
        return {"totals": total}, {"sum": total, "others": (states["others"][0] + 1,)}


@pytest.mark.usefixtures("both_modes")
def test_rnn_takes_nests_and_passes_gradients():
    a, b = random(3, 2, 1), random(3, 2) + 1
    x = given(a)
    outputs, states = L.rnn(Totals(), [x, given(b[..., None])], time_major=True, factor=2.0)
    totals, others, slopes = arrays(outputs["totals"], states["others"][0], gradient(states["sum"], x))
    np.testing.assert_allclose(totals[..., 0], np.cumsum(2 * a[..., 0] * b, 0))
    np.testing.assert_allclose(slopes[..., 0], 2 * b)
    assert others.tolist() == np.full((2, 2, 2), 3).tolist()


def test_a_layer_owns_the_parameters_of_its_cell():
    with fluid.dygraph.guard():
        model = fluid.Layer()
        model.cell = L.GRUCell(2, param_attr="w")
        L.rnn(model.cell, given(random(1, 2, 3).astype("float32")))[1].backward()
        names = ["w_gate", "GRUCell/BasicGRUUnit_0.b_0", "w_candidate", "GRUCell/BasicGRUUnit_0.b_1"]
        assert [p.name for p in model.parameters()] == names
        assert all(p.gradient().any() for p in model.parameters())


def test_an_lstm_cell_uses_its_activations():
    with pytest.warns(DemitasseWarning, match="always used sigmoid and tanh"):
        cell = L.LSTMCell(1, values(np.ones((2, 4))), False, L.relu, L.square, 1.0, "float64")
    _, states = cell(given([[1.0]]), [given([[1.0]]), given([[1.0]])])
    assert [state.item() for state in arrays(*states)] == [2 * 11**2, 3 + 2 * 2**2]


class Bigrams(L.RNNCell):
    """Its input is the logits, which the last token has picked from a table."""

    def call(self, inputs, states):
        return inputs + states, states


def bigram_decoder(table, beam_size):
    rows = given(table)
    return L.BeamSearchDecoder(Bigrams(), 0, 2, beam_size, lambda ids: L.gather_nd(rows, L.unsqueeze(ids, [2])))


@pytest.mark.usefixtures("both_modes")
def test_a_wide_beam_finds_the_likeliest_sequences():
    table, biases = random(3, 3), random(2, 3)
    ids, states = L.dynamic_decode(bigram_decoder(table, 7), given(biases), max_step_num=1)
    ids, scores, lengths = arrays(ids, states.log_probs, states.lengths)
    for sample, bias in enumerate(biases):
        logs = table + bias - np.logaddexp.reduce(table + bias, 1, keepdims=True)
        paths = {(a, b): logs[0, a] + logs[a, b] for a, b in itertools.product(range(2), range(3))}
        paths[2, 2] = logs[0, 2]
        ranked = sorted(paths, key=paths.get, reverse=True)
        assert list(map(tuple, ids[sample].T)) == ranked
        assert lengths[sample].tolist() == [1 if path[0] == 2 else 2 for path in ranked]
        np.testing.assert_allclose(scores[sample], [paths[path] for path in ranked])


@pytest.mark.usefixtures("both_modes")
def test_a_beam_survives_probabilities_of_zero():
    table = np.array([[-900, 0, 1], [-900, -900, 0], [0, -900, -900]], "float32")
    ids, states = L.dynamic_decode(bigram_decoder(table, 2), given(np.zeros((1, 3), "float32")))
    ids, scores = arrays(ids, states.log_probs)
    assert ids[0].T.tolist() == [[2, 2], [1, 2]]
    np.testing.assert_allclose(np.exp(scores), [sigmoid(np.array([1, -1]))], rtol=1e-5)


class Doubling(L.Decoder):
    def initialize(self, inits):
        return inits, inits, L.zeros([2], "bool")

    def step(self, time, inputs, states, stops):
        return states, states * 2, inputs, L.greater_equal(L.expand(time, [2]), stops)


@pytest.mark.usefixtures("both_modes")
@pytest.mark.parametrize(("impute", "last"), [(False, [8, 24]), (True, [2, 24])])
def test_a_decoder_of_ones_own(impute, last):
    first = given([[1.0], [3.0]])
    outputs, states, lengths = L.dynamic_decode(
        Doubling(), first, impute_finished=impute, is_test=impute, return_length=True, stops=given([0, 2])
    )
    outputs, states, lengths, slopes, first = arrays(outputs, states, lengths, gradient(states, first), first)
    assert outputs[1, :, 0].tolist() == [3, 6, 12]
    assert (states[:, 0].tolist(), lengths.tolist(), first[:, 0].tolist()) == (last, [1, 3], [1, 3])
    assert (slopes * first).tolist() == states.tolist()


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda: L.GRUCell(2)(given(random(1, 2)), given(random(1, 3))), r"needs \(batch, 2\)"),
        (lambda: L.GRUCell(2, activation="relu"), "needs a function"),
        (lambda: L.rnn(L.LSTMCell(2), given(random(1, 2, 3)), given(random(1, 2))), "list of two"),
        (lambda: L.dynamic_decode(bigram_decoder(random(3, 3), 2)), "initial state, `inits`"),
        (lambda: L.dynamic_decode(bigram_decoder(random(2, 2), 2), given(random(1, 2))), "end_token=2"),
    ],
)
def test_errors_name_the_cause(layer, message):
    with pytest.raises(DemitasseError, match=message):
        layer()


@pytest.mark.usefixtures("both_modes")
def test_stacked_lstms_in_both_directions():
    inputs, first, weight, lengths = random(3, 4, 2), random(2, 4, 3, 2), random(4, 8), [2, 4, 1]
    options = {"param_attr": values(weight), "bidirectional": True, "forget_bias": 0.5, "dtype": "float64"}
    made = fluid.contrib.layers.basic_lstm(given(inputs), *map(given, first), 2, 2, given(lengths), **options)
    outputs, hidden, cells = arrays(*made)
    for (sample, length), way in itertools.product(enumerate(lengths), range(2)):
        steps = inputs[sample].copy()
        for place in way, 2 + way:
            h, c = first[:, place, sample]
            for time in range(4)[:: -1 if way else 1]:
                if time < length:
                    i, g, f, o = np.split(np.concatenate([steps[time], h]) @ weight, 4)
                    c = c * sigmoid(f + 0.5) + sigmoid(i) * np.tanh(g)
                    h = np.tanh(c) * sigmoid(o)
                steps[time] = h
            np.testing.assert_allclose([hidden[place, sample], cells[place, sample]], [h, c])
        np.testing.assert_allclose(outputs[sample, :, 2 * way : 2 * way + 2], steps)


def test_stacked_grus_name_their_parameters_as_model_files_do():
    x = fluid.data("x", [5, None, 4])
    options = {"bidirectional": True, "batch_first": False, "param_attr": fluid.ParamAttr("w")}
    outputs, last = fluid.contrib.layers.basic_gru(x, None, 3, **options)
    assert (outputs.shape, last.shape) == ((5, -1, 6), (2, -1, 3))
    names = {parameter.name for parameter in fluid.default_main_program().all_parameters()}
    assert {"w_fw_w_0_gate", "w_bw_w_0_candidate", "basic_gru_reverse_layers_0/BasicGRUUnit_0.b_1"} < names
    with pytest.raises(DemitasseError, match=r"basic_lstm.*both or neither"):
        fluid.contrib.layers.basic_lstm(x, last, None, 3)
