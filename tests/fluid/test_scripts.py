"""Sequences of building and running, as scripts have them."""

import copy

import numpy as np
import pytest

from demitasse import DemitasseWarning, DTypeError, RangeError, ShapeError
from demitasse.paddle import fluid

L = fluid.layers
ONE = {"x": np.ones(1, "float32")}


def weight(name, value, **settings):
    attr = fluid.ParamAttr(name, fluid.initializer.Constant(value), **settings)
    return L.create_parameter([1], "float32", attr=attr)


def start():
    fluid.Executor().run(fluid.default_startup_program())


def run(fetch_list, feed=ONE, program=None, **options):
    return [x.item() for x in fluid.Executor().run(program, feed, fetch_list, **options)]


def held(*names):
    return [np.array(fluid.global_scope().find_var(name).get_tensor()).item() for name in names]


def test_a_parameter_that_two_optimizers_move_gets_both_gradients():
    w = weight("w", 1)
    before = fluid.data("x", [1]) * w
    fluid.optimizer.SGD(1).minimize(before * 2)
    fluid.optimizer.SGD(1).minimize(before * 3 + w * 10)  # it reads w before and after the first update
    start()
    assert [run([w]) for _ in range(3)] == [[-14], [-29], [-44]]


def test_no_gradient_passes_through_an_update():
    w, v = weight("w", 1), weight("v", 3)
    fluid.optimizer.SGD(1).minimize(fluid.data("x", [1]) * w * v, parameter_list=[w])
    fluid.optimizer.SGD(1).minimize(w * v, parameter_list=[v])
    start()
    assert run([w, v]) == [1 - 3, 3 - (1 - 3)]


def test_the_gradient_of_state_that_the_run_replaces():
    state = weight("state", 3)
    loss = L.square(state * fluid.data("x", [1]))
    L.assign(loss, state)
    fluid.backward.append_backward(loss)
    start()
    assert [run(["state@GRAD"]) for _ in range(3)] == [[2 * 3], [2 * 9], [2 * 81]]


def test_a_clone_for_tests_keeps_the_gradients_that_the_net_uses():
    w = weight("w", 3)
    penalty = L.square(fluid.gradients(fluid.data("x", [1]) * w * w, w)[0])
    fluid.optimizer.SGD(1).minimize(penalty)
    start()
    assert run([penalty, w], program=fluid.default_main_program().clone(for_test=True)) == [36, 3]


def test_pruning_keeps_every_update_unless_some_are_fetched():
    x, w, v = fluid.data("x", [1]), weight("w", 0), weight("v", 0)
    spare = fluid.data("unfed", [1]) * 2
    fluid.optimizer.SGD(1).minimize(x * w)
    clip = fluid.clip.GradientClipByValue(0.5)
    second = fluid.optimizer.SGD(1, grad_clip=clip).minimize(x * v + w, parameter_list=[v])
    start()
    assert run([x], use_prune=True) == [1]
    assert held("w", "v") == [-1, -0.5]
    assert run([x, second]) == [1]
    assert held("w", "v") == [-1, -1]
    assert run([spare], {"unfed": ONE["x"]}, fluid.default_main_program()._prune([spare])) == [2]


def test_pruning_to_one_loss_does_not_warn_of_the_others_parameters():
    x = fluid.data("x", [1])
    updates = [fluid.optimizer.SGD(1).minimize(loss) for loss in (x * weight("w", 0), x * weight("v", 0))]
    start()
    run([updates[0]])
    assert held("w", "v") == [-1, 0]


def test_a_plan_follows_the_lod_in_the_scope():
    kept = fluid.default_main_program().global_block().create_var("kept", shape=[-1, 1], persistable=True, lod_level=1)
    sums, tensor = L.sequence_pool(kept, "sum"), fluid.global_scope().var("kept").get_tensor()
    tensor.set(np.ones((4, 1), "float32"), fluid.CPUPlace())
    for first in 1, 1, 3, 2:
        tensor.set_lod([[0, first, 4]])
        assert fluid.Executor().run(fetch_list=[sums])[0].ravel().tolist() == [first, 4 - first]


def test_a_plan_follows_a_fetch_that_only_the_scope_has():
    out, tensor = fluid.data("x", [1]) * 2, fluid.global_scope().var("other").get_tensor()
    for size in 1, 1, 2:
        tensor.set(np.ones(size), fluid.CPUPlace())
        assert fluid.Executor().run(feed=ONE, fetch_list=[out, "other"])[1].shape == (size,)


def test_a_seed_repeats_a_startup_program_but_not_a_program_of_noise():
    fluid.default_main_program().random_seed = fluid.default_startup_program().random_seed = 1
    noise, _ = L.uniform_random([1]), L.create_parameter([1], "float32", "w")
    assert run([noise], {}) != run([noise], {})
    assert len({run(["w"], {}, fluid.default_startup_program())[0] for _ in range(2)}) == 1


def test_a_parameter_declared_again_takes_the_later_settings_and_the_first_value():
    loss = fluid.data("x", [1]) * weight("w", 1) + weight("w", 5, learning_rate=10)
    fluid.optimizer.SGD(1).minimize(loss)
    start()
    assert run(["w"]) == [1 - 10 * 2]


@pytest.mark.parametrize("copied", [copy.deepcopy, fluid.Program.clone])
def test_a_copy_of_a_program_that_has_run_is_its_own(copied):
    out = L.scale(fluid.data("x", [1]), 2)
    assert run([out]) == [2]
    other = copied(fluid.default_main_program())
    other.global_block().var(out.name).op._set_attr("scale", 3)
    assert (run([out], program=other), run([out])) == ([3], [2])


def test_a_removed_operator_leaves_the_plan():
    x = L.increment(L.increment(fluid.data("x", [1]) * 2))
    assert run([x]) == [4]
    fluid.default_main_program().global_block()._remove_op(-1)
    assert run([x]) == [3]


def test_places_share_a_number_that_each_is_fed_and_a_summed_loss_warns():
    loss = L.reduce_sum(fluid.data("x", [None]) * weight("w", 0))
    fluid.optimizer.SGD(fluid.data("rate", [1])).minimize(loss)
    start()
    with pytest.warns(DemitasseWarning, match="is a sum.* 2 times as large"):
        program = fluid.CompiledProgram(loss.block.program).with_data_parallel(loss.name, places=fluid.cpu_places(2))
    assert run(["w"], [ONE | {"rate": 3}] * 2, program) == [-6]


def test_a_feed_is_not_bent_to_fit_its_type():
    unchecked, checked = L.data("x", [1], dtype="int32"), fluid.data("y", [1], "int64")
    with pytest.raises(RangeError, match="int32 cannot hold"):
        run([unchecked], {"x": np.array([[2**33]])})
    with pytest.raises(DTypeError, match="got floats, but the variable is int64"):
        run([checked], {"y": [2.5]})


def test_numbers_in_a_tensor_of_unknown_size():
    with pytest.raises(ShapeError, match="needs to know how many"):
        L.reshape(fluid.data("x", [None]), fluid.data("shape", [None], "int32"))
