"""A function gives the same results with `dygraph.compile` as without."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

from demitasse.core.errors import DemitasseWarning, RangeError
from demitasse.paddle import fluid
from demitasse.paddle.fluid import dygraph, layers


@pytest.fixture(autouse=True)
def compiling(monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "auto")


def batch(number, wanting=False):
    generator = np.random.default_rng(number)
    x = dygraph.to_variable(generator.standard_normal((5, 3), "float32"))
    x.stop_gradient = not wanting
    return x, dygraph.to_variable(generator.integers(0, 2, (5, 1)))


class Learner:
    def __init__(self):
        hidden = dygraph.Linear(3, 4, bias_attr=False), dygraph.BatchNorm(4, act="tanh"), dygraph.Dropout(0.3)
        self.net = dygraph.Sequential(*hidden, dygraph.Linear(4, 2))
        self.optimizer = fluid.optimizer.Adam(
            layers.exponential_decay(0.05, 1, 0.7),
            parameter_list=self.net.parameters(),
            regularization=fluid.regularizer.L2Decay(0.01),
            grad_clip=fluid.clip.GradientClipByGlobalNorm(0.5),
        )

    def loss(self, x, labels):
        return layers.mean(layers.softmax_with_cross_entropy(self.net(x), labels))

    def gradients(self, x, labels):
        (loss := self.loss(x, labels)).backward()
        return loss

    def step(self, x, labels):
        loss = self.gradients(x, labels)
        self.optimizer.minimize(loss)
        self.net.clear_gradients()
        return loss

    def everything(self):
        return [y for p in self.net.parameters() for y in (p.numpy(), p.gradient())]


def compare(scenario, planned=True, warning=None):
    """`scenario(learner, wrap)` yields values, and wraps its functions. Returns how often their Python ran."""
    made, calls = [], []

    def wrap(function):
        made.append(dygraph.compile(lambda *args, **kwargs: (calls.append(1), function(*args, **kwargs))[1]))
        return made[-1]

    def run(wrap):
        with dygraph.guard():
            fluid.default_main_program().random_seed = 3
            learner = Learner()
            return [None if y is None else np.array(y) for y in scenario(learner, wrap)] + learner.everything()

    expected = run(lambda function: function)
    with pytest.warns(DemitasseWarning, match=warning) if warning else warnings.catch_warnings():
        found = run(wrap)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours is None if theirs is None else assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5) is None
    assert all((function.plan is not None) == planned for function in made)
    return len(calls)


def test_a_whole_step():
    def scenario(learner, wrap):
        step = wrap(learner.step)
        for number in range(5):
            yield step(*batch(number))
            yield learner.optimizer.current_step_lr()

    assert compare(scenario) <= 2


def test_gradients_are_left_for_an_update_outside():
    def scenario(learner, wrap):
        gradients = wrap(learner.gradients)
        for number in range(3):
            learner.optimizer.minimize(loss := gradients(*batch(number)))
            yield from (loss.gradient(), *learner.everything())

    assert compare(scenario) == 1


def test_a_forward_pass_in_both_modes():
    def scenario(learner, wrap):
        forward = wrap(lambda x, gain: {"y": learner.net(x) * gain, "same": x, "fixed": x.detach() * 2})
        for number in range(3):
            learner.net.train()
            x, _ = batch(number, wanting=True)
            out = forward(layers.tanh(x), gain=np.float32(2))
            (out["y"] + layers.mean(out["same"] * out["fixed"])).backward()
            learner.optimizer.minimize(out["y"])
            yield from (out["y"], out["y"].gradient(), x.gradient(), out["fixed"].stop_gradient)
            learner.net.eval()
            y = forward(batch(number)[0], gain=2)["y"]
            yield from (y, y.stop_gradient)

    assert compare(scenario) == 2


def test_what_changes_between_calls_is_noticed():
    def scenario(learner, wrap):
        scale = dygraph.to_variable(np.ones(1, "float32"))
        step, last = wrap(lambda x, labels: learner.step(x * scale, labels)), learner.net[3]
        changes = [
            lambda: None,
            lambda: scale.set_value(np.full(1, -3, "float32")),
            lambda: last.weight.set_value(np.ones((4, 2), "float32")),
            lambda: setattr(last.weight, "trainable", False),
            lambda: setattr(last.bias, "stop_gradient", True),
            lambda: last.register_forward_post_hook(lambda layer, inputs, y: 2 * y),
            lambda: learner.net.add_sublayer("more", dygraph.Linear(2, 2)),
        ]
        for number, change in enumerate(changes):
            change()
            yield step(*batch(number))
        yield step(*batch(0))

    compare(scenario)


def test_a_gradient_penalty_and_a_shape_that_is_computed():
    def scenario(learner, wrap):
        @wrap
        def step(x):
            x = layers.reshape(x, [layers.shape(x)[0], 3])
            x.stop_gradient = False
            (slope,) = dygraph.grad(layers.tanh(learner.net[0](x)), x, create_graph=True)
            (loss := layers.mean(slope * slope)).backward()
            learner.optimizer.minimize(loss)
            return loss

        return [step(batch(number)[0]) for number in range(3)]

    assert compare(scenario) <= 2


def test_a_sparse_table():
    def scenario(learner, wrap):
        table = dygraph.Embedding([6, 3], is_sparse=True)
        optimizer = fluid.optimizer.SGD(0.5, parameter_list=table.parameters())

        @wrap
        def step(ids):
            (loss := layers.square(table(ids))).backward()
            optimizer.minimize(loss)

        for number in range(3):
            step(batch(number)[1])
            yield from (table.weight, *table.weight.gradient())

    compare(scenario)


def test_a_layer_that_builds_itself_at_the_first_call():
    class Lazy(dygraph.Layer):
        def _build_once(self, x):
            self.gain = self.create_parameter(x.shape[1:])

        def forward(self, x):
            return x * self.gain

    def scenario(learner, wrap):
        forward = wrap(layer := Lazy())
        for number in range(3):
            (y := forward(layers.dropout(batch(number)[0], 0.5))).backward()
            yield from (y, layer.gain.gradient())

    assert compare(scenario) == 2


def _reads(learner, x, labels):
    return learner.step(x if layers.mean(x) > 0 else -x, labels)


def _keeps(learner, x, labels):
    learner.net.memory = x + getattr(learner.net, "memory", 0)
    return learner.step(learner.net.memory, labels)


def _writes(learner, x, labels):
    return learner.step(layers.assign(2 * x, x), labels)


def _asks(learner, x, labels):
    x.stop_gradient = False
    return learner.step(x, labels)


@pytest.mark.parametrize(
    ("function", "wanting", "reason"),
    [
        (_reads, False, "reads a tensor's values"),
        (_keeps, False, "attribute memory"),
        (_writes, False, "writes to an argument"),
        (_asks, False, "changes its stop_gradient"),
        (Learner.step, True, "an argument without stop_gradient"),
    ],
)
def test_what_a_plan_could_not_repeat_runs_uncompiled(function, wanting, reason):
    def scenario(learner, wrap):
        step = wrap(function)
        for number in range(3):
            x, labels = batch(number, wanting)
            yield from (step(learner, x, labels), x, x.gradient())

    assert compare(scenario, planned=False, warning=reason) == 3


def test_gradients_from_outside_are_not_baked_in():
    def scenario(learner, wrap):
        update = wrap(learner.optimizer.minimize)
        for number in range(3):
            update(learner.gradients(*batch(number)).detach())
            yield from learner.everything()

    compare(scenario, planned=False, warning="a gradient that was computed before it")


def test_a_step_that_raises_changes_nothing():
    with dygraph.guard():
        learner = Learner()
        step, (x, labels) = dygraph.compile(learner.step), batch(0)
        for _ in range(2):
            before = learner.everything()
            with pytest.raises(RangeError, match=r"test_dygraph_compile.py:\d+"):
                step(x.numpy(), np.full((5, 1), 9))
            np.testing.assert_equal(learner.everything(), before)
            step(x, labels)
