"""NCCL with a single rank, which needs no launcher."""

import sys

import numpy as np
import pytest

import demitasse as dm
from demitasse import ops
from demitasse.backends.cuda import recording
from demitasse.backends.cuda.libraries import SUM_LANE
from demitasse.ranks import collectives
from demitasse.ranks.collectives import combined
from demitasse.train.step import gradients_of


class Alone:
    rank, count = 0, 1

    def meet(self, doing, item=None):
        return [item]

    def require_unbroken(self):
        pass


def test_nccl_sums_inside_the_graph_and_a_failed_check_stops_the_update():
    team, shapes = Alone(), [(6, 3, 3, 3), (7, 5), (3,)]
    weights = [dm.Variable(np.arange(np.prod(shape), dtype=np.float32).reshape(shape)) for shape in shapes]
    start = [w.numpy() for w in weights]

    @dm.compile
    def step(x):
        gradients = {w: w * x for w in weights}
        ops.check_finite(x)
        for w, g in combined(team, gradients, 0.5).items():
            w.assign(w + g)

    for _ in range(4):
        step(np.float32(2))
    with pytest.raises(dm.NonFiniteError):
        step(np.float32("nan"))
    step(np.float32(2))
    for w, first in zip(weights, start, strict=True):
        np.testing.assert_array_equal(w.numpy(), 32 * first)
    assert step.plan.segments == 1 and "nccl" in [kernel.name for kernel in step.plan.kernels]
    assert step.plan._main.segments[0].is_recorded
    assert "card" not in sys.modules or sys.modules["card"].counts["recorded sums"]


def trained(over_ranks):
    """Return three convolutions' weights after four steps, and the step."""
    generator, team = np.random.default_rng(0), Alone()
    x = generator.standard_normal((2, 4, 3, 3), np.float32)
    weights = [dm.Variable(generator.standard_normal((4, 4, 1, 1), np.float32) / 4) for _ in range(3)]

    @dm.compile
    def step(x):
        with dm.record():
            for w in weights:
                x = ops.conv(x, w)
            loss = x.sum()
        gradients = gradients_of(loss, weights)
        for w, g in (combined(team, gradients) if over_ranks else gradients).items():
            w.assign(w - g / 64)

    for _ in range(4):
        step(x)
    return np.stack([w.numpy() for w in weights]), step


@pytest.fixture
def small_buckets(monkeypatch):
    monkeypatch.setattr(collectives, "BUCKET_BYTES", 1)
    dm.set_deterministic()


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_sums_in_buckets_keep_the_bits(small_buckets, precision):
    dm.set_precision(precision)
    np.testing.assert_array_equal(trained(over_ranks=True)[0], trained(over_ranks=False)[0])


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_buckets_sum_runs_beside_the_rest_of_the_backward_pass(counts, small_buckets, precision):
    dm.set_precision(precision)
    (segment,) = trained(over_ranks=True)[1].plan._main.segments
    graph = list(segment._recordings.values())[-1].graph
    (*sums, alarm), convolutions = graph.nodes_of("cupy.cuda.nccl"), graph.nodes_of("cudnn")
    gradients = [node for node in convolutions if graph.stream_of(node) != graph.origin]  # of the weights
    assert len(sums) == len(gradients) == 3
    (stream,) = set(map(graph.stream_of, sums))
    assert stream not in map(graph.stream_of, convolutions)
    for number, node in enumerate(sums):
        assert graph.before(node) & {*gradients, *sums} == {*gradients[: number + 1], *sums[:number]}
        assert max(graph.before(node) & set(convolutions)) == gradients[number]
    for node in convolutions:  # none waits for a sum, nor does the main stream wait for the gradient that one needs
        assert graph.before(node).isdisjoint(sums)
    assert gradients[0] not in graph.before(gradients[1])
    assert graph.before(alarm) >= set(sums) and alarm in graph.before(len(graph.nodes) - 1)


def test_the_stand_in_notices_a_sum_that_does_not_wait_for_its_gradient(counts, small_buckets, monkeypatch):
    follow = recording.Streams.follow
    monkeypatch.setattr(
        recording.Streams, "follow", lambda self, lane, other: (lane == SUM_LANE and other) or follow(self, lane, other)
    )
    expected, _ = trained(over_ranks=False)
    with pytest.raises((dm.NonFiniteError, AssertionError)):  # by what the memory held before
        np.testing.assert_array_equal(trained(over_ranks=True)[0], expected)
