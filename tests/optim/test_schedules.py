import pytest

import demitasse as dm
from demitasse import optim


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (optim.step_decay(8, 2, factor=0.5), [8, 8, 4, 4, 2]),
        (optim.multistep_decay(8, [3, 1], factor=0.5), [8, 4, 4, 2, 2]),
        (optim.exponential_decay(8, 0.25, every=2), [8, 4, 2, 1, 0.5]),
        (optim.polynomial_decay(8, 2), [8, 4, 0, 0]),
        (optim.polynomial_decay(10, 3, power=2, end=1), [10, 5, 2, 1, 1]),
        (optim.cosine_decay(5, 3, end=1), [5, 4, 2, 1, 1]),
        (optim.warmup(6, 3), [2, 4, 6, 6]),
        (optim.warmup(optim.step_decay(8, 3, factor=0.5), 2), [4, 8, 8, 4]),
    ],
)
def test_rates(schedule, rates):
    assert [schedule(step) for step in range(len(rates))] == pytest.approx(rates)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: optim.cosine_decay(0.1, 0), "steps=0"),
        (lambda: optim.cosine_decay(optim.SGD(0.1), 10), "rate="),
        (lambda: optim.step_decay(0.1, None), "every=None"),
        (lambda: optim.multistep_decay(0.1, 10), "list of milestones"),
        (lambda: optim.exponential_decay(0.1, -1), "factor=-1"),
        (lambda: optim.warmup("0.1", 5), "rate='0.1'"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises(dm.ArgumentError, match=message):
        mistake()
