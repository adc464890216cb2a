from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest

import demitasse as dm
from demitasse import ArgumentError, optim

RATE, DECAY = 0.1, 0.05

# Each takes a gradient, its slots and the step's number, and gives the direction to move against.


def momentum(g, slots, t):
    slots["v"] = 0.8 * slots["v"] + g
    return slots["v"]


def nesterov(g, slots, t):
    return g + 0.8 * momentum(g, slots, t)


def adagrad(g, slots, t):
    slots["s"] += g**2
    return g / (np.sqrt(slots["s"]) + 1e-3)


def rmsprop(g, slots, t):
    slots["s"] = 0.7 * slots["s"] + 0.3 * g**2
    return momentum(g / (np.sqrt(slots["s"]) + 1e-3), slots, t)


def adadelta(g, slots, t):
    slots["s"] = 0.7 * slots["s"] + 0.3 * g**2
    step = g * np.sqrt(slots["d"] + 1e-3) / np.sqrt(slots["s"] + 1e-3)
    slots["d"] = 0.7 * slots["d"] + 0.3 * step**2
    return step


def adam(g, slots, t):
    slots["m"], slots["v"] = 0.8 * slots["m"] + 0.2 * g, 0.9 * slots["v"] + 0.1 * g**2
    return slots["m"] / (1 - 0.8**t) / (np.sqrt(slots["v"] / (1 - 0.9**t)) + 1e-3)


RECIPES = [
    (optim.SGD, {}, lambda g, slots, t: g),
    (optim.SGD, {"momentum": 0.8}, momentum),
    (optim.Nesterov, {"momentum": 0.8}, nesterov),
    (optim.AdaGrad, {"epsilon": 1e-3}, adagrad),
    (optim.RMSProp, {"rho": 0.7, "epsilon": 1e-3, "momentum": 0.8}, rmsprop),
    (optim.AdaDelta, {"rho": 0.7, "epsilon": 1e-3}, adadelta),
    (optim.Adam, {"beta1": 0.8, "beta2": 0.9, "epsilon": 1e-3}, adam),
    (optim.AdamW, {"beta1": 0.8, "beta2": 0.9, "epsilon": 1e-3}, adam),
]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
@pytest.mark.parametrize(("kind", "options", "direction"), RECIPES)
def test_an_optimizer_follows_its_formula(kind, options, direction, dtype, tolerance):
    generator, slots = np.random.default_rng(0), defaultdict(float)
    w = generator.standard_normal((5, 7))
    variable = dm.Variable(w.astype(dtype))
    optimizer = kind(lambda steps: RATE / (steps + 1), weight_decay=DECAY, clip=optim.ClipByValue(1.5), **options)
    update = dm.compile(lambda g: optimizer.update([variable], [g]))
    for t, g in enumerate(generator.standard_normal((6, 5, 7), dtype), 1):
        update(g)
        g = g.clip(-1.5, 1.5)
        w -= (
            RATE
            / t
            * (direction(g, slots, t) + DECAY * w if kind is optim.AdamW else direction(g + DECAY * w, slots, t))
        )
    np.testing.assert_allclose(variable, w, rtol=tolerance, atol=tolerance)
    assert (optimizer.steps, optimizer.current_rate) == (6, RATE / 7)


@pytest.mark.parametrize("name", ["AdaGrad", "RMSProp", "AdaDelta", "Adam", "AdamW"])
def test_the_defaults_are_pytorchs(name):
    torch = pytest.importorskip("torch")
    ours, theirs = dm.Variable(np.ones(4)), torch.ones(4, dtype=torch.float64)
    optimizer = getattr(optim, name)()
    peer = next(kind for key, kind in vars(torch.optim).items() if key.lower() == name.lower() and key[0].isupper())
    peer = peer([theirs])
    for g in np.random.default_rng(0).standard_normal((5, 4)):
        optimizer.update([ours], [g])
        theirs.grad = torch.tensor(g)
        peer.step()
    np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-12)


@pytest.mark.parametrize(("scale", "expected"), [(0, [0, 0]), (0.1, [0.3, 0.4]), (10, [1.2, 1.6])])
def test_the_global_norm_spans_all_parameters(scale, expected):
    parameters = [dm.Variable(0.0), dm.Variable(0.0)]
    optim.SGD(1, clip=optim.ClipByGlobalNorm(2)).update(parameters, [-3 * scale, -4 * scale])
    assert [w.item() for w in parameters] == pytest.approx(expected)


def test_frozen_parameters_and_those_without_a_gradient_stay():
    parameters = [dm.Variable(1.0), dm.Variable(1.0), dm.Variable(1.0, trainable=False)]
    optim.SGD(0.25, weight_decay=1).update(parameters, [1, None, 1])
    assert [w.item() for w in parameters] == [0.5, 1, 1]


def test_a_new_rate_makes_no_new_plan(monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "auto")
    w, optimizer, plans = dm.Variable(0.0), optim.SGD(1), []
    step = dm.train.Step(lambda: -w, optimizer)
    for optimizer.rate in 1, np.float32(2), lambda steps: 2**steps:
        step()
        plans.append(step.plan)
    assert w.item() == 1 + 2 + 4
    assert plans[0] is plans[1] is plans[2] is not None


def test_each_update_in_one_plan_gets_its_own_rate():
    w, optimizer = dm.Variable(0.0), optim.SGD(lambda steps: 2**steps)
    twice = dm.compile(lambda: [optimizer.update([w], [-1]) for _ in range(2)])
    twice()
    twice()
    assert w.item() == 1 + 2 + 4 + 8


def test_numpy_numbers_as_options_keep_the_fast_kernels(monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "auto")

    def kernels(number):
        w = dm.Variable(np.ones(8, "float32"))
        step = dm.train.Step(lambda: (w * w).sum(), optim.SGD(number(0.1), number(0.9), weight_decay=number(0.1)))
        step()
        return step.plan.kernels

    assert kernels(np.float64) == kernels(float)


def test_a_stage_of_ones_own():
    @dataclass(frozen=True)
    class Delay(optim.Stage):
        offset: float
        slots = ("last",)

        def update(self, g, w, step):
            (slot,) = step.slots(w)
            last = slot.value
            slot.assign(g)
            return last + self.offset

    w, optimizer = dm.Variable(0.0), optim.Optimizer(1, [Delay(-1), optim.ScaleByRate()])
    for g in 10, 100:
        optimizer.update([w], [g])
    assert w.item() == 1 - 9


MISTAKES = [
    (lambda w: optim.SGD([w], lr=0.1), ArgumentError, "SGD: .*parameters are not given"),
    (lambda w: optim.Adam([w]), ArgumentError, r"Adam: got the learning rate \[Variable"),
    (lambda w: optim.SGD(-1), ArgumentError, "learning rate -1"),
    (lambda w: optim.SGD(lambda steps: float("nan")), ArgumentError, "learning rate nan"),
    (lambda w: optim.SGD(0.1, 1), ArgumentError, "momentum=1.0, but needs a number below 1"),
    (lambda w: optim.SGD(0.1, "0.9"), ArgumentError, "momentum='0.9'"),
    (lambda w: optim.SGD(0.1, weight_decay=-1), ArgumentError, "decay=-1"),
    (lambda w: optim.SGD(0.1, clip=1.0), ArgumentError, "ClipByGlobalNorm"),
    (lambda w: setattr(optim.SGD(0.1), "lr", 0.01), ArgumentError, "is its `rate`"),
    (lambda w: optim.Optimizer(1, [optim.Momentum(0.5)] * 2), ArgumentError, "different names"),
    (lambda w: optim.SGD(0.1).update(w, w), ArgumentError, "list of Variables"),
    (lambda w: optim.SGD(0.1).update([w.value], [w]), ArgumentError, "only change Variables"),
    (lambda w: optim.SGD(0.1).update([w], []), ArgumentError, "0 gradients"),
    (lambda w: optim.SGD(0.1).update([w], [1.0]), dm.ShapeError, r"shape \(\), but its parameter has \(2,\)"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(dm.Variable([1.0, 2]))
