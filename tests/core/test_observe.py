import numpy as np
import pytest

import demitasse as dm
from demitasse import nn, ops


@pytest.mark.parametrize("wrap", [lambda function: function, dm.compile], ids=["eager", "compiled"])
def test_layers_and_taps_give_their_latest_output(wrap):
    model = wrap(nn.Sequential(nn.Sequential(nn.ReLU()), lambda x: dm.tap("doubled", 2 * x) + 1))
    for number in 1, 2:
        x = np.float32([-1, number])
        with dm.observe("doubled") as outer, dm.observe("0.0") as inner:
            y = model(x)
        assert (inner["0.0"].tolist(), outer["doubled"].tolist()) == ([0, number], [0, 2 * number])
        assert y.tolist() == model(x).tolist() == [1, 2 * number + 1]


def test_observing_changes_no_bit_of_a_training_step():
    def weights_after_a_step(*names):
        dm.seed(0)
        model = nn.Sequential(nn.Conv2d(8, 3), nn.BatchNorm(), nn.ReLU(), nn.GlobalAvgPool(), nn.Linear(2))
        x = np.random.default_rng(0).standard_normal((2, 8, 6, 6), "float32")
        with dm.observe(*names) as seen:
            dm.Trainer(model, nn.cross_entropy, dm.optim.SGD(0.1)).step(x, [0, 1])
        assert set(seen) == set(names)
        return [variable.tolist() for variable in model.parameters()]

    assert weights_after_a_step("0", "1", "2") == weights_after_a_step()


def test_a_wrong_name_is_explained():
    with dm.observe("typo") as seen:
        dm.tap("hidden", ops.ones(1))
    with pytest.raises(dm.ArgumentError, match="no layer or tap named 'typo'"):
        seen["typo"]
    with pytest.raises(dm.ArgumentError, match="'hidden' was not observed"):
        seen["hidden"]
    with pytest.raises(dm.ArgumentError, match="one by one"), dm.observe(["a"]):
        pass
