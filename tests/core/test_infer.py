import numpy as np
import pytest

import demitasse as dm
from demitasse import UNKNOWN, ops


def test_unknown_sizes_pass_through_windows():
    def function(x):
        return {"y": ops.avg_pool(ops.conv(x, ops.ones((5, 3, 3, 3))), 2, ceil_mode=True), "other": 7}

    assert dm.infer(function, (None, 3, None, 9)) == {"y": ((UNKNOWN, 5, UNKNOWN, 4), np.float32), "other": 7}


def test_known_sizes_are_still_checked():
    with pytest.raises(dm.ShapeError, match=r"\(\?, 3\) and \(4, 5\)"):
        dm.infer(ops.matmul, (None, 3), (4, 5))


def test_nothing_is_computed_or_assigned():
    v = dm.Variable(1.0)
    dm.infer(lambda x: v.assign(x.sum()), (10**6, 10**6))
    assert v.item() == 1


@pytest.mark.parametrize(
    ("function", "shape", "error", "message"),
    [
        (lambda x: x.item(), (1,), dm.ArgumentError, "only shapes are known"),
        (len, (None,), dm.ShapeError, r"use `shape\[0\]`"),
        (ops.relu, 3, dm.ArgumentError, "got 3, but needs a shape"),
        (ops.relu, (-1, 3), dm.ArgumentError, "None for an unknown size"),
        (ops.relu, np.ones((2, 3)), dm.ArgumentError, "ndarray, but needs a shape"),
    ],
)
def test_a_mistake_is_explained(function, shape, error, message):
    with pytest.raises(error, match=message):
        dm.infer(function, shape)
