import gc
import weakref

import numpy as np
import pytest

import demitasse as dm
from demitasse import nn, ops, optim


def numbers(gradients):
    return [None if g is None else g.item() for g in gradients]


def test_vjp_reaches_intermediates_and_can_be_repeated():
    x, w, unused = dm.tensor(3.0), dm.Variable(2.0), dm.tensor(1.0)
    with dm.record():
        h = x * w
        y = h * h + w
    for _ in range(2):
        assert numbers(dm.vjp([y], [1], [x, w, h, y, unused])) == [24, 37, 12, 1, None]
    assert numbers(dm.vjp([y, h], [2, 10], [x])) == [2 * 24 + 10 * 2]


def test_vjp_is_itself_recorded():
    x = dm.tensor(2.0)
    found = []
    with dm.record():
        y = x * x * x
        for _ in range(3):
            (y,) = dm.vjp([y], [1], [x])
            found.append(y.item())
    assert found == [12, 12, 6]


def test_recording_can_be_paused():
    x = dm.tensor(3.0)
    with dm.record():
        with dm.record(False):
            constant = x * x
        y = constant * x
    assert numbers(dm.vjp([y], [1], [x])) == [9]


def test_gradients_use_the_values_that_a_variable_had():
    x, w = dm.tensor(3.0), dm.Variable(2.0)
    with dm.record():
        y = x * w
    w.assign(100)
    assert numbers(dm.vjp([y], [1], [x])) == [2]


def test_grad_takes_the_form_of_wrt():
    w, unused = dm.Variable(2.0), dm.Variable([1.0, 1])
    both = dm.value_and_grad(lambda a, b: (a * b * b * w, "extra"), {"b": 1, "rest": (w, unused)})
    (value, extra), gradients = both(3.0, 5.0)
    assert (value.item(), extra, gradients["b"].item()) == (150, "extra", 60)
    assert [g.tolist() for g in gradients["rest"]] == [75, [0, 0]]


def test_grad_tells_an_argument_from_other_uses_of_its_tensor():
    x = dm.tensor(3.0)
    assert dm.grad(lambda a, b: a * b * x)(x, x).item() == 9
    assert dm.grad(lambda a: a * dm.grad(lambda b: a + b)(a))(x).item() == 1


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: dm.vjp([x * x], [x], [x]), dm.ArgumentError, "not recorded"),
        (lambda x: dm.vjp(x, x, x), dm.ArgumentError, "three lists"),
        (lambda x: dm.vjp([x], 1.0, [x]), dm.ArgumentError, "three lists"),
        (lambda x: dm.vjp([x], [1.0], [x]), dm.ShapeError, r"seed of shape \(\), but needs its output's, \(2,\)"),
        (lambda x: dm.grad(x.sum()), dm.ArgumentError, "needs the function"),
        (lambda x: dm.grad(ops.exp)(x), dm.ShapeError, "needs one number"),
        (lambda x: dm.grad(ops.sum)([1, 2]), dm.DTypeError, "int64"),
        (lambda x: dm.grad(ops.sum, 1)(x), dm.ArgumentError, "positions below 1"),
        (lambda x: dm.grad(lambda x: float(x.sum()))(x), dm.DTypeError, "result of type float"),
        (lambda x: dm.grad(np.sum)(x), dm.DTypeError, "made by ops"),
    ],
)
def test_a_mistake_is_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(ops.ones(2))


@pytest.mark.parametrize("wrap", [lambda function: function, dm.compile], ids=["eager", "compiled"])
def test_intermediates_are_freed_without_the_garbage_collector(wrap):
    x, function = dm.Variable(np.ones((4, 4), "float32")), wrap(lambda x: ops.tanh(x @ x))
    gc.disable()
    try:
        with dm.record():
            h = function(x)
            y = ops.softmax(h).max()
        array = weakref.ref(h._array())
        dm.vjp([y], [1], [x])
        del h
        assert array() is not None
        del y
        assert array() is None
    finally:
        gc.enable()


def test_3000_layers_need_no_recursion():
    weight = dm.Variable(2.0)
    model = nn.Sequential(lambda x: x * weight, *(nn.ReLU() for _ in range(3000)))
    assert dm.grad(lambda x: model(x).sum())(np.float32([1, -1])).tolist() == [2, 0]
    dm.train.Step(lambda x: model(x).sum(), optim.SGD(0.5))(np.float32([1, -1]))
    assert weight.item() == 1.5
