"""Under mpiexec: two ranks on a card each learn what one process learns from both batches, and fail together."""

import card
import numpy as np
import pytest

import demitasse as dm
from demitasse import nn, ops, optim
from demitasse.ranks import collectives

collectives.BUCKET_BYTES = 1
dm.set_device("cuda")
dm.set_precision("fp32")
rank, generator = dm.ranks.rank(), np.random.default_rng(0)
x, labels = generator.standard_normal((2, 4, 3), np.float32), generator.integers(2, size=(2, 4))
expected = generator.standard_normal((2, 3, 3), np.float32)  # of one shape, so that sums in another order would fit
weights = list(map(dm.Variable, expected))


def loss(weights, x, labels):
    return nn.cross_entropy(ops.matmul(ops.matmul(x, weights[0]), weights[1]), labels)


step, slope = dm.train.Step(lambda *batch: loss(weights, *batch), optim.SGD(0.1)), dm.grad(loss)

for number in range(8):
    rows = 3 if (rank, number) == (1, 4) else 4  # rank 1 then has a new plan, while rank 0 could replay
    if number == 6:
        with pytest.raises(dm.RangeError, match=r"rank 1: .*label 7"):
            step(x[rank], labels[rank] * 0 + 7 * rank)
    step(x[rank, :rows], labels[rank, :rows])
    with dm.backends.use("reference"):
        sizes = 4, 3 if number == 4 else 4
        slopes = [slope(dm.tensor(expected), x[n, :size], labels[n, :size]).numpy() for n, size in enumerate(sizes)]
    expected = expected - 0.1 * np.mean(slopes, 0)
np.testing.assert_allclose([w.numpy() for w in weights], expected, atol=1e-5)
assert card.counts["recorded sums"] and card.counts[f"card {rank}"] and not card.counts[f"card {1 - rank}"]
print(f"rank {rank} agrees")
