"""Learning-rate schedules in programs."""

import math

import numpy as np
import pytest

from demitasse.core.errors import ArgumentError
from demitasse.paddle import fluid
from demitasse.paddle.fluid import layers as L
from demitasse.paddle.fluid.executor import prepared


def users_own():
    step = L.learning_rate_scheduler._decay_step_counter()
    rate = L.create_global_var([1], 0.0, "float32", persistable=True, name="learning_rate")
    with L.Switch() as switch:
        with switch.case(L.floor(step / 2) < 2):
            L.assign(np.float32([0.25]), rate)
        with switch.default():
            L.assign(L.cos(step) / step + 0.5**step, rate)
    return rate


SCHEDULES = {
    "exponential": (lambda: L.exponential_decay(0.1, 3, 0.5, True), lambda t: 0.1 * 0.5 ** (t // 3)),
    "natural": (lambda: L.natural_exp_decay(0.1, 3, 0.5), lambda t: 0.1 * math.exp(-t / 6)),
    "inverse": (lambda: L.inverse_time_decay(0.1, 3, 0.5), lambda t: 0.1 / (1 + t / 6)),
    "polynomial": (lambda: L.polynomial_decay(0.3, 4, 0.1, 0.5), lambda t: 0.1 + 0.2 * max(1 - t / 4, 0) ** 0.5),
    "cycle": (lambda: L.polynomial_decay(1.0, 4, 0, cycle=True), lambda t: 1 - t / (4 if t <= 4 else 8)),
    "cosine": (lambda: L.cosine_decay(0.2, 2, 5), lambda t: 0.1 * (math.cos(t // 2 * math.pi / 5) + 1)),
    "noam": (lambda: L.noam_decay(16, 4, 2.0), lambda t: 0.5 * min((t + 1) ** -0.5, (t + 1) / 8)),
    "warm pieces": (
        lambda: L.linear_lr_warmup(L.piecewise_decay([4, 6], [0.3, 0.2, 0.1]), 3, 0, 0.3),
        lambda t: [0, 0.1, 0.2, 0.3, 0.2, 0.2, 0.1, 0.1][t],
    ),
    "two of a kind": (
        lambda: L.piecewise_decay([2], [0.1, 0.2]) + L.piecewise_decay([4], [0.01, 0.02]),
        lambda t: (0.1 if t < 2 else 0.2) + (0.01 if t < 4 else 0.02),
    ),
    "user's own": (users_own, lambda t: 0.25 if t < 4 else math.cos(t) / t + 0.5**t),
}


def rates_in_training(rate, loss, feed):
    """And whether the last step was one plan."""
    fluid.optimizer.SGD(rate).minimize(loss)
    executor = fluid.Executor()
    executor.run(fluid.default_startup_program())
    rates = [executor.run(feed=feed, fetch_list=[rate])[0].item() for _ in range(8)]
    return rates, prepared(fluid.default_main_program(), fluid.global_scope(), (rate.name,)).plan is not None


@pytest.fixture(autouse=True)
def compiling(monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "always")


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_follows_its_formula_within_one_plan(name):
    build, formula = SCHEDULES[name]
    loss = L.mean(L.fc(fluid.data("x", [2, 2]), 1))
    rates, is_one_plan = rates_in_training(build(), loss, {"x": np.ones((2, 2), "f")})
    np.testing.assert_allclose(rates, list(map(formula, range(8))), rtol=1e-5, atol=1e-7)
    assert is_one_plan


def test_a_static_rnn_trains_in_one_plan():
    x, rnn = fluid.data("x", [3, None, 2]), L.StaticRNN()
    with rnn.step():
        step = rnn.step_input(x)
        state = rnn.memory(shape=[-1, 4], batch_ref=step)
        rnn.update_memory(state, new := L.fc([step, state], 4, act="tanh"))
        rnn.output(new)
    assert rates_in_training(L.noam_decay(16, 4), L.mean(rnn()), {"x": np.ones((3, 2, 2), "f")})[1]


def test_a_test_program_reads_the_schedule_without_advancing_it():
    rate, executor = L.piecewise_decay([1, 2], [3.0, 2.0, 1.0]), fluid.Executor()
    train = fluid.default_main_program()
    test = train.clone(for_test=True)
    executor.run(fluid.default_startup_program())
    found = [executor.run(program, fetch_list=[rate])[0].item() for program in (train, test, test, train, test)]
    assert found == [3, 3, 3, 2, 2]


@pytest.mark.parametrize("build", [lambda: L.piecewise_decay([1], [1.0]), lambda: L.exponential_decay(0.1, 0, 0.5)])
def test_impossible_schedules_raise(build):
    with pytest.raises(ArgumentError, match="_decay got"):
        build()
