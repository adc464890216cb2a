import numpy as np
import pytest
from numpy.testing import assert_array_equal

import demitasse as dm
from demitasse.core import changes
from demitasse.core.changes import Watch
from demitasse.core.pins import Pinned, Pins, standing_in


def ones():
    return dm.Variable(np.ones(3, np.float32))


CHANGES = {
    "assign": lambda w: w.assign(w + 1),
    "plan": lambda w: dm.compile(lambda: w.assign(w + 1))(),
    "view": lambda w: w.view().fill(2),
}
each_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)


@each_change
@pytest.mark.parametrize("is_viewed", [False, True])
def test_a_pinned_value_stays(change, is_viewed):
    w = ones()
    view = w.view() if is_viewed else None
    pinned = Pinned([w])
    change(w)
    assert_array_equal(pinned[w], [1, 1, 1])
    assert_array_equal(view if is_viewed else w, [2, 2, 2])


def test_values_can_be_pinned_under_other_variables():
    w, slot = ones(), dm.Variable(np.zeros(3, np.float32))
    pinned = Pinned([slot], [w])
    assert list(map(id, pinned)) == [id(w)]
    assert_array_equal(pinned[w], [0, 0, 0])


@each_change
def test_pins_are_taken_anew_only_after_a_change_of_their_own(change):
    w = ones()
    pins = Pins([w, w])
    first = pins.take()
    change(ones())
    assert pins.take() is first
    change(w)
    assert_array_equal([first[w], pins.take()[w]], [[1, 1, 1], [2, 2, 2]])


def test_pins_see_writes_through_a_view_that_lives_or_has_died():
    w = ones()
    pins, view = Pins([w]), w.view()
    first = pins.take()
    assert pins.take() is first
    view[0] = 2
    assert_array_equal(pins.take()[w], [2, 1, 1])
    view[1] = 3
    del view
    assert_array_equal(pins.take()[w], [2, 3, 1])


def test_released_pins_cost_no_copy():
    w = ones()
    pins, memory = Pins([w]), w._memory
    pins.take()
    pins.release()
    assert np.shares_memory(w.view(), memory)
    assert_array_equal(pins.take()[w], [1, 1, 1])


@pytest.mark.parametrize("wrap", [lambda function: function, dm.compile], ids=["eager", "compiled"])
def test_stand_ins_are_read_and_assigned_instead_of_the_variables(wrap):
    w, other = ones(), ones()

    @wrap
    def count(start):
        values = {w: start}
        with standing_in(values):
            w.assign(w + 1)
            other.assign(10 * w)
            total = w + other
        return total, values[w], w + other

    for start in 2, 4:
        results = count(dm.tensor(np.full(3, start, np.float32)))
        assert_array_equal(np.array(results)[:, 0], [11 * (start + 1), start, 2])


def test_a_watch_looks_only_when_something_may_have_changed(monkeypatch):
    monkeypatch.setattr(changes.VALUES, "views", set())  # earlier tests' views may still live
    w, looks = ones(), []
    watch = Watch(lambda: looks.append(None) or len(looks), changes.VALUES)
    assert [watch(), watch()] == [1, 1]
    w.assign(w + 1)
    assert [watch(), watch()] == [2, 2]
    w.trainable = False
    assert [watch(), watch()] == [3, 3]
    view = w.view()
    assert [watch(), watch()] == [4, 5]
    del view
    assert [watch(), watch()] == [6, 6]


def test_a_watch_on_the_structure_ignores_new_values_and_views():
    w, optimizer, looks = ones(), dm.optim.SGD(0.1), []
    watch = Watch(lambda: looks.append(None) or len(looks), changes.STRUCTURE)
    assert watch() == 1
    w.assign(w + 1)
    optimizer.rate = 0.2
    view = w.view()
    assert [watch(), watch()] == [1, 1]
    del view
    w.trainable = False
    assert watch() == 2
    w._convert(np.dtype("float64"))
    assert watch() == 3
    optimizer.stages = ()
    assert watch() == 4
