"""Optimizers, clipping and decay, in both modes, against their formulas."""

import copy
import os

import numpy as np
import pytest

from demitasse.core.errors import ArgumentError, DemitasseWarning, DTypeError, NonFiniteError, ShapeError
from demitasse.core.rows import RowUpdate
from demitasse.core.tensor import tensor
from demitasse.core.variable import Variable
from demitasse.ops.embedding import updated
from demitasse.paddle import fluid
from demitasse.paddle.fluid import clip, dygraph, layers, optimizer, regularizer
from demitasse.paddle.fluid.executor import prepared

COMPILES = os.environ.get("DEMITASSE_COMPILE") != "never"
START = np.float32([[0.5, -1], [2, 0.25], [-0.75, 1.5], [1, 1]])
BATCHES = [[3, 1, 1], [2], [1, 3], [2, 2, 2]]  # row 0 is never used


def attr(name="w", **settings):
    return fluid.ParamAttr(name, fluid.initializer.NumpyArrayInitializer(START), **settings)


def stored(name):
    return np.array(fluid.global_scope().find_var(name).get_tensor())


def started():
    executor = fluid.Executor()
    executor.run(fluid.default_startup_program())
    return executor


def in_program(make, sparse=False, lod=0, **settings):
    ids = fluid.data("ids", [None], "int64", lod_level=lod)
    make().minimize(layers.reduce_sum(layers.square(fluid.embedding(ids, [4, 2], sparse, param_attr=attr(**settings)))))
    executor = started()
    for rows in map(np.array, BATCHES):
        executor.run(feed={"ids": fluid.create_lod_tensor(rows, [[len(rows)]] * lod, None)})
    return stored("w")


def dygraph_step(table, chosen):
    def step(ids):
        loss = layers.reduce_sum(layers.square(table(ids)))
        loss.backward()
        chosen.minimize(loss)
        chosen.clear_gradients()

    return step


def in_dygraph(make, sparse=False, **settings):
    with dygraph.guard():
        table = dygraph.Embedding([4, 2], sparse, param_attr=attr(**settings))
        step = dygraph_step(table, make(parameter_list=table.parameters()))
        for rows in BATCHES:
            step(dygraph.to_variable(np.array(rows)))
        return table.weight.numpy()


def by_formula(step, count=0, lazy=False):
    """`step(g, w, t, *slots)` gives the change, and then the new slots."""
    w, slots = START.astype("float64"), [np.zeros(START.shape)] * count
    for t, rows in enumerate(BATCHES, 1):
        uses = np.bincount(rows, minlength=4)[:, None]
        change, *new = step(2 * uses * w, w, t, *slots)
        moves = uses > 0 if lazy else True
        w, slots = np.where(moves, w - change, w), [np.where(moves, a, b) for a, b in zip(new, slots, strict=True)]
    return w


def adam(g, w, t, m, v):
    m, v = 0.7 * m + 0.3 * g, 0.9 * v + 0.1 * g * g
    return 0.1 * np.sqrt(1 - 0.9**t) / (1 - 0.7**t) * m / (np.sqrt(v) + 0.01), m, v


def adamax(g, w, t, m, u):
    m, u = 0.7 * m + 0.3 * g, np.maximum(0.9 * u + 0.01, abs(g))
    return 0.1 / (1 - 0.7**t) * m / u, m, u


def adadelta(g, w, t, v, u):
    v = 0.9 * v + 0.1 * g * g
    u = 0.9 * u + 0.1 * g * g * (u + 0.01) / (v + 0.01)
    return g * np.sqrt((u + 0.01) / (v + 0.01)), v, u


def rmsprop(g, w, t, s, m, v):
    s, m = 0.9 * s + 0.1 * g * g, 0.9 * m + 0.1 * g
    v = 0.5 * v + 0.1 * g / np.sqrt(s - m * m + 0.01)
    return v, s, m, v


def sgd(**settings):
    return lambda **more: optimizer.SGD(0.1, **settings, **more)


CASES = {
    "sgd": (sgd(), lambda g, w, t: [0.1 * g], 0),
    "nesterov": (
        lambda **k: optimizer.Momentum(0.1, 0.8, use_nesterov=True, **k),
        lambda g, w, t, v: [0.1 * (g + 0.8 * (0.8 * v + g)), 0.8 * v + g],
        1,
    ),
    "adagrad": (
        lambda **k: optimizer.Adagrad(0.1, 0.01, initial_accumulator_value=2, **k),
        lambda g, w, t, s: [0.1 * g / (np.sqrt(2 + s + g * g) + 0.01), s + g * g],
        1,
    ),
    "adamax": (lambda **k: optimizer.Adamax(0.1, 0.7, 0.9, 0.01, **k), adamax, 2),
    "adadelta": (lambda **k: optimizer.Adadelta(123, 0.01, 0.9, **k), adadelta, 2),
    "rmsprop": (lambda **k: optimizer.RMSProp(0.1, 0.9, 0.01, 0.5, True, **k), rmsprop, 3),
    "value": (sgd(grad_clip=clip.GradientClipByValue(3, -1)), lambda g, w, t: [0.1 * g.clip(-1, 3)], 0),
    "value above 0": (sgd(grad_clip=clip.GradientClipByValue(3, 1)), lambda g, w, t: [0.1 * g.clip(1, 3)], 0),
    "norm, then L1": (
        sgd(grad_clip=clip.GradientClipByGlobalNorm(4), regularization=regularizer.L1Decay(0.3)),
        lambda g, w, t: [0.1 * (g * min(1, 4 / np.linalg.norm(g)) + 0.3 * np.sign(w))],
        0,
    ),
    "not chosen": (sgd(grad_clip=clip.GradientClipByNorm(0.1, lambda p: p.name != "w")), lambda g, w, t: [0.1 * g], 0),
}


@pytest.mark.parametrize("train", [in_program, in_dygraph])
@pytest.mark.parametrize("name", CASES)
def test_a_sparse_table_follows_the_formula(name, train):
    make, step, count = CASES[name]
    np.testing.assert_allclose(train(make, sparse=True), by_formula(step, count), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("train", [in_program, in_dygraph, lambda make, sparse: in_program(make, sparse, lod=1)])
@pytest.mark.parametrize(("sparse", "lazy"), [(False, True), (True, False), (True, True)])
def test_adam_is_lazy_and_a_step_ahead_only_for_rows(train, sparse, lazy):
    found = train(lambda **k: optimizer.Adam(0.1, 0.7, 0.9, 0.01, lazy_mode=lazy, **k), sparse)
    expected = by_formula(lambda g, w, t, m, v: adam(g, w, t + sparse, m, v), 2, lazy and sparse)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("train", [in_program, in_dygraph])
def test_a_parameters_own_rate_and_decay_win(train):
    found = train(sgd(regularization=regularizer.L1Decay(9)), learning_rate=0.5, regularizer=regularizer.L2Decay(0.2))
    np.testing.assert_allclose(found, by_formula(lambda g, w, t: [0.05 * (g + 0.2 * w)]), rtol=1e-5)


@pytest.mark.parametrize("train", [in_program, in_dygraph])
def test_a_step_writes_only_the_rows_in_use(train, monkeypatch):
    written, store = [], Variable._store_rows
    monkeypatch.setattr(Variable, "_store_rows", lambda x, at, rows: (written.append(list(at)), store(x, at, rows)))
    train(sgd(grad_clip=clip.GradientClipByGlobalNorm(1)), sparse=True)
    assert written == [sorted(set(rows)) for rows in BATCHES]


def test_an_update_of_rows_can_be_made_whole():
    update = RowUpdate(tensor(START), tensor([2, 0, 2]), tensor([[7.0, 8], [3, 4], [np.nan, 0]]))
    np.testing.assert_array_equal(updated(update).numpy(), [[3, 4], START[1], [7, 8], START[3]])


def two_parameters():
    a, b = (layers.create_parameter([4, 2], "float32", attr=attr(name)) for name in "ab")
    return layers.reduce_sum(3 * a + 4 * b)


def test_the_state_has_the_names_and_shapes_of_checkpoints():
    loss = two_parameters()
    optimizer.Adam(name="own").minimize(loss, parameter_list=["a"])
    optimizer.Adadelta(1.0).minimize(loss, no_grad_set={"a"})
    assert {x.name: x.shape for x in fluid.default_main_program().list_vars() if x.persistable} == {
        **dict.fromkeys(["a", "a_own_moment1_0", "a_own_moment2_0"], (4, 2)),
        **dict.fromkeys(["b", "b__avg_squared_grad_0", "b__avg_squared_update_0"], (4, 2)),
        **dict.fromkeys(["a_own_beta1_pow_acc_0", "a_own_beta2_pow_acc_0", "learning_rate_0", "learning_rate_1"], (1,)),
    }


def test_a_clone_for_tests_has_no_part_of_the_update_and_a_step_is_one_plan():
    loss, main = two_parameters(), fluid.default_main_program()
    forward = [op.type for op in main.global_block().ops]
    optimizer.Adamax(grad_clip=clip.GradientClipByNorm(1), regularization=regularizer.L2Decay(0.1)).minimize(loss)
    assert [op.type for op in main.clone(for_test=True).global_block().ops] == forward
    started().run()
    assert (prepared(main, fluid.global_scope(), ()).plan is not None) == COMPILES


def test_set_gradient_clip_reaches_just_the_listed_parameters():
    loss = two_parameters()
    clip.set_gradient_clip(clip.GradientClipByGlobalNorm(8**0.5), ["a"])
    optimizer.SGD(1).minimize(loss)
    started().run()
    np.testing.assert_allclose([START - stored("a"), START - stored("b")], [[[1, 1]] * 4, [[4, 4]] * 4], rtol=1e-5)
    with pytest.warns(DemitasseWarning, match="before minimize"):
        clip.set_gradient_clip(clip.GradientClipByValue(1))
    with pytest.warns(DemitasseWarning, match="set_gradient_clip has no effect"):
        optimizer.SGD(1, grad_clip=clip.GradientClipByValue(1)).minimize(loss)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: optimizer.SGD(-1), "learning_rate=-1"),
        (lambda: optimizer.Momentum(0.1, 0.9, True), "parameter_list=True"),
        (lambda: optimizer.Adam(beta1=1), "beta1=1, but needs a number below 1"),
        (lambda: optimizer.SGD(0.1, regularization=1e-4), "L2Decay"),
        (lambda: optimizer.SGD(0.1, grad_clip=5.0), "GradientClipByGlobalNorm"),
        (lambda: clip.GradientClipByValue(-1), "min < max"),
        (lambda: optimizer.SGD(0.1).state_dict(), "needs dygraph mode"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises((ArgumentError, DTypeError), match=message):
        make()


@pytest.fixture
def table():
    with dygraph.guard():
        yield dygraph.Embedding([4, 2], param_attr=attr())


def ids():
    return dygraph.to_variable(np.array([1, 2]))


def snapshot(chosen):
    return {name: x if isinstance(x, dict) else x.numpy() for name, x in chosen.state_dict().items()}


@pytest.mark.parametrize("wrap", [lambda step: step, lambda step: dygraph.compile(step)])
def test_a_gradient_that_is_not_finite_changes_nothing(table, wrap):
    chosen = optimizer.Adam(dygraph.ExponentialDecay(0.1, 1, 0.5), parameter_list=table.parameters())

    def step(x):
        (loss := layers.reduce_sum(table(ids_) * x)).backward()
        chosen.minimize(loss)

    step, ids_ = wrap(step), ids()
    for _ in range(2):
        step(dygraph.to_variable(np.float32([1])))
    before = table.weight.numpy(), snapshot(chosen), chosen.current_step_lr()
    with pytest.raises(NonFiniteError, match="the gradient of w"):
        step(dygraph.to_variable(np.float32([np.inf])))
    np.testing.assert_equal((table.weight.numpy(), snapshot(chosen), chosen.current_step_lr()), before)


@pytest.mark.parametrize("compiled", [False, True])
def test_one_plan_follows_the_schedule_and_later_settings(table, compiled):
    schedule = dygraph.LinearLrWarmup(dygraph.PiecewiseDecay([3], [0.2, 0.05], 0), 2, 0.0, 0.2)
    chosen = optimizer.SGD(schedule, table.parameters(), grad_clip=(limit := clip.GradientClipByValue(100)))
    once, expected = dygraph_step(table, chosen), START[1:3]
    step = (dygraph.compile if compiled else lambda f: f)(lambda x: (once(x), once(x)))
    for rates in (0.1, 0.2), (0.2, 0.05), (0.05, 0.05):
        step(ids())
        for rate in rates:
            expected = expected - rate * (2 * expected).clip(-100, limit.max)
        np.testing.assert_allclose(table.weight.numpy()[1:3], expected, rtol=1e-5)
        assert chosen.current_step_lr() == np.float32(rates[1])
        limit.max = 0.5 if rates[1] < 0.1 else 100
    assert ((step if compiled else chosen._plan).plan is not None) == COMPILES


def test_a_users_own_decay_runs_at_each_step(table):
    terms = iter([1.0, 2.0, 3.0])
    chosen = optimizer.SGD(1, table.parameters(), lambda p, g, block: 0 * p + next(terms))
    for _ in range(3):
        dygraph_step(table, chosen)(ids())
    np.testing.assert_allclose(table.weight.numpy()[0], START[0] - 6)


def test_a_second_optimizer_resumes_from_the_state_of_the_first(table):
    def make(layer):
        schedule = dygraph.LinearLrWarmup(dygraph.NaturalExpDecay(0.3, 2, 0.5), 2, 0.0, 0.3)
        return optimizer.Adam(schedule, parameter_list=layer.parameters())

    first = make(table)
    for _ in range(3):
        dygraph_step(table, first)(ids())
    twin, saved = copy.deepcopy(table), snapshot(first)
    assert saved["LR_Scheduler"] == {"step_num": 4}
    second = make(twin)
    with pytest.raises(ShapeError, match=r"w_moment2_0 of the shape \(3,\)"):
        second.set_dict(saved | {"w_moment2_0": np.zeros(3, "float32")})
    with pytest.raises(ArgumentError, match="none of which is this optimizer's"):
        second.set_dict({"other_moment1_0": START})
    second.set_dict(saved)
    dygraph_step(table, first)(ids())
    dygraph_step(twin, second)(ids())
    np.testing.assert_array_equal(twin.weight.numpy(), table.weight.numpy())
    with pytest.warns(DemitasseWarning, match="no values for w_moment1_0"):
        first.set_dict({name: x for name, x in saved.items() if name != "w_moment1_0"})


def test_the_older_clipping_goes_to_the_optimizer(table):
    limit = fluid.dygraph_grad_clip.GradClipByGlobalNorm(0.5)
    chosen = optimizer.SGD(1, table.parameters(), grad_clip=limit)
    dygraph_step(table, chosen)(ids())
    assert np.linalg.norm(table.weight.numpy() - START) == pytest.approx(0.5)
    with pytest.raises(ArgumentError, match="grad_clip goes to the optimizer"):
        chosen.minimize(layers.mean(table(ids())), grad_clip=limit)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_compiled_step_updates_a_sparse_table(dtype):
    with dygraph.guard():
        table = dygraph.Embedding([4, 2], is_sparse=True, dtype=dtype)
        table.weight.set_value(START.astype(dtype))
        rate = dygraph.PiecewiseDecay([9], [0.1, 0.0], 0)
        step = dygraph.compile(
            dygraph_step(table, optimizer.Adam(rate, 0.7, 0.9, 0.01, table.parameters(), lazy_mode=True))
        )
        for rows in BATCHES:
            step(np.array(rows))
        expected = by_formula(lambda g, w, t, m, v: adam(g, w, t + 1, m, v), 2, lazy=True)
        np.testing.assert_allclose(table.weight.numpy(), expected, rtol=1e-4)
        assert (step.plan is not None) == COMPILES


def test_minimize_without_backward_says_so(table):
    with pytest.warns(DemitasseWarning, match=r"call loss.backward\(\) first"):
        optimizer.SGD(0.1, table.parameters()).minimize(layers.mean(table(ids())))
    with pytest.raises(ArgumentError, match=r"parameter_list=model.parameters\(\)"):
        optimizer.SGD(0.1)


@pytest.mark.parametrize(
    ("make", "rates"),
    [
        (lambda: dygraph.PiecewiseDecay([3, 6], [3, 2, 1], 1, step=2), [3, 2, 2, 1]),
        (lambda: dygraph.ExponentialDecay(8, 2, 0.5, staircase=True, begin=1), [8, 4, 4, 2]),
        (lambda: dygraph.InverseTimeDecay(6, 1, 1), [6, 3, 2, 1.5]),
        (lambda: dygraph.PolynomialDecay(5, 2, 1, power=2, cycle=True), [5, 2, 1, 1.25]),
        (lambda: dygraph.CosineDecay(2, 2, 2), [2, 2, 1, 1]),
        (lambda: dygraph.NoamDecay(4, 4, learning_rate=16), [1, 2, 3, 4, 8 / 5**0.5]),
        (lambda: dygraph.StepDecay(8, 2, 0.5), [8, 8, 4, 4, 2]),
        (lambda: dygraph.MultiStepDecay(8, [1, 3], 0.5), [8, 4, 4, 2]),
        (lambda: dygraph.LambdaDecay(2, lambda epoch: epoch + 1), [2, 4, 6]),
        (lambda: dygraph.ReduceLROnPlateau(8, patience=1, cooldown=1, decay_rate=0.5, min_lr=3), [8, 8, 8, 4, 4, 4, 3]),
    ],
)
def test_dygraphs_schedules(table, make, rates):
    schedule, found = make(), []
    for _ in rates:
        found.append(schedule().numpy().item())
        if hasattr(schedule, "epoch"):
            schedule.epoch()
        if hasattr(schedule, "patience"):
            schedule.step(dygraph.to_variable(np.float32([1])))
        saved, schedule = schedule.state_dict(), make()
        schedule.set_dict(saved)
    np.testing.assert_allclose(found, rates, rtol=1e-6)


def test_dygraphs_warm_up_says_that_it_starts_at_0(table):
    with pytest.warns(DemitasseWarning, match="rises from 0"):
        assert float(dygraph.LinearLrWarmup(1.0, 4, 0.5, 1.0)()) == 0.125
