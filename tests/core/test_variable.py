import copy
import pickle

import numpy as np
import pytest

import demitasse as dm
from demitasse import ops
from demitasse.core.variable import transaction


def doubler(variable):
    return dm.compile(lambda: variable.assign(variable * 2))


def test_assign_keeps_shape_and_type():
    v = dm.Variable([1.0, 2])
    v.assign(np.int64([3, 4]))
    assert (v.tolist(), v.dtype) == ([3, 4], "float32")
    with pytest.raises(dm.ShapeError, match=r"shape \(\), but the Variable has \(2,\)"):
        v.assign(0)


def test_only_floats_are_trainable():
    assert dm.Variable(1.0).trainable and not dm.Variable(1).trainable
    with pytest.raises(dm.DTypeError, match="int64, but needs floats"):
        dm.Variable(1, trainable=True)


def test_an_in_place_operator_is_refused_rather_than_rebinding_the_name():
    v = dm.Variable(1.0)
    with pytest.raises(dm.DTypeError, match="assign"):
        v -= 1


def test_it_shares_nothing_with_the_arrays_that_it_was_given():
    source = np.ones(2, "float32")
    made, assigned = dm.Variable(source), dm.Variable([0.0, 0])
    assigned.assign(source)
    source[:] = 7
    assert made.tolist() == assigned.tolist() == [1, 1]


@pytest.mark.parametrize("viewed", [False, True])
def test_what_was_read_keeps_its_values(viewed):
    v = dm.Variable([1.0, 2])
    view, double = v.view() if viewed else None, doubler(v)
    tensor, part = v.value, np.asarray(v)[1:]
    double()
    later = v.value
    v.assign([0, 0])
    assert (tensor.tolist(), part.tolist(), later.tolist()) == ([1, 2], [2], [2, 4])
    assert view is None or view.tolist() == [0, 0]


def test_a_view_and_its_variable_see_each_other():
    v = dm.Variable(np.ones((2, 2), "float32"))
    before, row = v.value, v.view()[1]
    row[:] = 3
    doubler(v)()
    assert (before.tolist(), v.tolist(), row.tolist()) == ([[1, 1], [1, 1]], [[2, 2], [6, 6]], [6, 6])


def test_weights_derived_by_a_plan_follow_a_view_even_after_it_is_gone():
    weight, x = dm.Variable(np.ones((16, 16, 3, 3), "float32")), np.ones((1, 16, 8, 8), "float32")
    mean = dm.compile(lambda x: ops.conv(x, weight).mean() / (16 * 9))
    found = [mean(x).item()]
    view = weight.view()
    for value in 2, 3:
        view[...] = value
        found.append(mean(x).item())
    view[...] = 4
    del view
    found.append(mean(x).item())
    weight.view()[...] = 5
    assert [*found, mean(x).item()] == pytest.approx([1, 2, 3, 4, 5], rel=1e-4)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))])
@pytest.mark.parametrize("viewed", [False, True])
def test_a_copy_is_independent(duplicate, viewed):
    v = dm.Variable([1.0, 2], trainable=False)
    view = v.view() if viewed else None
    twin = duplicate(v)
    doubler(twin)()
    assert (v.tolist(), twin.tolist(), twin.trainable) == ([1, 2], [2, 4], False)
    assert view is None or view.tolist() == [1, 2]


def test_a_failed_transaction_undoes_inner_ones_too():
    a, b = dm.Variable(1.0), dm.Variable(1.0)
    with pytest.raises(KeyboardInterrupt), transaction():
        a.assign(2)
        with transaction():
            a.assign(3)
            doubler(b)()
        raise KeyboardInterrupt
    assert (a.item(), b.item()) == (1, 1)
