"""A loss that is not finite says where the bad value began."""

import numpy as np
import pytest

import demitasse as dm
from demitasse import nn, ops, optim


class Applied(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def step_with(*middle):
    model = nn.Sequential(nn.Linear(3), *map(Applied, middle), nn.Linear(1))
    return model, dm.train.Step(lambda x: model(x).sum(), optim.SGD(0.1))


def test_the_first_bad_layer_is_named_and_a_harmless_infinity_is_not():
    _, step = step_with(
        lambda x: ops.softmax(ops.where(np.array([True, False, True]), x, -np.inf)), ops.negative, ops.sqrt
    )
    with pytest.raises(dm.NonFiniteError, match=r"the loss holds nan.* It first appears in layer 3 \(Applied"):
        step(np.ones((2, 4), np.float32))


def test_a_bad_input_or_parameter_is_named_as_such():
    model, step = step_with(ops.tanh)
    x = np.ones((2, 4), np.float32)
    step(x)
    with pytest.raises(dm.NonFiniteError, match=r"It is already in an input of layer 0 \(Linear"):
        step(x * np.nan)
    model[2].bias.assign([np.inf])
    with pytest.raises(dm.NonFiniteError, match=r"It is already in a parameter of layer 2 \(Linear"):
        step(x)
