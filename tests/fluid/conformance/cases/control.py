"""Loops, branches, tensor arrays, recurrent networks and beam search in static graphs."""

import numpy as np
import paddle.fluid as fluid
import paddle.fluid.layers as L
from kit import X, batch, case, check, const, executor, forward, get, randn, seq, start, steps, train


def integer(value):
    return L.fill_constant([1], "int64", value)


def sweep(name, values, dtype, **targets):
    """Run once for each value of a one-element input."""
    runs = [executor().run(feed={name: np.array([v], dtype)}, fetch_list=list(targets.values())) for v in values]
    return {key: np.stack([run[i] for run in runs]) for i, key in enumerate(targets)}


@case
def while_with_fed_trip_count():
    limit, i, total = fluid.data("limit", [1], "int64"), integer(0), L.fill_constant([2], "float32", 1.0)
    going = L.less_than(i, limit)
    with L.While(going).block():
        L.assign(total * 1.5 + L.cast(i, "float32"), total)
        L.increment(i)
        L.less_than(i, limit, cond=going)
    return sweep("limit", [3, 0, 5], "int64", total=total, i=i)


@case
def while_with_arrays_backward():
    i, limit = integer(0), integer(3)
    i.stop_gradient = limit.stop_gradient = True
    states = L.array_write(X(2, 3), i)
    going = L.less_than(i, limit)
    with L.While(going).block():
        new = L.fc(L.array_read(states, i), 3, act="tanh")
        L.increment(i)
        L.array_write(new, i, states)
        L.less_than(i, limit, cond=going)
    return check(last=L.array_read(states, limit), length=L.array_length(states))


@case
def while_loop_until_converged():
    count, x = L.while_loop(
        lambda n, x: L.reduce_sum(L.abs(x)) > 0.5, lambda n, x: [n + 1, x * 0.6], [integer(0), X(2, 3) * 1.0]
    )
    return forward(count=count, x=x)


@case
def tensor_array():
    array = L.create_array("float32")
    for i in range(3):
        L.array_write(X(2, 2), integer(i), array)
    joined, sizes = L.tensor_array_to_tensor(array, axis=1)
    return forward(
        second=L.array_read(array, integer(1)),
        length=L.array_length(array),
        joined=joined,
        sizes=sizes,
        stacked=L.tensor_array_to_tensor(array, axis=0, use_stack=True)[0],
    )


@case
def increment_persists_between_runs():
    counter = L.create_global_var([1], 1.0, "float32", persistable=True, name="counter")
    copy = L.increment(counter, 10.0, in_place=False)
    L.increment(counter, 2.0)
    start()
    return dict(steps(3, copy=copy), counter=get("counter"))


@case
def cond_picks_a_branch():
    x = fluid.data("x", [1], "float32")
    a, b = L.cond(x > 0, lambda: (x * 2, x + 1), lambda: (x * x, x - 1))
    return sweep("x", [1.5, -3], "float32", a=a, b=b)


@case
def cond_backward():
    x, y = X(2, 3), X(2, 3)
    return check(
        taken=L.cond(const([1]) > 0, lambda: L.tanh(x) * y, lambda: x + y),
        not_taken=L.cond(const([-1]) > 0, lambda: L.tanh(x) * y, lambda: x * 3 - y),
    )


@case
def cond_runs_only_one_branch():
    x = fluid.data("x", [1], "float32")
    up, down = (L.create_global_var([1], 0.0, "float32", persistable=True) for _ in range(2))

    def bump(counter):
        L.assign(counter + x, counter)

    L.cond(x > 0, lambda: bump(up), lambda: bump(down))
    start()
    return sweep("x", [1, 2, -4, 8], "float32", up=up, down=down)


@case
def case_and_switch_case():
    i = fluid.data("i", [1], "int32")

    def value(v):
        return lambda: L.fill_constant([1], "float32", v)

    return sweep(
        "i",
        [0, 1, 2, 7],
        "int32",
        first_true=L.case([(i < 1, value(1)), (i < 3, value(2))], default=value(3)),
        indexed=L.switch_case(i, {0: value(4), 2: value(5)}, default=value(6)),
    )


@case
def switch_block():
    x = fluid.data("x", [1], "float32")
    out = L.create_global_var([1], 0.0, "float32", persistable=True)
    small, medium = x < 1, x < 5
    with L.Switch() as switch:
        with switch.case(small):
            L.assign(x * 2, out)
        with switch.case(medium):
            L.assign(x + 10, out)
        with switch.default():
            L.assign(-x, out)
    start()
    return sweep("x", [0.5, 3, 9], "float32", out=out)


@case
def if_else_splits_rows():
    x = X(5, 1)
    branch = L.IfElse(const([[1], [0], [0], [1], [0]], "bool"))
    with branch.true_block():
        branch.output(branch.input(x) * 10)
    with branch.false_block():
        branch.output(branch.input(x) - 1)
    return forward(out=branch()[0])


@case
def static_rnn():
    inputs, initial, rnn = X(4, 2, 3), X(2, 4), L.StaticRNN()
    with rnn.step():
        step, previous = rnn.step_input(inputs), rnn.memory(init=initial)
        hidden = L.fc([step, previous], 4, act="tanh")
        rnn.update_memory(previous, hidden)
        rnn.step_output(hidden)
    return check(out=rnn())


@case
def static_rnn_two_memories():
    inputs, rnn = X(3, 2, 2), L.StaticRNN()
    with rnn.step():
        step = rnn.step_input(inputs)
        h = rnn.memory(shape=[-1, 3], batch_ref=step)
        c = rnn.memory(shape=[-1, 3], batch_ref=step, init_value=0.5)
        new_h, new_c = L.lstm_unit(step, h, c)
        rnn.update_memory(h, new_h)
        rnn.update_memory(c, new_c)
        rnn.output(new_h, new_c)
    hidden, cell = rnn()
    return check(hidden=hidden, cell=cell)


@case
def dynamic_rnn():
    inputs, rnn = seq([2, 4, 1], 3), L.DynamicRNN()
    with rnn.block():
        step, previous = rnn.step_input(inputs), rnn.memory(shape=[4], value=0.1)
        hidden = L.fc([step, previous], 4, act="tanh")
        rnn.update_memory(previous, hidden)
        rnn.output(hidden)
    out = rnn()
    return check(out=out, last=L.sequence_last_step(out))


@case
def dynamic_rnn_attends_to_static_input():
    target, source, initial, rnn = seq([1, 3, 2], 2), seq([3, 2, 4], 3), X(3, 3), L.DynamicRNN()
    with rnn.block():
        step, memory = rnn.step_input(target), rnn.static_input(source)
        previous = rnn.memory(init=initial, need_reorder=True)
        scores = L.fc(L.tanh(memory + L.sequence_expand(previous, memory)), 1, bias_attr=False)
        weighted = L.elementwise_mul(memory, L.reshape(L.sequence_softmax(scores), [-1]), axis=0)
        hidden = L.fc([step, L.sequence_pool(weighted, "sum")], 3, act="tanh")
        rnn.update_memory(previous, hidden)
        rnn.output(hidden)
    return check(out=rnn())


@case
def cells_called_directly():
    gru, _ = L.GRUCell(3)(X(2, 2), X(2, 3))
    lstm, (_, cell) = L.LSTMCell(3)(X(2, 2), [X(2, 3), X(2, 3)])
    return check(gru=gru, lstm=lstm, cell=cell)


@case
def rnn_gru_cell():
    out, final = L.rnn(L.GRUCell(3), X(2, 4, 2))
    return check(out=out, final=final)


@case
def rnn_lstm_cell_time_major():
    out, (hidden, cell) = L.rnn(L.LSTMCell(3), X(4, 2, 2), time_major=True)
    return check(out=out, hidden=hidden, cell=cell)


@case
def rnn_sequence_length():
    out, final = L.rnn(L.GRUCell(3), X(3, 4, 2), sequence_length=const([2, 4, 1], "int64"))
    return check(out=out, final=final)


@case
def rnn_reversed_with_sequence_length():
    out, final = L.rnn(L.GRUCell(3), X(3, 4, 2), sequence_length=const([2, 4, 1], "int64"), is_reverse=True)
    return check(out=out, final=final)


@case
def rnn_custom_cell_with_keyword_arguments():
    class Gated(L.RNNCell):
        def call(self, inputs, state, gate):
            new = L.fc(L.concat([inputs, state], 1), 3, act="tanh") * gate
            return new * 2, new

    out, final = L.rnn(Gated(), X(2, 3, 2), X(2, 3), gate=X(2, 3))
    return check(out=out, final=final)


@case
def python_loop_trains_shared_weights():
    inputs, hidden = X(2, 3, 2), const(randn(2, 3))
    for t in range(3):
        hidden = L.fc(L.concat([inputs[:, t], hidden], 1), 3, act="tanh", param_attr="w", bias_attr="b")
    return train(L.mean(L.square(hidden)), fluid.optimizer.SGD(0.5))


def beam_decoder(beam_size, end_token=1, end_bonus=0):
    bonus = const(end_bonus * np.eye(6)[end_token])
    return L.BeamSearchDecoder(
        L.GRUCell(4),
        start_token=0,
        end_token=end_token,
        beam_size=beam_size,
        embedding_fn=lambda ids: fluid.embedding(ids, [6, 3], param_attr="table") * 3,
        output_fn=lambda hidden: L.fc(hidden, 6, num_flatten_dims=2, param_attr="w", bias_attr="b") * 3 + bonus,
    )


@case
def beam_search_decoder_stops_when_all_beams_end():
    return forward(ids=L.dynamic_decode(beam_decoder(3, end_bonus=3), inits=batch(randn(2, 4)), max_step_num=12)[0])


@case
def beam_search_decoder():
    ids, final = L.dynamic_decode(beam_decoder(3, end_token=2), inits=batch(randn(3, 4)), max_step_num=4)
    return forward(ids=ids, log_probs=final.log_probs, finished=final.finished, lengths=final.lengths)


@case
def beam_search_decoder_time_major_width_one():
    ids, final = L.dynamic_decode(beam_decoder(1), inits=batch(randn(4, 4)), max_step_num=5, output_time_major=True)
    return forward(ids=ids, log_probs=final.log_probs)


@case
def tile_beam_and_gather_tree():
    ids = const([[[2, 3]], [[4, 5]], [[6, 7]]], "int64")
    parents = const([[[0, 0]], [[1, 0]], [[1, 1]]], "int64")
    return forward(tiled=L.BeamSearchDecoder.tile_beam_merge_with_batch(X(2, 3), 2), traced=L.gather_tree(ids, parents))


@case
def beam_search_step_on_lod_tensors():
    lod = [[2, 2], [1, 1, 1, 1]]
    ids, scores, parents = L.beam_search(
        const([[2], [3], [4], [5]], "int64", lod),
        const([[-0.1], [-0.2], [-0.3], [-0.4]], lod=lod),
        const([[4, 2], [3, 5], [2, 3], [5, 4]], "int64", lod),
        const([[-0.5, -0.9], [-0.6, -1.2], [-1.5, -1.7], [-0.7, -0.8]], lod=lod),
        beam_size=2,
        end_id=1,
        return_parent_idx=True,
    )
    return forward(ids=ids, scores=scores, parents=parents)
