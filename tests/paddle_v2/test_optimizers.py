"""The update rules against their formulas in float64. The conformance cases cover them through the trainer."""

import io
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest

import demitasse as dm
from demitasse import ArgumentError, DemitasseWarning, NonFiniteError
from demitasse.core.rows import RowGradient
from demitasse.paddle import v2 as paddle
from demitasse.paddle.v2 import optimizer as opt
from demitasse.paddle.v2.parameter_spec import ParameterSpec
from demitasse.paddle.v2.updates import Updater

START = np.random.default_rng(0).uniform(-1, 1, (5, 3))
GRADIENTS = np.random.default_rng(1).standard_normal((6, 5, 3))
RATE = 0.1


def updater_for(optimizer, start=START, **settings):
    w = dm.Variable(np.asarray(start, np.float32))
    updater = Updater(optimizer, {"w": w}, {"w": ParameterSpec("w", w.size, w.shape, **settings)})
    updater.begin_training()
    return w, updater


def step(updater, gradient, samples=1, pass_id=0):
    updater.apply({"w": dm.tensor(gradient, "float32")}, samples, pass_id)


def trained(optimizer, gradients=GRADIENTS, **settings):
    w, updater = updater_for(optimizer, **settings)
    for gradient in gradients:
        step(updater, gradient)
    return w.numpy()


# Each gives the scale of a gradient's step, from its state and the step's number.


def adagrad(g, state, t):
    state["A"] += g**2
    return (state["A"] + 1e-6) ** -0.5


def decayed(g, state, t):
    state["A"] = 0.8 * state["A"] + (1 if t == 1 else 0.2) * g**2
    return (state["A"] + 0.01) ** -0.5


def rmsprop(g, state, t):
    decayed(g, state, t)
    state["M"] = 0.8 * state["M"] + 0.2 * g
    return (state["A"] - state["M"] ** 2 + 0.01) ** -0.5


def adadelta(g, state, t):
    state["A"] = 0.8 * state["A"] + 0.2 * g**2
    scale = np.sqrt((state["D"] + 0.01) / (state["A"] + 0.01))
    state["D"] = 0.8 * state["D"] + 0.2 * (scale * g) ** 2
    return scale


SCALED = [
    (opt.Momentum, (), lambda g, state, t: 1),
    (opt.AdaGrad, (), adagrad),
    (opt.DecayedAdaGrad, (0.8, 0.01), decayed),
    (opt.RMSProp, (0.8, 0.01), rmsprop),
    (opt.AdaDelta, (0.8, 0.01), adadelta),
]


def shrunk(w, rate, l1, l2):
    return np.sign(w) * np.maximum(abs(w) - rate * l1, 0) / (1 + rate * l2)


@pytest.mark.parametrize(("kind", "arguments", "scale"), SCALED)
def test_a_parameters_own_settings_replace_the_optimizers(kind, arguments, scale):
    w, v, state = START, 0, defaultdict(float)
    for t, g in enumerate(GRADIENTS.clip(-0.9, 0.9), 1):
        v = 0.6 * v - RATE * 0.5 * scale(g, state, t) * (g + 0.3 * w)
        w = w + v
    shared = {"regularization": opt.L2Regularization(7), "gradient_clipping_threshold": 0.1}
    own = {"learning_rate": 0.5, "momentum": 0.6, "decay_rate": 0.3, "gradient_clipping_threshold": 0.9}
    np.testing.assert_allclose(trained(kind(*arguments, learning_rate=RATE, **shared), **own), w, atol=2e-6)


@pytest.mark.parametrize(("kind", "arguments", "scale"), SCALED)
def test_l1_thresholds_after_the_step_and_then_l2_divides(kind, arguments, scale):
    w, state = START, defaultdict(float)
    for t, g in enumerate(GRADIENTS, 1):
        rate = RATE * 2 * scale(g, state, t)
        w = shrunk(w - rate * g, rate, 1.5, 0.3)
    optimizer = kind(*arguments, learning_rate=RATE, regularization=opt.L2Regularization(0.3))
    found = trained(optimizer, learning_rate=2, decay_rate_l1=1.5)
    np.testing.assert_allclose(found, w, atol=2e-6)
    assert 0 < np.count_nonzero(found) == np.count_nonzero(w) < w.size


@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0.5, 0.3)])
def test_adam(l1, l2):
    w, m, v = START, 0, 0
    for t, g in enumerate(GRADIENTS, 1):
        m, v = 0.8 * m + 0.2 * g, 0.9 * v + 0.1 * g**2
        w = shrunk(w - RATE * np.sqrt(1 - 0.9**t) / (1 - 0.8**t) * m / (np.sqrt(v) + 0.1), RATE, l1, l2)
    found = trained(opt.Adam(0.8, 0.9, 0.1, learning_rate=RATE), decay_rate_l1=l1, decay_rate=l2)
    np.testing.assert_allclose(found, w, atol=2e-6)


def test_adamax_leaves_alone_what_never_had_a_gradient():
    w, m, u = START, 0, 0
    for t, g in enumerate(GRADIENTS, 1):
        m, u = 0.8 * m + 0.2 * g, np.maximum(0.9 * u, abs(g))
        w = w - RATE / (1 - 0.8**t) * m / u * [1, 1, 0]
    np.testing.assert_allclose(trained(opt.Adamax(0.8, 0.9, learning_rate=RATE), GRADIENTS * [1, 1, 0]), w, atol=2e-6)


def rates(updater, w, batches):
    """A gradient of 1 moves w by the rate."""
    found = []
    for samples, pass_id in batches:
        w.assign([0.0])
        step(updater, [1.0], samples, pass_id)
        found.append(-w.item())
    return found


def scheduled(kind, name, a=0, b=0, args=""):
    decay = {"learning_rate_decay_a": a, "learning_rate_decay_b": b, "learning_rate_args": args}
    return kind(learning_rate=2, learning_rate_schedule=name, **decay)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (("constant", 3, 3), [2, 2, 2]),
        (("poly", 0.25, 2), [2 / 4, 2 / 9, 2 / 12.25]),
        (("caffe_poly", 9, 2), [50 / 81, 2 / 81, 0]),
        (("exp", 0.5, 8), [2**0.5, 1, 2**-0.25]),
        (("discexp", 0.5, 8), [2, 1, 1]),
        (("linear", 0.2, 0.3), [1.2, 0.4, 0.3]),
        (("manual", 0, 0, "4:1.0, 8:0.5, 9:0.25"), [2, 1, 0.5]),
        (("pass_manual", 0, 0, "0:0.5,3:0.25,"), [1, 1, 0.5]),
    ],
)
def test_a_schedule_counts_the_current_batch_and_restarts_with_training(settings, expected):
    w, updater = updater_for(scheduled(opt.Momentum, *settings), [0.0])
    for _ in range(2):
        assert rates(updater, w, [(4, 0), (4, 0), (2, 1)]) == pytest.approx(expected)
        updater.begin_training()


def test_a_second_training_keeps_the_velocity():
    w, updater = updater_for(opt.Momentum(0.5, learning_rate=1), [0.0])
    step(updater, [1.0])
    updater.begin_training()
    step(updater, [1.0])
    assert w.item() == -2.5


def test_one_plan_of_fast_kernels_serves_every_rate(monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "always")
    for kind in opt.Momentum, opt.RMSProp, opt.Adam:
        optimizer = kind(learning_rate_decay_a=1, learning_rate_decay_b=1, model_average=opt.ModelAverage(1, 2))
        _, updater = updater_for(optimizer, decay_rate_l1=0.1, gradient_clipping_threshold=1)
        plans = set()
        for gradient in GRADIENTS:
            step(updater, gradient)
            plans.add(updater._apply.plan)
        (plan,) = plans
        assert plan.segments == 1
        assert "reference" not in [kernel.name for kernel in plan.kernels]


def test_a_gradient_that_is_not_finite_changes_nothing():
    def optimizer():
        return opt.Adam(learning_rate_decay_a=1, learning_rate_decay_b=1, model_average=opt.ModelAverage(1))

    w, updater = updater_for(optimizer())
    step(updater, GRADIENTS[0])
    with pytest.raises(NonFiniteError, match="the gradient of w holds inf"):
        step(updater, np.full(w.shape, np.inf))
    step(updater, GRADIENTS[1])
    np.testing.assert_array_equal(w, trained(optimizer(), GRADIENTS[:2]))


def test_without_a_gradient_a_parameter_still_decays_unless_it_is_static():
    for is_static, factor in (False, 0.75), (True, 1):
        optimizer = opt.Momentum(learning_rate=0.5, regularization=opt.L2Regularization(0.5))
        w, updater = updater_for(optimizer, is_static=is_static)
        updater.apply({}, 1, 0)
        np.testing.assert_allclose(w, START * factor, rtol=1e-6)


@pytest.mark.parametrize(
    ("window", "most", "passes", "first"),
    [
        (0.5, None, [7], 1),  # no window ends in the first pass
        (0.5, None, [3, 3, 3, 2], 8),  # windows end after 4, 7 and 10
        (0.5, 2, [7], 5),
        (1.0, 100, [2, 2, 3], 1),  # after 3; the next would have to be as long as the whole run
        (0.1, 100, [2, 2, 2], 4),  # after 3 and 5
    ],
)
def test_the_average_spans_two_windows(window, most, passes, first):
    w, updater = updater_for(opt.Momentum(learning_rate=1, model_average=opt.ModelAverage(window, most)), [0.0])
    assert updater.averages() == {}
    for batches in passes:
        for _ in range(batches):
            step(updater, [-1.0])
        updater.end_pass()
    assert w.item() == sum(passes)
    assert updater.averages()["w"] == pytest.approx(np.mean(range(first, sum(passes) + 1)))


@pytest.mark.parametrize("kind", [opt.Adam, opt.Adamax])
def test_ignoring_l2_is_told(kind):
    with pytest.warns(DemitasseWarning, match=f"{kind.__name__} ignores L2Regularization") as caught:
        found = trained(kind(regularization=opt.L2Regularization(5)))
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_array_equal(found, trained(kind()))


@pytest.mark.parametrize("kind", [opt.AdaGrad, opt.Adamax])
def test_ignoring_the_schedule_is_told(kind):
    with pytest.warns(DemitasseWarning, match="ignores the schedule 'exp'") as caught:
        found = trained(scheduled(kind, "exp", 0.5, 1))
    assert len(caught) == 1
    np.testing.assert_array_equal(found, trained(scheduled(kind, "poly")))


@pytest.mark.parametrize(
    ("optimizer", "settings", "message"),
    [
        (opt.Adam(), {"decay_rate": 1}, "Adam ignores the l2_rate of w"),
        (opt.Adamax(), {"momentum": 0.5}, "Adamax ignores the momentum of w"),
        (opt.Momentum(0.9), {"given_as_zero": ("momentum",)}, "momentum=0 counts as not set.* 0.9 applies to w"),
        (opt.AdaGrad(regularization=[opt.L2Regularization(2)]), {"given_as_zero": ("l2_rate",)}, "l2_rate=0 counts"),
        (opt.Momentum(0.9), {"sparse_update": True}, "visits all of w in spite of sparse_update"),
    ],
)
def test_ignoring_a_parameters_setting_is_told(optimizer, settings, message):
    with pytest.warns(DemitasseWarning, match=message) as caught:
        found = trained(optimizer, **settings)
    assert len(caught) == 1
    np.testing.assert_array_equal(found, trained(optimizer))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: opt.Adam(learning_rate=-1), "Adam: got learning_rate=-1"),
        (lambda: opt.Momentum(1.5), "got momentum=1.5, but needs a number below 1"),
        (lambda: opt.RMSProp(rho=2), "^RMSProp: got rho=2"),
        (lambda: opt.Momentum(regularization=0.1), "needs one L2Regularization"),
        (lambda: opt.Momentum(model_average=0.5), "needs a ModelAverage"),
        (lambda: opt.ModelAverage(0.5, 0), "max_average_window=0"),
        (lambda: scheduled(opt.Momentum, "step"), "needs one of constant, poly"),
        (lambda: scheduled(opt.Momentum, "discexp", 0.1), "a factor and a number of samples"),
        (lambda: scheduled(opt.Momentum, "caffe_poly"), "a number of samples above 0"),
        (lambda: scheduled(opt.Momentum, "manual", args="10;0.1"), "such as '1000:1.0,2000:0.1'"),
        (lambda: trained(scheduled(opt.Momentum, "poly", -2, 0.5)), "no finite rate after 1 samples"),
        (lambda: trained(opt.Momentum(0.9), decay_rate_l1=1), "parameter w: .* L1 needs momentum 0"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ArgumentError, match=message):
        call()


@pytest.mark.filterwarnings("ignore:each step visits")
@pytest.mark.parametrize(
    "optimizer",
    [
        opt.Momentum(learning_rate=RATE, gradient_clipping_threshold=1),
        opt.AdaGrad(learning_rate=RATE),
        opt.Momentum(0.9, regularization=opt.L2Regularization(1)),
        opt.Momentum(model_average=opt.ModelAverage(1)),
        opt.Adam(),
    ],
)
def test_rows_give_the_steps_of_whole_gradients(optimizer):
    w, updater = updater_for(optimizer, sparse_update=True)
    generator, wholes = np.random.default_rng(2), []
    for count in 3, 0, 7, 5, 1:
        ids, values = generator.integers(0, 4, count), generator.standard_normal((count, 3), np.float32)
        updater.apply({"w": RowGradient(dm.tensor(ids), dm.tensor(values), 5)}, 1, 0)
        wholes.append(np.eye(5)[ids].T @ values)
    np.testing.assert_allclose(w, trained(optimizer, wholes), atol=1e-6)


@pytest.mark.parametrize("kind", ["integer_value", "integer_value_sequence", "sparse_float_vector"])
def test_a_step_with_sparse_update_needs_no_memory_of_the_tables_size(kind):
    rows, attr = 200_000, paddle.attr.Param(name="table", sparse_update=True)
    x = paddle.layer.data("x", getattr(paddle.data_type, kind)(rows))
    if kind == "sparse_float_vector":
        out, items = paddle.layer.fc(x, 4, param_attr=attr), [[(5, 2.0), (rows - 1, 1.0)], [(5, 1.0)]]
    elif kind == "integer_value":
        out, items = paddle.layer.embedding(x, 4, param_attr=attr), [5, rows - 1]
    else:
        out, items = paddle.layer.pooling(paddle.layer.embedding(x, 4, param_attr=attr)), [[5], [rows - 1]]
    cost = paddle.layer.square_error_cost(out, paddle.layer.data("y", paddle.data_type.dense_vector(4)))
    parameters, peaks = paddle.parameters.create(cost), []
    before = parameters.get("table")

    def measure(event):
        if isinstance(event, paddle.event.EndIteration):
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.start()

    trainer = paddle.trainer.SGD(cost, parameters, opt.Momentum(learning_rate=RATE))
    try:
        trainer.train(lambda: iter([[(item, [1] * 4) for item in items]] * 3), event_handler=measure)
    finally:
        tracemalloc.stop()
    assert 0 < peaks[-1] < rows
    assert np.flatnonzero((parameters.get("table").reshape(rows, 4) != before).any(1)).tolist() == [5, rows - 1]


def test_only_the_trainers_tar_holds_the_average():
    out = paddle.layer.fc(paddle.layer.data("x", paddle.data_type.dense_vector(1)), 1, name="fc", bias_attr=False)
    cost = paddle.layer.square_error_cost(out, paddle.layer.data("y", paddle.data_type.dense_vector(1)))
    parameters, history, saved = paddle.parameters.create(cost), [], io.BytesIO()

    def note(event):
        if isinstance(event, paddle.event.EndIteration):
            history.append(parameters.get("_fc.w0").item())

    trainer = paddle.trainer.SGD(cost, parameters, opt.Momentum(learning_rate=RATE, model_average=opt.ModelAverage(1)))
    trainer.train(lambda: iter([[([0.5], [0.3])]] * 4), event_handler=note)
    trainer.save_parameter_to_tar(saved)
    loaded = paddle.parameters.Parameters.from_tar(io.BytesIO(saved.getvalue()))
    assert loaded.get("_fc.w0").item() == pytest.approx(np.mean(history))
    assert parameters.get("_fc.w0").item() == history[-1] != history[0]
