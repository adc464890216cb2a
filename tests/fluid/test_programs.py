"""Programs, scopes and the executor, beyond the recorded cases."""

import inspect
import os

import numpy as np
import pytest

from demitasse import ArgumentError, DemitasseError, DemitasseWarning, NonFiniteError, RangeError
from demitasse.paddle import fluid
from demitasse.paddle.unsupported import NotSupportedError

L = fluid.layers
X = np.arange(6, dtype="float32").reshape(2, 3) / 10


def line():
    return inspect.currentframe().f_back.f_lineno


def started():
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    return executor


def state():
    names = [x.name for x in fluid.default_main_program().list_vars() if x.persistable]
    return {name: np.array(fluid.global_scope().find_var(name).get_tensor()).tolist() for name in names}


def regression(lod_level=0):
    loss = L.mean(L.square(L.batch_norm(L.fc(fluid.data("x", [None, 3], lod_level=lod_level), 2)) - 1))
    update = fluid.optimizer.Adam(0.1).minimize(loss)
    return loss, update


def test_an_error_in_building_names_the_line():
    a, b = fluid.data("a", [2, 3]), fluid.data("b", [2, 3])
    with pytest.raises(DemitasseError, match=rf"^layer matmul \(.*test_programs.py:{line() + 1}\): "):
        L.matmul(a, b)


def test_an_error_in_a_run_names_the_line_that_made_the_operator():
    out, made = fluid.embedding(fluid.data("ids", [None], "int64"), [4, 2]), line()
    executor = started()
    executor.run(feed={"ids": np.array([3])}, fetch_list=[out])
    with pytest.raises(RangeError, match=rf"test_programs.py:{made}\): got the \w+ 4"):
        executor.run(feed={"ids": np.array([4])}, fetch_list=[out])


@pytest.mark.parametrize("lod_level", [0, 1])
def test_a_run_that_raises_changes_nothing(lod_level):
    regression(lod_level)
    executor = started()

    def run(x):
        executor.run(feed={"x": fluid.create_lod_tensor(x, [[2]], fluid.CPUPlace()) if lod_level else x})

    run(X)
    before = state()
    with pytest.raises(NonFiniteError, match="holds nan"):
        run(X * np.nan)
    assert state() == before
    run(X)
    assert state() != before


@pytest.mark.parametrize(
    ("feed", "fetch", "message"),
    [
        ({}, [], "x has no value: the feed lacks it"),
        ({"x": X[:, :2]}, [], r"the feed of x: got the shape \(2, 2\), but the variable has \(-1, 3\)"),
        ({"x": X.astype("float64")}, [], r"got float64, but the variable is float32; convert with astype\('float32'\)"),
        ([X], [], "needs a dict from names to arrays"),
        ({"x": X}, ["absent"], "absent has no value: the program has no such variable"),
        ({"x": X}, [None], "got None, but needs a variable"),
    ],
)
def test_bad_feeds_and_fetches(feed, fetch, message):
    regression()
    with pytest.raises(DemitasseError, match=message):
        started().run(feed=feed, fetch_list=fetch)


def test_a_run_before_the_startup_program():
    regression()
    with pytest.raises(ArgumentError, match=r"fc_0.w_0 has no value: run the startup program first"):
        fluid.Executor().run(feed={"x": X})


def test_a_feed_that_the_program_lacks_warns_once():
    out, executor = fluid.data("x", [None, 3]) * 2, fluid.Executor()
    with pytest.warns(DemitasseWarning, match="the feed has 'y'") as warned:
        for _ in range(2):
            executor.run(feed={"x": X, "y": X}, fetch_list=[out])
    assert [warning.filename for warning in warned] == [__file__]


def test_a_column_may_feed_a_flat_sequence():
    out = fluid.data("ids", [None], "int64", lod_level=1) + 1
    feed = {"ids": fluid.create_lod_tensor([[1, 2], [3]], [[2, 1]], fluid.CPUPlace())}
    (got,) = fluid.Executor().run(feed=feed, fetch_list=[out], return_numpy=False)
    assert (np.array(got).tolist(), repr(got.lod())) == ([2, 3, 4], "[[0, 2, 3]]")


def test_the_feeds_of_several_places_make_one_batch():
    out = L.sequence_pool(fluid.data("x", [None, 3], lod_level=1), "sum")
    feeds = [{"x": fluid.create_lod_tensor(X, lengths, fluid.CPUPlace())} for lengths in ([[2]], [[1, 1]])]
    program = fluid.CompiledProgram(fluid.default_main_program()).with_data_parallel(places=fluid.cpu_places(2))
    np.testing.assert_allclose(fluid.Executor().run(program, feeds, [out])[0], [X.sum(0), *X])


def test_parameters_that_the_loss_does_not_reach_get_one_warning():
    hidden = L.fc(fluid.data("x", [None, 3]), 2)
    L.fc(hidden, 2, name="head")
    fluid.optimizer.SGD(0.1).minimize(L.mean(hidden))
    minimized, executor = line() - 1, started()
    with pytest.warns(DemitasseWarning, match="head.w_0, head.b_0 will not be trained") as warned:
        for fetches in [], [hidden]:
            executor.run(feed={"x": X}, fetch_list=fetches)
    assert [(warning.filename, warning.lineno) for warning in warned] == [(__file__, minimized)]


def test_two_losses_may_share_out_the_parameters():
    x = fluid.data("x", [None, 3])
    for loss in [L.mean(L.fc(x, 2)) for _ in range(2)]:
        fluid.optimizer.SGD(0.1).minimize(loss)
    executor = started()
    before = state()
    executor.run(feed={"x": X})
    assert sorted(name for name, value in state().items() if value != before[name]) == [
        f"fc_{n}.{kind}_0" for n in (0, 1) for kind in "bw"
    ]


def test_a_parameter_set_in_another_shape_is_followed():
    out = L.fc(L.data("x", [3]), 1, param_attr="w", bias_attr=False)
    executor = started()
    for columns in 1, 2:
        fluid.global_scope().find_var("w").get_tensor().set(np.ones((3, columns), "float32"), fluid.CPUPlace())
        assert executor.run(feed={"x": X}, fetch_list=[out])[0].shape == (2, columns)


def test_a_programs_seed_repeats_its_dropout_but_not_from_step_to_step():
    def masks():
        with fluid.program_guard(fluid.Program()):
            fluid.default_main_program().random_seed = 5
            out = L.dropout(fluid.data("x", [200]), 0.5)
            return [
                fluid.Executor().run(feed={"x": np.ones(200, "float32")}, fetch_list=[out])[0].tolist() for _ in "ab"
            ]

    first = masks()
    assert first == masks()
    assert first[0] != first[1]


def test_a_users_own_layer():
    def doubled(x):
        helper = fluid.layer_helper.LayerHelper("doubled", act="relu")
        out = helper.create_variable_for_type_inference(x.dtype)
        helper.append_op("scale", {"X": x}, {"Out": out}, {"scale": 2, "bias": -0.5})
        return helper.append_activation(out)

    x = fluid.data("x", [None, 3])
    out, block = doubled(x), x.block
    assert (out.name, out.shape) == ("doubled_0.tmp_1", (-1, 3))
    np.testing.assert_allclose(fluid.Executor().run(feed={"x": X}, fetch_list=[out])[0], np.maximum(2 * X - 0.5, 0))
    with pytest.raises(
        NotSupportedError, match="operator scal is not supported; the nearest that is: the operator scale"
    ):
        block.append_op("scal", {"X": x}, {"Out": out})
    with pytest.raises(NotSupportedError, match="attribute shift=2 is not supported"):
        block.append_op("scale", {"X": x}, {"Out": out}, {"shift": 2})


def test_the_profiler(tmp_path, capsys):
    regression()
    executor = started()
    with fluid.profiler.profiler("All", "calls", tmp_path / "profile"):
        for _ in range(3):
            executor.run(feed={"x": X})
    table = capsys.readouterr().out
    calls = {row.split()[0]: int(row.split()[1]) for row in table.splitlines()[1:]}
    assert (calls["adam"], calls["mul"], calls["backward"]) == (12, 3, 3)
    assert list(calls.values()) == sorted(calls.values(), reverse=True)
    assert (tmp_path / "profile").read_text() == table


@pytest.mark.skipif(os.environ.get("DEMITASSE_COMPILE") == "never", reason="it looks at the plan")
def test_a_training_step_is_one_plan():
    loss, _ = regression()
    started().run(feed={"x": X}, fetch_list=[loss])
    assert fluid.executor.prepared(fluid.default_main_program(), fluid.global_scope(), (loss.name,)).plan is not None


def test_small_tools():
    fluid.require_version("1.7", "1.8.5")
    with pytest.raises(ArgumentError, match=r"needs PaddlePaddle 2\.0 or later"):
        fluid.require_version("2.0")
    L.relu(fluid.data("x", [None, 256]))
    assert fluid.contrib.memory_usage(fluid.default_main_program(), 10) == (10.5, 11.0, "KB")
    with pytest.raises(NotSupportedError, match=r"layers.conv2 is not supported; the nearest that is: .*conv2d$"):
        _ = L.conv2


def test_a_fetched_tensor_gives_its_elements():
    x = fluid.layers.assign(np.arange(6, dtype="float32").reshape(2, 3))
    [fetched] = fluid.Executor(fluid.CPUPlace()).run(fetch_list=[x], return_numpy=False)
    assert (fetched._get_dims(), fetched._get_float_element(4)) == ([2, 3], 4.0)
    with pytest.raises(IndexError, match="offset 6"):
        fetched._get_float_element(6)
