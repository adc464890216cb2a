import numpy as np
import pytest

import demitasse as dm
from demitasse import nn, ops, optim
from demitasse.train import Step

X, LABELS = np.random.default_rng(0).standard_normal((8, 3, 6, 6), "float32"), np.arange(8) % 3


def classifier(*middle, **options):
    dm.seed(0)
    model = nn.Sequential(nn.Conv2d(4, 3), *(make() for make in middle), nn.ReLU(), nn.Flatten(), nn.Linear(3))
    optimizer = optim.SGD(0.1, 0.9, weight_decay=0.01)
    return model, Step(lambda x, labels: nn.cross_entropy(model(x), labels), optimizer, **options)


def state(model):
    """All its floats, in one array."""
    return np.concatenate([v.numpy().ravel() for v in model.named_variables().values() if v.dtype.kind == "f"])


def test_three_parts_equal_the_whole():
    def halve(gradients):
        return [g / 2 for g in gradients]

    (whole_model, whole), (model, parts) = (classifier(nn.BatchNorm, nn.Dropout, reduce=halve) for _ in range(2))
    for _ in range(3):
        assert parts.accumulate(X, LABELS).item() == pytest.approx(whole(X, LABELS).item(), rel=1e-6)
        parts.apply()
    np.testing.assert_allclose(state(model), state(whole_model), atol=1e-6, rtol=0)


def test_two_half_batches_equal_one_batch():
    (whole_model, whole), (model, parts) = classifier(), classifier()
    for _ in range(3):
        whole(X, LABELS)
        parts.accumulate(X[:4], LABELS[:4])
        parts(X[4:], LABELS[4:])
    np.testing.assert_allclose(state(model), state(whole_model), atol=1e-6, rtol=0)


def test_gradients_can_be_read_and_assigned_between_the_parts():
    w = dm.Variable(3.0)
    step = Step(lambda: w * w, optim.SGD(1), reduce=lambda gradients: [10 * g for g in gradients])
    step.accumulate()
    assert step.gradients[w].item() == 6
    step.gradients[w].assign(np.inf)
    with pytest.raises(dm.NonFiniteError, match="combined gradient holds inf"):
        step.apply()
    step.gradients[w].assign(0.5)
    step.apply()
    assert (w.item(), step.gradients[w].item()) == (3 - 5, 0)


def test_a_parameter_that_a_step_does_not_reach_stays():
    weights = [dm.Variable(1.0), dm.Variable(1.0)]
    step = Step(lambda which: weights[which] * 1, optim.SGD(0.25, momentum=0.5))
    for which in 0, 1:
        step.accumulate(which)
        step.apply()
    assert [w.item() for w in weights] == [0.75, 0.75]


def test_freezing_takes_effect_at_the_next_step():
    model, step = classifier()
    step(X, LABELS)
    frozen, head = state(model[0].freeze()), state(model[-1])
    step(X, LABELS)
    assert (state(model[0]) == frozen).all() and (state(model[-1]) != head).any()


@pytest.mark.parametrize("part", ["__call__", "accumulate"])
@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [((X, LABELS + 1), dm.RangeError, "label 3"), ((X * np.nan, LABELS), dm.NonFiniteError, "the loss holds nan")],
)
def test_a_bad_batch_leaves_no_trace(batch, error, message, part):
    (model, step), (twin, unharmed) = (classifier(nn.BatchNorm, nn.Dropout) for _ in range(2))
    for _ in range(2):  # before any plan exists, and with one
        with pytest.raises(error, match=message):
            getattr(step, part)(*batch)
        for each in step, unharmed:
            getattr(each, part)(X, LABELS)
    assert step(X, LABELS).item() == unharmed(X, LABELS).item()
    np.testing.assert_array_equal(state(model), state(twin))


def test_a_gradient_that_is_not_finite_names_its_layer():
    model = nn.Sequential(nn.Linear(1, init=nn.init.zeros), ops.sqrt)
    with pytest.raises(dm.NonFiniteError, match=r"layer 0 \(Linear\): a gradient holds inf"):
        Step(lambda x: model(x).sum(), optim.SGD(1))(ops.ones((1, 1)))
    assert state(model).tolist() == [0, 0]


MISTAKES = [
    (lambda w: Step(lambda: w * w, optim.SGD(1))(), dm.ShapeError, r"the loss has the shape \(2,\)"),
    (lambda w: Step(lambda: w.sum().item(), optim.SGD(1))(), dm.ShapeError, "a float"),
    (lambda w: Step(lambda: ops.stop_gradient(w).sum(), optim.SGD(1))(), dm.ArgumentError, "nothing would be learnt"),
    (lambda w: Step(w.sum, optim.SGD), dm.ArgumentError, r"optim.SGD\(0.1\)"),
    (lambda w: Step(w.sum(), optim.SGD(1)), dm.ArgumentError, "needs functions"),
    (lambda w: Step(w.sum, optim.SGD(1)).apply(), dm.ArgumentError, "call `accumulate` first"),
    (lambda w: Step(w.sum, optim.SGD(1), reduce=lambda _: None)(), dm.ArgumentError, "result of reduce"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(dm.Variable([1.0, 2]))
