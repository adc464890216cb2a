"""Loops, branches and tensor arrays."""

import numpy as np
import pytest

from demitasse.core.errors import ArgumentError, DemitasseWarning, DTypeError, RangeError, ShapeError
from demitasse.paddle import fluid
from demitasse.paddle.fluid import layers as L

ROWS = np.arange(1, 13, dtype="float32").reshape(6, 2) / 10


def integer(value):
    return L.fill_constant([1], "int64", value)


def data(name, shape, **options):
    x = fluid.data(name, shape, **options)
    x.stop_gradient = False
    return x


def run(fetches, return_numpy=True, **feed):
    return fluid.Executor().run(feed=feed, fetch_list=fetches, return_numpy=return_numpy)


def sequences(rows, *lengths):
    return fluid.create_lod_tensor(rows, lengths, fluid.CPUPlace())


@pytest.mark.parametrize("fed", [False, True])
def test_a_loop_variable_has_the_gradient_of_its_first_value(fed):
    x, w = data("x", [6, 2]), data("w", [6, 2])
    count = fluid.data("n", [1], "int64") if fed else integer(3)
    _, y = L.while_loop(lambda i, h: i < count, lambda i, h: [i + 1, h * w], [integer(0), x])
    fetches, feed = [y, *fluid.gradients(y, [x, w])], {"n": np.array([3])} if fed else {}
    for _ in range(3):
        found = run(fetches, x=ROWS + 1, w=ROWS, **feed)
        np.testing.assert_allclose(found, [(ROWS + 1) * ROWS**3, ROWS**3, 3 * (ROWS + 1) * ROWS**2], rtol=1e-5)


def test_loop_variables_change_at_once():
    start = [integer(0), {"a": integer(0), "b": integer(1)}]
    _, last = L.while_loop(lambda i, f: i < 10, lambda i, f: [i + 1, {"b": f["a"] + f["b"], "a": f["b"]}], start)
    _, a, b = L.while_loop(lambda i, a, b: i < 3, lambda i, a, b: [i + 1, b, a], [integer(k) for k in range(3)])
    assert np.concatenate(run([last["a"], last["b"], a, b])).tolist() == [55, 89, 2, 1]


def test_an_array_made_in_a_loop_is_new_at_each_step():
    def body(i, total):
        return i - 1, total + L.array_length(L.array_write(i, i))

    assert run(L.while_loop(lambda i, total: i > 0, body, [integer(3), integer(0)]))[1] == 4 + 3 + 2


def test_a_loop_that_cannot_end_raises():
    with L.While(integer(0) < 1).block():
        integer(1)
    with pytest.raises(ArgumentError, match=r"test_control\.py.*never end"):
        run([])


def test_an_accumulator_that_stops_the_gradient_is_reported():
    x, total = fluid.data("x", [6, 2]), L.fill_constant([6, 1], "float32", 0)
    L.while_loop(lambda i, t: i < 2, lambda i, t: [i + 1, t + L.fc(x, 1)], [integer(0), total])
    loss = L.mean(total)
    with pytest.warns(DemitasseWarning, match=f"fc_0.b_0, fc_0.w_0 will not be trained.*{total.name}"):
        fluid.backward.append_backward(loss)
    total.stop_gradient = False
    assert len(fluid.backward.append_backward(loss)) == 2


def test_arrays_join_and_are_fetched():
    x, array = data("x", [6, 2]), L.create_array("float32")
    for place in (1, 0):
        L.array_write(x * (place + 1.0), integer(place), array)
    joined, sizes = L.tensor_array_to_tensor(array)
    stacked, _ = L.tensor_array_to_tensor(array, 0, use_stack=True)
    assert (joined.shape, stacked.shape) == ((6, -1), (-1, 6, 2))
    fetches = [joined, sizes, stacked, array, *fluid.gradients(joined, x)]
    expected = [np.hstack([ROWS, 2 * ROWS]), [2, 2], [ROWS, 2 * ROWS], [ROWS, 2 * ROWS], np.full((6, 2), 3)]
    for _ in range(3):
        for found, right in zip(run(fetches, x=ROWS), expected, strict=True):
            np.testing.assert_allclose(found, right)


@pytest.mark.parametrize(("place", "error", "message"), [(0, ArgumentError, "nothing has"), (2, RangeError, "2 items")])
def test_reading_what_was_not_written_raises(place, error, message):
    item = L.array_read(L.array_write(integer(7), integer(1)), integer(place))
    with pytest.raises(error, match=message):
        run([item])


def test_an_idle_branch_does_not_spoil_the_gradient():
    x = data("x", [1])
    y = L.cond(x > 0, lambda: L.sqrt(x), lambda: x * x)
    fetches = [y, *fluid.gradients(y, x)]
    found = [np.concatenate(run(fetches, x=np.float32([value]))).tolist() for value in (4, -3, 0, 4)]
    assert found == [[2, 0.25], [9, -6], [0, 0], [2, 0.25]]


def test_branches_may_differ_in_shape_and_fail_when_idle():
    x, n = fluid.data("x", [None]), fluid.data("n", [1], "int64")
    y = L.cond(n > 0, lambda: x + L.fill_constant([3], "float32", 1), lambda: L.fill_constant([1], "float32", 7))
    assert y.shape == (-1,)
    for _ in range(3):
        assert run([y], x=np.zeros(2, "f"), n=np.array([0]))[0].tolist() == [7]
        assert run([y], x=np.zeros(3, "f"), n=np.array([1]))[0].tolist() == [1, 1, 1]


def test_the_last_branch_is_the_default():
    i = fluid.data("i", [1], "int32")
    by_index = L.switch_case(i, {5: lambda: integer(50), 1: lambda: integer(10)})
    by_order = L.case([(i < 2, lambda: integer(1)), (i < 4, lambda: integer(2)), (i < 0, lambda: integer(3))])
    found = [np.concatenate(run([by_index, by_order], i=np.int32([k]))).tolist() for k in (1, 3, 5)]
    assert found == [[10, 1], [50, 2], [50, 3]]


def test_a_variable_that_no_case_wrote_has_no_value():
    x, out = fluid.data("x", [1]), L.create_tensor("float32")
    with L.Switch() as switch, switch.case(x > 0):
        L.assign(x, out)
    for _ in range(3):
        assert run([out], x=np.float32([2]))[0] == 2
    with pytest.raises(ArgumentError, match="has no value"):
        run([out], x=np.float32([-2]))


@pytest.mark.parametrize("mask", [[1, 0, 1], [0, 0, 0], [1, 1, 1]])
def test_if_else_sends_whole_sequences(mask):
    x, branch = data("x", [None, 2], lod_level=1), L.IfElse(fluid.data("c", [None, 1], "bool"))
    with branch.true_block():
        branch.output(branch.input(x) * 10)
    with branch.false_block():
        branch.output(-branch.input(x))
    feed = {"x": sequences(ROWS, [2, 1, 3]), "c": np.array(mask, bool)[:, None]}
    y, gradient = run([*(out := branch()), *fluid.gradients(out, x)], False, **feed)
    factors = np.repeat(np.where(mask, 10, -1), [2, 1, 3])[:, None] * np.ones(2)
    np.testing.assert_allclose([y, gradient], [ROWS * factors, factors], rtol=1e-6)
    assert y.lod() == [[0, 2, 3, 6]]


def test_static_rnn_leaves_its_input_whole_outside():
    x, rnn = data("x", [3, None, 2]), L.StaticRNN()
    with rnn.step():
        step = rnn.step_input(x)
        total = rnn.memory(shape=[-1, 2], batch_ref=step, init_value=1)
        rnn.update_memory(total, new := total + step)
        rnn.output(new)
    y, steps = rnn() + x, ROWS.reshape(3, 2, 2)
    assert y.shape == (3, -1, 2)
    found, for_x, for_steps = run([y, *fluid.gradients(y, [x, rnn()])], x=steps)
    np.testing.assert_allclose(found, 1 + steps.cumsum(0) + steps, rtol=1e-6)
    assert for_x[:, 0, 0].tolist() == [4, 3, 2]
    assert np.array_equal(for_steps, np.ones((3, 2, 2)))


@pytest.mark.parametrize(("lengths", "level"), [([[1, 0, 3, 2]], 0), ([[1, 3], [1, 0, 3, 2]], 1)])
def test_dynamic_rnn_keeps_the_order_of_the_batch(lengths, level):
    x, first, rnn = data("x", [None, 2], lod_level=len(lengths)), data("first", [None, 2]), L.DynamicRNN()
    with rnn.block():
        step, total = rnn.step_input(x, level), rnn.memory(first, need_reorder=True)
        rnn.update_memory(total, new := total + step)
        rnn.output(new + rnn.static_input(first))
    feed = {"x": sequences(ROWS, *lengths), "first": ROWS[:4]}
    y, for_x, for_first = run([rnn(), *fluid.gradients(rnn(), [x, first])], False, **feed)
    parts = zip(np.split(ROWS, [1, 1, 4]), ROWS[:4], strict=True)
    np.testing.assert_allclose(y, np.concatenate([part.cumsum(0) + 2 * row for part, row in parts]), rtol=1e-6)
    assert y.recursive_sequence_lengths() == lengths
    assert np.array(for_x)[:, 0].tolist() == [1, 3, 2, 1, 2, 1]
    assert np.array(for_first)[:, 0].tolist() == [2, 0, 6, 4]


def test_dynamic_rnn_needs_inputs_of_the_same_lengths():
    a, b, rnn = data("a", [None, 2], lod_level=1), data("b", [None, 2], lod_level=1), L.DynamicRNN()
    with rnn.block():
        rnn.output(rnn.step_input(a) + rnn.step_input(b))
    with pytest.raises(ShapeError, match=r"lengths \[\[4, 2\]\].*\[2, 4\]"):
        run([rnn()], a=sequences(ROWS, [2, 4]), b=sequences(ROWS, [4, 2]))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda i: L.While(i), DTypeError, "needs a boolean"),
        (lambda i: L.cond(L.concat([i, i]) > 0), ShapeError, "one boolean"),
        (lambda i: L.cond(i > 0, lambda: i), ArgumentError, "same structure"),
        (lambda i: L.cond(i > 0, lambda: [i], lambda: [i, i]), ArgumentError, "same structure"),
        (lambda i: L.cond(i > 0, i), DTypeError, "needs a function"),
        (lambda i: L.while_loop(lambda i: i < 1, lambda i: [i, i], [i]), ArgumentError, "returned 2 values"),
        (lambda i: L.switch_case(i, [(1, int), (1, int)]), ArgumentError, "only once"),
        (lambda i: L.array_read(i, i), DTypeError, "needs an array"),
        (lambda i: L.StaticRNN().step_input(i), ArgumentError, "inside"),
        (lambda i: L.DynamicRNN().step_input(i), ArgumentError, "inside"),
        (lambda i: L.Switch().case(i > 0), ArgumentError, "inside"),
    ],
)
def test_mistakes_name_their_cause_and_line(build, error, message):
    with pytest.raises(error, match=rf"test_control\.py.*{message}"):
        build(integer(0))
    assert fluid.default_main_program().current_block().idx == 0


def test_dygraph_runs_them_at_once():
    with fluid.dygraph.guard():
        x = fluid.dygraph.to_variable(ROWS)
        x.stop_gradient = False

        def body(i, array):
            return i + 1, L.array_write(L.cond(i > 0, lambda: x * 2, lambda: x), i, array)

        count, array = L.while_loop(lambda i, array: i < 3, body, [integer(0), L.create_array("float32")])
        joined, sizes = L.tensor_array_to_tensor(array, 0)
        joined.backward()
        assert (L.array_length(array), sizes.numpy().tolist(), joined.shape) == (3, [6, 6, 6], [18, 2])
        assert np.array_equal(x.gradient(), np.full((6, 2), 5))
        assert L.switch_case(count, {3: lambda: L.array_read(array, integer(0)), 4: list}) is x
        with pytest.raises(ArgumentError, match="use Python's `while`"):
            L.While(count > 0)


def test_each_branch_may_have_its_own_optimizer():
    first = fluid.data("first", [1], "bool")
    a, b = (L.create_parameter([1], "float32", default_initializer=fluid.initializer.Constant(1)) for _ in range(2))
    outer_loss = a * b

    def descend(loss):
        fluid.optimizer.Momentum(0.25, 0.5).minimize(loss)

    L.cond(first, lambda: descend(outer_loss), lambda: descend(a * a))
    fluid.Executor().run(fluid.default_startup_program())
    found = [np.concatenate(run([a, b], first=np.array([choice]))).tolist() for choice in (False, True, False)]
    assert found == [[0.5, 1], [0.25, 0.875], [-0.125, 0.875]]


def test_a_loop_can_add_a_layer_to_the_block_around_it():
    program, layers = fluid.default_main_program(), fluid.layers
    step = layers.fill_constant([1], "float32", 1)

    def body(total):
        total = total + step
        inner, program.current_block_idx = program.current_block_idx, 0
        layers.assign(step * 4, step)
        program.current_block_idx = inner
        return total

    [total] = layers.while_loop(lambda total: total < 6, body, [layers.zeros([1], "float32")])
    assert fluid.Executor(fluid.CPUPlace()).run(fetch_list=[total]) == [8]
