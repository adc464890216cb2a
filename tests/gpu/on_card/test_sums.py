"""NCCL with a single rank, which needs no launcher."""

import sys

import numpy as np
import pytest

import demitasse as dm
from demitasse import ops
from demitasse.ranks.collectives import combined


class Alone:
    rank, count = 0, 1

    def meet(self, doing, item=None):
        return [item]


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
