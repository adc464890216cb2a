import numpy as np
import pytest
from numpy.testing import assert_allclose

import demitasse as dm
from demitasse import optim

START, GRADIENT, RATE = np.array([-2, 0, 3], np.float32), np.array([1e-3, -2e-3, 0], np.float32), 0.5


def moves(stages_for, steps=1):
    """What compiled steps subtract from each of two equal parameters. The stages are made for the first."""
    parameters = [dm.Variable(START), dm.Variable(START)]
    optimizer = optim.Optimizer(RATE, stages_for(parameters[0]))
    update = dm.compile(lambda g: optimizer.update(parameters, [g, g]))
    for _ in range(steps):
        update(GRADIENT)
    return [START - np.asarray(w) for w in parameters]


@pytest.mark.parametrize("factor", [0, 3])
@pytest.mark.parametrize(("l1", "penalty"), [(False, START), (True, np.sign(START))])
def test_weight_decay_has_a_factor_for_each_parameter(l1, penalty, factor):
    found = moves(lambda w: [optim.WeightDecay(0.1, l1=l1, factors={w: factor}), optim.ScaleByRate()])
    assert_allclose(found, [RATE * (GRADIENT + 0.1 * f * penalty) for f in (factor, 1)], atol=1e-6)


@pytest.mark.parametrize("factor", [0, 3])
def test_the_rate_has_a_factor_for_each_parameter(factor):
    found = moves(lambda w: [optim.ScaleByRate(factors={w: factor})])
    assert_allclose(found, [RATE * factor * GRADIENT, RATE * GRADIENT], atol=1e-6)


@pytest.mark.parametrize("early", [False, True])
def test_adams_epsilon_comes_before_or_after_the_correction(early):
    found = moves(lambda _: [optim.ScaleByAdam(0.8, 0.99, 1e-3, early_epsilon=early), optim.ScaleByRate()], steps=3)
    # With a constant gradient, the corrected moments are g and g^2.
    epsilons = [1e-3 / np.sqrt(1 - 0.99**t) if early else 1e-3 for t in (1, 2, 3)]
    assert_allclose(found[0], sum(RATE * GRADIENT / (abs(GRADIENT) + epsilon) for epsilon in epsilons), atol=1e-5)
