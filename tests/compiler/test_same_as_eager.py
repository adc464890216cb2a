"""Corners in which a plan could part from its function. Each runs compiled and eagerly, against the right value."""

import numpy as np
import pytest

import demitasse as dm
from demitasse import nn, ops


@pytest.fixture(autouse=True, params=["auto", "never"])
def mode(request, monkeypatch, default_compile_mode):
    monkeypatch.setenv("DEMITASSE_COMPILE", request.param)


def test_a_kernel_s_output_is_summed_before_an_assigned_value_takes_its_place():
    v, eye = dm.Variable(np.full((2, 2), 100, "f")), np.eye(2, dtype="f")

    @dm.compile
    def function(x, w):
        h = x @ w
        new = h + v
        v.assign(new)
        return new, h.sum(0)

    assert function(eye, eye)[1].tolist() == [1, 1]


def test_gradients_for_values_inside_a_compiled_call():
    @dm.compile
    def function(x):
        h = dm.tap("h", x * 2)
        return h + 1, ((h + 1) * h).sum()

    x = dm.tensor([1.0, 2.0])
    with dm.record(), dm.observe("h") as seen:
        shifted, total = function(x)
        loss = total + shifted.sum()
    assert dm.vjp([loss], [1], [seen["h"]])[0].tolist() == [6, 10]
    assert [g.tolist() for g in dm.vjp([loss], [1], [seen["h"], x])] == [[6, 10], [12, 20]]


def test_a_gradient_for_one_result_counts_the_results_made_from_it():
    with dm.record():
        h, total = dm.compile(lambda x: (h := x * 2, (h * h).sum()))(dm.tensor([1.0, 2.0]))
        loss = total + h.sum()
    assert dm.vjp([loss], [1], [h])[0].tolist() == [5, 9]


def test_items_and_keys_of_a_module_s_containers_are_watched():
    holder = nn.Module()
    holder.factors = {"a": [None]}
    function = dm.compile(lambda x: x * next(iter(holder.factors.values()))[0] * len(next(iter(holder.factors))))
    for number in range(8):
        holder.factors["a"][0] = np.float32(number)
        assert function(np.float32(1)).item() == number
    holder.factors["abc"] = holder.factors.pop("a")
    assert function(np.float32(1)).item() == 21


def test_no_gradient_passes_through_an_assignment():
    target = dm.Variable(0.0, trainable=False)
    assert dm.grad(dm.compile(lambda x: target.assign(x) or target * x))(3.0).item() == 3


def test_a_tensor_read_while_a_plan_runs_keeps_its_values():
    w, kept = dm.Variable(1.0), []

    @dm.compile
    def function():
        ops.python_call(lambda: kept.append(w.value), [], [])
        w.assign(w + 1)

    function(), function()
    assert [x.item() for x in kept] == [1, 2]


def test_a_variable_made_inside_starts_anew_at_each_call():
    @dm.compile
    def function(x):
        total = dm.Variable(0.0)
        total.assign(total + x)
        return total.value

    assert [function(np.float32(1)).item() for _ in range(4)] == [1] * 4


def test_a_view_given_as_an_argument_keeps_its_values_for_the_call():
    a, b = dm.Variable([1.0]), dm.Variable([0.0])
    dm.compile(lambda x: a.assign(a + 10) or b.assign(x))(a.view()[:])
    assert (a.item(), b.item()) == (11, 1)


def test_arguments_keep_their_identity():
    v, t = dm.Variable(3.0), dm.tensor(3.0)
    square = dm.compile(lambda x: dm.grad(lambda: x * x, wrt=v)())
    assert (square(v.value).item(), square(t).item()) == (6, 0)

    @dm.compile
    def slope(a, b):
        with dm.record():
            y = a * b
        return dm.vjp([y], [1], [a])[0]

    assert (slope(t, t).item(), slope(t, dm.tensor(3.0)).item()) == (6, 3)


def test_a_mode_that_the_function_changes():
    layer = nn.Dropout(1.0)
    function = dm.compile(lambda x: (layer(x), layer.eval())[0])
    assert [function(np.float32(1)).item() for _ in range(3)] == [0, 1, 1]


@pytest.mark.parametrize("reads_a_value", [False, True])
@pytest.mark.filterwarnings("ignore:.*runs eagerly")
def test_an_inner_call_that_raises_is_undone(reads_a_value):
    w = dm.Variable(0.0)

    @dm.compile
    def inner():
        w.assign(w + 10)
        raise KeyError(float(w) if reads_a_value else None)

    @dm.compile
    def outer():
        w.assign(w + 1)
        with pytest.raises(KeyError):
            inner()

    outer()
    assert w.item() == 1


def test_the_sign_of_a_zero_argument():
    function = dm.compile(lambda x, zero: x / zero)
    assert [function(np.float32(1), zero).item() for zero in (0.0, -0.0)] == [np.inf, -np.inf]


def test_options_beyond_the_kernels_are_refused_by_name():
    x = np.ones((1, 2, 4, 4), "f")
    with pytest.raises(dm.ArgumentError, match="stride, dilation or padding of 1073741824"):
        ops.max_pool(x, 2, stride=2**30)
    with pytest.raises(dm.ShapeError, match="beyond what the kernels can hold"):
        dm.compile(nn.Sequential(nn.ReLU(), nn.Conv2d(2, 3, dilation=20000, padding="same")))(x)
    with pytest.raises(dm.RangeError, match="got the index -1"):
        dm.compile(lambda labels: ops.check_range(labels, 2**41))(np.array([-1]))
