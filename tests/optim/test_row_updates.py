"""Gradients that are sets of rows give the same steps as whole ones, without touching the other rows."""

import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest

import demitasse as dm
from demitasse import NonFiniteError, Ragged, nn, ops, optim
from demitasse.core.rows import RowGradient
from demitasse.core.tape import pull_back_rows

IDS = [np.array(ids) for ids in ([[3, 1], [3, 3]], [[0, 5], [1, 0]], [[2, 2], [2, 2]])]


@dataclass(frozen=True)
class ClipAndPull(optim.ClipByValue):
    def update(self, g, w, step):
        return super().update(g, w, step) + 0.1 * w


OPTIMIZERS = {
    "SGD": lambda: optim.SGD(0.1),
    "SGD, clipped by value": lambda: optim.SGD(0.1, clip=optim.ClipByValue(0.7)),
    "AdaGrad, clipped by norm": lambda: optim.AdaGrad(0.1, clip=optim.ClipByGlobalNorm(0.5)),
    "decay": lambda: optim.SGD(0.1, weight_decay=0.1),
    "momentum": lambda: optim.SGD(0.1, 0.9),
    "RMSProp": lambda: optim.RMSProp(),
    "Adam": lambda: optim.Adam(0.1),
    "a subclass of a stage": lambda: optim.SGD(0.1, clip=ClipAndPull(1.0)),
}


def new_table(rows=7):
    return dm.Variable(np.random.default_rng(0).standard_normal((rows, 4), np.float32))


def looked_up_twice(table, ids, sparse):
    return ops.sin(ops.embedding(table, ids, sparse=sparse) * ops.embedding(table, ids[0], sparse=sparse)).sum()


def tied(table, ids, sparse):
    return ops.sin(ops.embedding(table, ids, sparse=sparse) @ table.T).sum()


def computed_table(table, ids, sparse):
    return ops.sin(ops.embedding(2 * table, ids, sparse=sparse)).sum()


def product(table, ids, sparse):
    return ops.sin(ops.sparse_matmul(Ragged(ids.flatten(), [[0, 3, 3, 4]]), [1, 2, 3, 4], table, sparse=sparse)).sum()


def trained(optimizer, loss, sparse, use=lambda step, ids: step(ids), **options):
    table = new_table()
    step = dm.train.Step(lambda ids: loss(table, ids, sparse), optimizer(), **options)
    for ids in IDS:
        use(step, ids)
    assert not np.allclose(table, new_table())
    return table.numpy()


def assert_sparse_changes_nothing(optimizer, loss, **options):
    expected, found = (trained(optimizer, loss, sparse, **options) for sparse in (False, True))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_takes_the_same_steps(name):
    assert_sparse_changes_nothing(OPTIMIZERS[name], looked_up_twice)


@pytest.mark.parametrize("loss", [tied, computed_table, product])
def test_other_uses_of_the_table(loss):
    assert_sparse_changes_nothing(OPTIMIZERS["AdaGrad, clipped by norm"], loss)


def test_accumulating_and_reducing():
    sgd = OPTIMIZERS["SGD"]
    assert_sparse_changes_nothing(sgd, looked_up_twice, use=lambda step, ids: (step.accumulate(ids), step(ids.T)))
    assert_sparse_changes_nothing(sgd, looked_up_twice, reduce=lambda gradients: [g / 2 for g in gradients])


def test_grad_gives_a_whole_table():
    table = new_table()
    gradient = dm.grad(lambda: ops.embedding(table, IDS[0], sparse=True).sum(), table)()
    assert gradient.numpy()[:, 0].tolist() == [0, 1, 0, 3, 0, 0, 0]


@pytest.mark.parametrize("mode", ["always", "never"])
@pytest.mark.parametrize("name", ["SGD", "AdaGrad, clipped by norm"])
def test_a_step_neither_copies_the_table_nor_makes_one(name, mode, monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", mode)
    model = nn.Sequential(nn.Embedding(100_000, 8, sparse=True), nn.Flatten(), nn.Linear(3))
    step = dm.train.Step(lambda ids: nn.cross_entropy(model(ids), [0, 2]), OPTIMIZERS[name]())
    losses = [step(IDS[0]), step(IDS[0])]
    tracemalloc.start()
    try:
        losses.append(step(IDS[0]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100_000 * 8 * 4 / 10
    assert losses[0] > losses[1] > losses[2]
    assert mode == "never" or step.plan.arena_bytes < 100_000


def row_step(table, optimizer, ids):
    with dm.record():
        total = ops.embedding(table, ids, sparse=True).sum()
    gradients = pull_back_rows([total], [1.0], [table])
    assert isinstance(gradients[0], RowGradient)
    optimizer.update([table], gradients)


def test_a_tensor_read_earlier_keeps_its_values_and_a_view_follows():
    table = dm.Variable(np.zeros((3, 2), np.float32))
    earlier = table.value
    row_step(table, optim.SGD(1.0), [1])
    view = table.view()
    row_step(table, optim.SGD(1.0), [1, 2])
    assert not earlier.numpy().any()
    assert view[:, 0].tolist() == [0, -2, -1]


def test_values_derived_from_the_table_follow_its_rows():
    table = dm.Variable(np.ones((3, 2), np.float32))
    project = dm.compile(lambda x: x @ (2 * table).T)
    assert project(np.ones((1, 2), np.float32)).tolist() == [[4, 4, 4]]
    row_step(table, optim.SGD(1.0), [1])
    assert project(np.ones((1, 2), np.float32)).tolist() == [[4, 0, 4]]


@pytest.mark.parametrize("mode", ["always", "never"])
@pytest.mark.parametrize(
    ("then", "expected"),
    [
        (lambda table, optimizer: None, [0, -2, 0]),
        (lambda table, optimizer: row_step(table, optimizer, [2, 1]), [0, -4, -2]),
        (lambda table, optimizer: table.assign(2 * table), [0, -6, 0]),
        (lambda table, optimizer: table.assign(ops.ones((3, 2))), [1, 1, 1]),
    ],
)
def test_a_compiled_function_can_go_on_after_the_step_and_is_undone_if_it_raises(then, expected, mode, monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", mode)
    table, optimizer = dm.Variable(np.zeros((3, 2), np.float32)), optim.SGD(1.0)

    @dm.compile
    def function(x):
        row_step(table, optimizer, [1])
        then(table, optimizer)
        ops.check_finite(x)

    for _ in range(2):
        before = table.numpy()
        with pytest.raises(NonFiniteError):
            function(np.float32("nan"))
        np.testing.assert_array_equal(table, before)
        function(np.float32(0))
    assert table.numpy()[:, 0].tolist() == expected


def test_a_bad_id_or_gradient_changes_nothing():
    table = new_table()
    step = dm.train.Step(lambda ids, k: ops.sqrt(abs(k * ops.embedding(table, ids, sparse=True))).sum(), optim.SGD(1.0))
    with pytest.raises(dm.RangeError, match="got the index 7, but needs one from 0 to 6"):
        step(np.array([1, 7]), np.float32(1))
    with pytest.raises(NonFiniteError, match="a gradient"):
        step(np.array([1, 2]), np.float32(0))
    np.testing.assert_array_equal(table, new_table())


def test_no_rows_at_all():
    table = new_table()
    dm.train.Step(lambda ids: ops.embedding(table, ids, sparse=True).sum(), optim.AdaGrad())(np.zeros(0, int))
    np.testing.assert_array_equal(table, new_table())
