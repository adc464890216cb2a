import json
import threading

import numpy as np
import pytest

import demitasse as dm
from demitasse import nn, ops, optim

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def flops_of(function, *arguments):
    with dm.profile() as profile:
        function(*arguments)
    return sum(entry.kernel.flops * entry.calls for entry in profile.kernels)


@pytest.fixture
def step():
    model = nn.Sequential(nn.Conv2d(8, 5), nn.BatchNorm(), nn.ReLU(), nn.GlobalAvgPool(), nn.Linear(3))
    step = dm.train.Step(lambda x, y: nn.cross_entropy(model(x), y), optim.SGD(0.1))
    step.batch = normal(4, 3, 9, 9), np.arange(4) % 3
    for _ in range(2):
        step(*step.batch)
    return step


def test_a_profile_has_every_kernel_of_the_plan(step):
    with dm.profile() as profile:
        for _ in range(3):
            step(*step.batch)
    in_plan = step.plan.kernels
    assert {entry.kernel: entry.calls for entry in profile.kernels} == {k: 3 * in_plan.count(k) for k in in_plan}
    assert 0 < sum(entry.seconds for entry in profile.kernels) < profile.seconds


def test_nothing_is_noted_after_the_block_or_from_another_thread(step):
    with dm.profile() as profile:
        other = threading.Thread(target=step, args=step.batch)
        other.start(), other.join()
    seconds = profile.seconds
    step(*step.batch)
    assert (profile.kernels, profile.seconds) == ([], seconds)
    assert str(profile).endswith("100.0%  outside the kernels")


def test_an_outer_profile_includes_an_inner_one_that_raised(step):
    with dm.profile() as outer, pytest.raises(KeyError), dm.profile() as inner:
        step(*step.batch)
        raise KeyError
    assert inner.kernels and outer.kernels == inner.kernels


@pytest.mark.parametrize("kernels", dm.backends.available())
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("groups", "filters"), [(1, 10), (2, 10), (6, 6)])
def test_a_convolution_and_each_gradient_count_the_same_operations(kernels, compiled, groups, filters):
    x, w = normal(2, 6, 11, 9), normal(filters, 6 // groups, 5, 3)
    both = dm.grad(lambda x, w: (ops.conv(x, w, stride=2, groups=groups) ** 2).sum(), [0, 1])
    with dm.backends.use(kernels):
        found = flops_of(dm.compile(both) if compiled else both, x, w)
    assert found == 3 * 2 * (2 * filters * 4 * 4) * (6 // groups * 5 * 3)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_product_counts_once_though_its_operands_are_copied(compiled, batch):
    def product(a, b):
        return a.transpose(*range(len(batch)), -1, -2) @ b

    a, b = dm.tensor(normal(*batch, 7, 5)), dm.tensor(normal(*batch, 7, 4))
    assert flops_of(dm.compile(product) if compiled else product, a, b) == 2 * np.prod([*batch, 5, 7, 4])


def test_winograd_counts_the_products_that_it_makes():
    x, w = dm.tensor(normal(2, 32, 16, 16)), dm.tensor(normal(48, 32, 3, 3))
    forward = 2 * (2 * 4 * 4) * 36 * 32 * 48  # a quarter of the definition's
    assert flops_of(lambda: ops.conv(x, w, padding=1)) == forward
    both = dm.compile(dm.grad(lambda x, w: (ops.conv(x, w, padding=1) ** 2).sum(), [0, 1]))
    assert flops_of(both, x, w) == 3 * forward


@pytest.mark.parametrize(("layer", "gates"), [(nn.LSTM, 4), (nn.GRU, 3)])
def test_a_recurrence_counts_its_steps(layer, gates):
    model, x = layer(6), dm.Ragged.of([normal(3, 5), normal(4, 5)])
    assert flops_of(model, x) == 2 * 7 * (5 + 6) * gates * 6


def test_eager_ops_name_their_layers_and_their_references():
    model = nn.Sequential(nn.Conv2d(4, 5), nn.Conv2d(4, 5))
    model(x := normal(1, 4, 12, 12))
    with dm.profile() as profile:
        ops.argmax(model(x), 1)
    layers = [entry.kernel.layers for entry in profile.kernels if entry.kernel.name == "conv"]
    assert len(set(layers)) == 2 and all(layers)
    assert "reference (argmax)" in str(profile)


def test_the_table_gives_rates_against_the_peak(step):
    with dm.profile() as profile:
        step(*step.batch)
    conv = next(entry for entry in profile.kernels if entry.kernel.name == "conv")
    rate = conv.kernel.flops / conv.seconds
    row = next(cells for cells in map(str.split, str(profile).splitlines()) if "conv" in cells)
    assert row[3:7] == [
        f"{rate / 1e9:.1f}",
        f"{rate / profile.peak_flops:.0%}",
        "conv",
        "x".join(map(str, conv.kernel.shape)),
    ]


def test_the_trace_has_each_call_in_order_and_none_overlap(step):
    with dm.profile() as profile:
        step(*step.batch)
    events = json.loads(profile.trace())["traceEvents"]
    assert [event["cat"] for event in events] == [kernel.name for kernel in step.plan.kernels]
    edges = [0, *(edge for x in events for edge in (x["ts"], x["ts"] + x["dur"])), 1e6 * profile.seconds]
    assert np.diff(edges).min() > -1e-2


def test_python_inside_a_plan_is_not_counted_twice():
    w = dm.tensor(normal(4, 4))

    @dm.compile
    def outer(x):
        return ops.python_call(lambda x: np.asarray(dm.tensor(x) @ w), [x], [x.spec])[0]

    with dm.profile() as profile:
        outer(normal(4, 4))
    assert [entry.kernel.name for entry in profile.kernels if entry.kernel.name != "copy"] == ["matmul"]
