"""The rules of `compile`: when it traces again, what it does with state, and when it gives up."""

import inspect
import weakref

import numpy as np
import pytest
from agreement import assert_close, random_array

import demitasse as dm
from demitasse import nn, ops

RNG = np.random.default_rng(0)
ONES = np.ones(3, "f")


def counted(function):
    """Return the compiled function, and a list that grows whenever its Python runs."""
    runs = []
    return dm.compile(lambda *args, **kwargs: runs.append(1) or function(*args, **kwargs)), runs


def test_plans_are_keyed_on_shapes_types_and_python_arguments():
    scaled, runs = counted(lambda x, factor: x * factor)
    for _ in range(2):
        assert scaled(ONES, 2).tolist() == [2, 2, 2]
        assert scaled(ONES, 3).tolist() == [3, 3, 3]
        assert scaled(ONES[:2], 2).tolist() == [2, 2]
        assert scaled(ONES.astype(int), 2).dtype == "int64"
        assert scaled(ONES.astype(int), 2.0).dtype == "float32"
    assert len(runs) == 5


def test_nested_arguments_and_results():
    function = dm.compile(lambda pair, *, named: {"sum": [pair[0] + named["y"], None], "tag": pair[1]})
    for value in 1, 2:
        result = function((value * ONES, "text"), named={"y": ONES})
        assert (result["sum"][0].tolist(), result["sum"][1], result["tag"]) == ([value + 1] * 3, None, "text")
    with pytest.raises(dm.ArgumentError, match="hashable"):
        function((ONES, {1}), named={"y": ONES})


def test_results_are_not_touched_by_later_calls_or_by_changes_to_the_argument():
    state = dm.Variable(ONES)

    @dm.compile
    def function(x):
        old = state.value
        state.assign(state + x)
        return x, old, state.value, x[1:]

    x = ONES.copy()
    first = function(x)
    x[:] = 5
    function(x)
    assert [y.tolist() for y in first] == [[1] * 3, [1] * 3, [2] * 3, [1] * 2]


@pytest.mark.parametrize("array", [np.arange(24.0, dtype="f").reshape(2, 3, 4)[::-1, :, ::2], np.ones((0, 3), "f")])
def test_strided_and_empty_arguments(array):
    np.testing.assert_array_equal(dm.compile(lambda x: (x * 2).sum(0))(array).numpy(), (array * 2).sum(0))


def test_variables_can_swap():
    a, b = dm.Variable(ONES), dm.Variable(2 * ONES)

    @dm.compile
    def swap():
        old = a.value
        a.assign(b)
        b.assign(old)

    swap()
    assert (a.tolist(), b.tolist()) == ([2] * 3, [1] * 3)


def test_a_tensor_read_earlier_survives_an_update_in_place():
    w = dm.Variable(ONES)
    double = dm.compile(lambda: w.assign(w * 2))
    double()
    before, array = w.value, np.asarray(w)[1:]
    double()
    assert (before.tolist(), array.tolist(), w.tolist()) == ([2] * 3, [2] * 2, [4] * 3)


def test_derived_weights_follow_assignments_and_views():
    layer, x = nn.Conv2d(16, 3, bias=False), random_array(RNG, 1, 16, 8, 8)
    compiled = dm.compile(layer)
    first = compiled(x).numpy()
    layer.weight.assign(layer.weight * 2)
    assert_close(compiled(x), 2 * first)
    view = layer.weight.view()
    assert_close(compiled(x), 2 * first)
    view *= 2
    assert_close(compiled(x), 4 * first)
    part = view[:]
    del view
    part *= 2
    del part
    assert_close(compiled(x), 8 * first)
    assert layer.weight._shadow is None  # the cost of watching has ended


def test_training_reads_and_refreshes_a_view():
    def train(viewed):
        dm.seed(0)
        layer = nn.Conv2d(16, 3).build((2, 16, 8, 8))
        step = dm.train.Step(lambda x: (layer(x) ** 2).mean(), dm.optim.SGD(0.1, 0.9))
        view = layer.weight.view() if viewed else None
        for _ in range(2):
            step(np.ones((2, 16, 8, 8), "f"))
            np.multiply(view, 0.5, out=view) if viewed else layer.weight.assign(layer.weight * 0.5)
        return view if viewed else layer.weight.numpy()

    np.testing.assert_array_equal(train(True), train(False))


@pytest.mark.parametrize("mode", ["auto", "never"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_failed_check_assigns_nothing(mode, dtype, monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", mode)
    w = dm.Variable(ONES.astype(dtype))

    @dm.compile
    def function(x):
        w.assign(w + 1)
        ops.check_finite(ops.softmax(x), "the result")

    function(ONES)
    with pytest.raises(dm.NonFiniteError, match="the result holds nan"):
        function(ONES * np.nan)
    assert w.tolist() == [2] * 3


def test_a_module_s_attributes_and_mode_choose_the_plan():
    model = nn.Sequential(nn.LeakyReLU(0.5), nn.Dropout(1.0))
    compiled, runs = counted(model)
    for _ in range(2):
        model.train()
        assert compiled(-ONES).tolist() == [0] * 3
        model.eval()
        assert compiled(-ONES).tolist() == [-0.5] * 3
    assert len(runs) == 2
    model[0].slope = 0.25
    assert compiled(-ONES).tolist() == [-0.25] * 3


def test_a_mode_that_is_a_property_is_watched_too():
    modes = [True]

    class Following(nn.Module):
        training = property(lambda self: modes[-1])

        def forward(self, x):
            return x * self.training

    function = dm.compile(Following())
    assert [function(np.float32(3)).item() for _ in range(2)] == [3, 3]
    modes.append(False)
    assert function(np.float32(3)).item() == 0


def test_a_plan_follows_a_variable_that_has_moved_and_keeps_no_large_memory():
    for size in 3, 100_000:
        w = dm.Variable(np.ones(size, "f"))
        total = dm.compile(lambda x, w=w: (x * w).sum())
        assert [total(np.ones(size, "f")).item() for _ in range(2)] == [size, size]
        left = weakref.ref(w._memory)
        w.assign(np.full(size, 2))
        assert size == 3 or left() is None
        assert total(np.ones(size, "f")).item() == 2 * size


def test_a_compiled_method_sees_its_module_change():
    class Stack(nn.Module):
        def __init__(self):
            self.factors = [2.0]

        @dm.compile
        def scaled(self, x):
            return x * float(np.prod(self.factors))

    stack = Stack()
    assert stack.scaled(ONES).tolist() == [2] * 3
    stack.factors.append(3.0)
    assert stack.scaled(ONES).tolist() == [6] * 3


def test_a_module_that_is_read_but_never_called_is_watched_too():
    holder = nn.Module()
    holder.head, holder.temperature = nn.LeakyReLU(0.5), 2.0
    function = dm.compile(lambda x: holder.head(x) / holder.temperature)
    assert function(-ONES).tolist() == [-0.25] * 3
    holder.temperature = 4.0
    assert function(-ONES).tolist() == [-0.125] * 3
    holder.head = nn.ReLU()
    assert function(-ONES).tolist() == [0] * 3


def test_reading_a_value_goes_on_eagerly_once_and_names_the_line():
    total, runs = dm.Variable(0.0), []

    @dm.compile
    def branching(x):
        runs.append(inspect.currentframe().f_lineno + 2)
        total.assign(total + x.sum())
        return x * 2 if total > 4 else x

    with pytest.warns(dm.DemitasseWarning, match="reads a tensor's values") as caught:
        assert branching(ONES).tolist() == [1] * 3
    assert (caught[0].filename, caught[0].lineno) == (__file__, runs[0])
    assert branching(ONES).tolist() == [2] * 3
    assert (len(runs), float(total), branching.plan) == (2, 6, None)


def test_gradients_pass_through_a_trace_that_was_given_up():
    w = dm.Variable(2 * ONES)
    function = dm.compile(lambda x: (x * w)[(x * w) > 5].sum())
    for _ in range(2):
        dx, dw = dm.grad(lambda x: function(x * 1), wrt=(0, w))(np.float32([1, 3, 4]))
        assert (dx.tolist(), dw.tolist()) == ([0, 2, 2], [0, 3, 4])


def test_a_tensor_that_escapes_a_trace_says_so():
    escaped = []
    dm.compile(lambda x: escaped.append(x + 1))(ONES)
    for use in escaped[0].numpy, dm.compile(lambda: escaped[0] * 2):
        with pytest.raises(dm.ArgumentError, match="made while a compiled function was traced"):
            use()


def test_a_siamese_net_keeps_each_call_s_values():
    model = nn.Sequential(nn.Conv2d(16, 3), nn.BatchNorm(), nn.Tanh(), nn.Flatten(), nn.Linear(4)).build((4, 16, 8, 8))
    a, b = random_array(RNG, 4, 16, 8, 8), random_array(RNG, 4, 16, 8, 8)
    compiled = dm.compile(model)
    got, want = (dm.grad(lambda f=f: (f(a) * f(b)).sum(), model.parameters())() for f in (compiled, model))
    assert compiled.plan.segments == 1
    for place in 0, 2, 3, 4, 5:  # batch norm cancels the convolution's bias
        assert_close(got[place], want[place], 1e-4)


def test_a_captured_tensor_gets_its_gradient():
    assert dm.grad(lambda w: dm.compile(lambda x: (x * w * w).sum())(ONES))(3 * ONES).tolist() == [6] * 3


def test_shapes_that_keep_changing_run_eagerly_unless_told_otherwise(monkeypatch):
    def plans():
        function = dm.compile(lambda x: x + 1)
        return [function(np.ones(size, "f")).size and function.plan is not None for size in [*range(1, 13), 12]]

    assert plans() == [True] * 8 + [False] * 4 + [True]
    monkeypatch.setenv("DEMITASSE_COMPILE", "always")
    assert all(plans())
    monkeypatch.setenv("DEMITASSE_COMPILE", "never")
    assert not any(plans())
    monkeypatch.setenv("DEMITASSE_COMPILE", "sometimes")
    with pytest.raises(dm.ArgumentError, match="auto, always or never"):
        plans()


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "always")
    function, runs = counted(lambda x, n: x + n)
    for n in [*range(40), 39, 0]:
        function(ONES, n)
    assert len(runs) == 41
