"""`recurrent_group` and `beam_search`."""

import itertools

import numpy as np
import pytest
from paddle_v2.nets import Param, act, close, created, dense, draw, integer, layer, one_step, paddle, run, types

from demitasse import DemitasseError
from demitasse.paddle.v2.catalog import steps

SEQUENCES = [draw(3, 2), draw(1, 2), draw(0, 2), draw(4, 2)]


def cell(x, previous, name="state"):
    return layer.fc([x, previous], 3, name=name, param_attr=[Param("x"), Param("h")], bias_attr=False)


def states(parameters, sequence, state):
    found = []
    for x in sequence:
        state = np.tanh(x @ parameters["x"] + state @ parameters["h"])
        found.append(state)
    return np.reshape(found, (-1, 3))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_learnt_start_and_two_results(reverse):
    def step(x):
        previous = layer.memory(None, 3, boot_bias=Param("start"), boot_bias_active_type=act.Sigmoid())
        state = cell(x, previous)
        previous.set_input(state)
        return state, layer.slope_intercept(x, slope=2)

    out, doubled = layer.recurrent_group(step, dense("in", 2, 1), reverse)
    parameters, way = created(out), -1 if reverse else 1
    start = 1 / (1 + np.exp(-parameters["start"][0]))
    want = [states(parameters, x[::way], start)[::way] for x in SEQUENCES]
    close(run(out, SEQUENCES, parameters=parameters), np.concatenate(want))
    close(run(doubled, SEQUENCES), 2 * np.concatenate(SEQUENCES))
    assert run(out, [[], []], parameters=parameters).shape == (0, 3)


def test_nested_groups_equal_a_flat_one():
    def outer_step(part):
        carried = layer.memory("carried", 3)
        inner = layer.recurrent_group(lambda x: cell(x, layer.memory("state", 3, boot_layer=carried)), part)
        layer.last_seq(inner, "carried")
        return inner

    nested = layer.recurrent_group(outer_step, layer.SubsequenceInput(dense("nested", 2, 2)))
    flat = layer.recurrent_group(lambda x: cell(x, layer.memory("state", 3)), dense("flat", 2, 1))
    parts = [[draw(2, 2)], [draw(1, 2), draw(4, 2), draw(3, 2)], [draw(3, 2), draw(2, 2)]]
    parameters, joined = created(flat), [np.concatenate(sample) for sample in parts]
    close(run(nested, parts, parameters=parameters), run(flat, joined, parameters=parameters))
    ours, theirs = one_step(nested, parameters, parts)[1], one_step(flat, parameters, joined)[1]
    for name in parameters:
        close(ours[name], theirs[name])


def test_names_in_nested_groups_end_in_both():
    def outer_step(part):
        inner = layer.recurrent_group(lambda x: layer.fc(x, 2, name="f", bias_attr=False), part, name="in")
        return paddle.networks.simple_gru(inner, 2, "u", gru_bias_attr=False)

    out = layer.recurrent_group(outer_step, dense("x", 2, 2), name="out")
    assert created(out).names() == ["_f@in@out.w0", "_u_transform@out.w0", "_u@u_recurrent_group@out.w0"]


def test_what_is_no_layer_reaches_the_step_as_it_is():
    out = layer.recurrent_group(lambda slope, x: layer.slope_intercept(x, slope=slope), [3, dense("in", 2, 1)])
    close(run(out, SEQUENCES), 3 * np.concatenate(SEQUENCES))


def test_a_groups_name_is_used_once():
    source = dense("in", 2, 1)
    layer.recurrent_group(lambda x: layer.fc(x, 2, name="f"), source, name="g")
    with pytest.raises(DemitasseError, match="a recurrent_group named 'g' already"):
        layer.recurrent_group(lambda x: layer.fc(x, 2, name="f"), source, name="g")


def test_mixed_blocks_before_in_and_after_the_loop():
    def block(*projections, **options):
        with layer.mixed(**options) as total:
            for projection in projections:
                total += projection
        return total

    def step(x):
        given = block(layer.full_matrix_projection(x, 3, Param("x")))
        carried = layer.full_matrix_projection(layer.memory("state", 3), 3, Param("h"))
        state = block(layer.identity_projection(given), carried, name="state", act=act.Tanh())
        return block(layer.identity_projection(state, 1))

    out = layer.recurrent_group(step, dense("in", 2, 1))
    parameters = created(out)
    want = np.concatenate([states(parameters, x, np.zeros(3)) for x in SEQUENCES])
    close(run(out, SEQUENCES, parameters=parameters), want[:, 1:])


def test_a_memory_of_ids():
    def step(x):
        previous = layer.embedding(layer.memory("best", 2, boot_with_const_id=1), 2, param_attr=Param("table"))
        return layer.max_id(layer.addto([x, previous]), "best")

    out = layer.recurrent_group(step, dense("in", 2, 1))
    parameters, want = created(out), []
    for sequence in SEQUENCES:
        choices = itertools.accumulate(sequence, lambda best, x: (x + parameters["table"][best]).argmax(), initial=1)
        want += list(choices)[1:]
    assert run(out, SEQUENCES, parameters=parameters, field="id").tolist() == want


def decoder():
    outer = dense("context", 3)

    def step(word, label, context):
        state = cell(layer.embedding(word, 2), layer.memory("state", 3, boot_layer=context))
        out = layer.fc([state, layer.fc(context, 2), outer], 4, act.Softmax())
        return layer.classification_cost(out, label)

    inputs = [integer("word", 5, 1), integer("label", 4, 1), layer.StaticInput(outer)]
    return layer.recurrent_group(step, inputs, name="g")


def test_moving_layers_out_of_the_loop_changes_nothing(monkeypatch):
    def trained():
        paddle.reset_graph()
        cost = decoder()
        (loop,) = (node for node in paddle.topology.Topology(cost)._nodes if node.kind == "recurrent_group")
        kinds = {node.kind for node in paddle.graph.in_order(loop.results)}
        return kinds, *one_step(cost, created(cost), draw(3, 3), [[1, 2], [0], [4, 3, 1]], [[0, 3], [1], [2, 2, 0]])

    kinds, event, gradients = trained()
    monkeypatch.setattr(steps, "ROW_WISE", set())
    all_kinds, plain_event, plain_gradients = trained()
    assert all_kinds - kinds == {"table", "mixed", "cross_entropy"}
    assert list(gradients) == list(plain_gradients)
    assert "___fc_layer_0__@g.w0" in gradients
    assert event.metrics == plain_event.metrics != {}
    close(event.cost, plain_event.cost)
    for name, gradient in gradients.items():
        close(gradient, plain_gradients[name])


def test_a_sparse_sequence_in_a_group():
    source = layer.data("in", types.sparse_binary_vector_sequence(2))
    out = layer.recurrent_group(lambda x: cell(x, layer.memory("state", 3)), source)
    parameters = created(out)
    close(run(out, [[[0], [0, 1]]], parameters=parameters), states(parameters, [[1, 0], [1, 1]], np.zeros(3)))


def test_a_sparse_sequence_cannot_enter_the_loop():
    inputs = [dense("in", 2, 1), layer.StaticInput(layer.data("bag", types.sparse_binary_vector_sequence(2)))]
    with pytest.raises(DemitasseError, match="uses the sparse bag at each step"):
        layer.recurrent_group(lambda x, bag: layer.pooling(layer.expand(x, bag)), inputs)


def test_simple_gru_is_the_same_a_step_at_a_time():
    def made(**options):
        paddle.reset_graph()
        out = paddle.networks.simple_gru(dense("in", 2, 1), 3, reverse=True, **options)
        return created(out).names(), run(out, SEQUENCES)

    (names, whole), (step_names, stepped) = made(), made(gru_layer_attr=paddle.attr.Extra())
    assert names == step_names
    close(whole, stepped)


def search(**options):
    def step(size, word, context):
        return layer.fc([word, context], size, act.Softmax(), param_attr=[Param("word"), Param("c")], bias_attr=False)

    inputs = [3, layer.GeneratedInput(3, "table", 2), layer.StaticInput(dense("context", 2))]
    return layer.beam_search(step, inputs, bos_id=0, eos_id=1, max_length=3, **options)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda word, context: layer.slope_intercept(context, slope=-1), "got -1 from a step, but needs probabilities"),
        (lambda word, context: [context, word], "more than the next word's probabilities is not supported"),
    ],
)
def test_a_search_needs_probabilities_alone(step, message):
    inputs = [layer.GeneratedInput(3, "table", 2), layer.StaticInput(dense("context", 3))]
    with pytest.raises(DemitasseError, match=message):
        run(layer.beam_search(step, inputs, 0, 1, 2), [[1, 0, 0]], field="id")


def sentences(parameters, context):
    """Every sentence with its score, best first."""
    logits = parameters["table"] @ parameters["word"] + context @ parameters["c"]
    logs = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    every = {words[: (*words, 1).index(1) + 1] for words in itertools.product(range(3), repeat=3)}
    return sorted(((sum(logs[pair] for pair in itertools.pairwise((0, *w))), w) for w in every), reverse=True)


@pytest.mark.parametrize("results", [1, 2])
def test_a_wide_beam_finds_the_best_sentences(results):
    out = search(beam_size=30, num_results_per_sample=results)
    parameters, contexts = created(out), 3 * draw(4, 2)
    best = [sentences(parameters, context)[:results] for context in contexts]
    ids = run(out, contexts, parameters=parameters, field="id").tolist()
    if results == 1:
        assert ids == [word for ((_, words),) in best for word in words]
    else:
        assert ids == [n for found in best for _, words in found for n in (len(words), *words, -1)]
        close(run(out, contexts, parameters=parameters, field="prob"), [[s for s, _ in found] for found in best])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda x: cell(x, layer.memory("stat", 3)), r"layer g: has a memory of 'stat'.*\['state'\]"),
        (lambda x: cell(x, layer.memory("state", 4)), "state is dense of size 3, but the memory is dense of size 4"),
        (lambda x: cell(x, layer.memory("state", 3, boot_layer=layer.fc(x, 3))), "needs one from outside its step"),
        (lambda x: None, "its step returned None"),
        (lambda x: dense("inner", 2), "a data layer belongs outside the step function"),
    ],
)
def test_a_mistake_in_a_step_is_named(step, message):
    with pytest.raises(DemitasseError, match=message):
        layer.recurrent_group(step, dense("in", 2, 1), name="g")
    assert paddle.parameters.create(layer.fc(dense("later", 2), 2, name="f")).names()[0] == "_f.w0"


def test_sequences_of_unequal_lengths_are_refused():
    out = layer.recurrent_group(lambda a, b: cell(a, layer.memory("state", 3)), [dense("a", 2, 1), dense("b", 2, 1)])
    with pytest.raises(DemitasseError, match=r"lengths \[3\] and \[1\]"):
        run(out, SEQUENCES[:1], SEQUENCES[1:2])
