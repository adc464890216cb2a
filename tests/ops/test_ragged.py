"""Ragged batches, and the edges of the ops on them. Their values and gradients are in `op_cases.py`."""

import pickle

import numpy as np
import pytest

import demitasse as dm
from demitasse import Ragged, ops
from demitasse.ops.ragged import take_items

NESTED = Ragged(np.arange(6), [[0, 2, 2, 3], [0, 1, 4, 6]])
STEPS = Ragged(np.ones((3, 12), "float32"), [[0, 1, 3]])


def ones(*shape):
    return np.ones(shape, "float32")


def test_sequences_are_joined_and_taken_apart():
    x = pickle.loads(pickle.dumps(Ragged.of([[[1, 2]], [], np.array([[3, 4], [5, 6.5]], "float32")])))
    assert (len(x), x.lengths.tolist(), x.rows.spec) == (3, [1, 0, 2], ((3, 2), np.float32))
    assert [rows.tolist() for rows in x.unpack()] == [[[1, 2]], [], [[3, 4], [5, 6.5]]]
    assert Ragged.of([[], [7]]).rows.dtype == np.int64
    assert [[rows.tolist() for rows in item] for item in NESTED.unpack()] == [[[0], [1, 2, 3]], [], [[4, 5]]]


def test_offsets_cannot_change():
    given = np.array([0, 1, 3])
    x = Ragged(ones(3), [given])
    given[1] = 2
    assert x.lengths.tolist() == [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        x.offsets[0][1] = 2


def test_outermost_items_are_taken_with_all_their_levels():
    rows, offsets = take_items(NESTED.offsets, [2, 1, 0, 2])
    assert rows.tolist() == [4, 5, 0, 1, 2, 3, 4, 5]
    assert [level.tolist() for level in offsets] == [[0, 1, 1, 3, 4], [0, 2, 3, 6, 8]]


def test_a_compiled_function_runs_a_ragged_argument_eagerly():
    pool = dm.compile(lambda x: ops.sequence_pool(x, "sum"))
    assert (pool(NESTED).tolist(), pool.plan) == ([0, 6, 9], None)


def test_the_earliest_maximum_gets_the_gradient():
    total = dm.grad(lambda x: ops.sequence_pool(Ragged(x, [[0, 0, 3, 5]]), "max").sum())
    assert total(np.float32([1, 2, 2, 0, 0])).tolist() == [0, 1, 0, 1, 0]


def test_softmax_does_not_overflow():
    assert ops.sequence_softmax(Ragged.of([[1e4, 1e4], [-1e4]])).rows.tolist() == [0.5, 0.5, 1]


def test_viterbi_takes_the_lower_tag_in_a_tie():
    assert ops.viterbi(STEPS, ones(12), ones(12), ones(12, 12)).tolist() == [0, 0, 0]


@pytest.mark.parametrize("bounds", [[0], [0, 0, 0]], ids=["no sequences", "empty sequences"])
@pytest.mark.parametrize("activation", ["tanh", ops.tanh])
def test_a_batch_without_steps(bounds, activation):
    def total(rows, weight):
        x, count = Ragged(rows, [bounds]), len(bounds) - 1
        pooled = [ops.sequence_pool(x, kind) for kind in ("max", "mean", "sum", "sqrt", "first", "last")]
        assert all(y.tolist() == [[0] * 12] * count for y in pooled)
        along = [
            ops.lstm(x, weight[:3], cell_activation=activation)[0],
            ops.gru(x, weight[:4, :8], weight[:4, :4], candidate_activation=activation),
            ops.sequence_softmax(x),
            ops.sequence_context(x, -1, 3),
            ops.sequence_expand(pooled[0], x),
        ]
        assert [y.rows.shape for y in along] == [(0, 3), (0, 4), (0, 12), (0, 36), (0, 12)]
        losses = ops.crf_loss(x, np.zeros(0, int), weight[0], weight[1], weight)
        assert (losses.tolist(), ops.viterbi(x, weight[0], weight[1], weight).shape) == ([0] * count, (0,))
        return sum(y.sum() for y in (*pooled, losses, *(y.rows for y in along)))

    assert not dm.grad(total, 1)(ones(0, 12), ones(12, 12)).numpy().any()


def second_gradient(function):
    first = dm.grad(lambda rows: function(STEPS.with_rows(rows)).sum())
    return dm.grad(lambda rows: first(rows).sum())(STEPS.rows)


WEIGHT, CRF = ones(3, 12), (ones(12), ones(12), ones(12, 12))
MISTAKES = [
    (lambda: Ragged(ones(3), [0, 1, 3]), dm.ArgumentError, "a list of integers for each level"),
    (lambda: Ragged(ones(3), []), dm.ArgumentError, "offsets of each level"),
    (lambda: Ragged(ones(3), [[1, 3]]), dm.ArgumentError, "start at 0 and never fall"),
    (lambda: Ragged(ones(3), [[0, 4, 3]]), dm.ArgumentError, "start at 0 and never fall"),
    (lambda: Ragged(ones(3), [[0, 2]]), dm.ShapeError, r"shape \(3,\), but the sequences have 2 steps"),
    (lambda: Ragged(ones(3), [[0, 3], [0, 1, 3]]), dm.ShapeError, "end at 3, but the next level has 2"),
    (lambda: Ragged.of([]), dm.ArgumentError, "no sequences"),
    (lambda: Ragged.of([1, 2]), dm.ShapeError, "the number 1"),
    (lambda: Ragged.of([ones(2, 3), ones(2, 4)]), dm.ShapeError, "only their lengths may differ"),
    (lambda: Ragged.of(["a cat"]), dm.DTypeError, "needs real numbers"),
    (lambda: Ragged.of([dm.tensor([1.0])]), dm.DTypeError, "would cut off their gradients"),
    (lambda: STEPS.with_rows(ones(2)), dm.ShapeError, "have 3 steps"),
    (lambda: ops.relu(STEPS), dm.DTypeError, "got a Ragged, but needs a tensor"),
    (lambda: take_items(NESTED.offsets, [3]), dm.RangeError, "index 3, but there are 3"),
    (lambda: ops.sequence_pool(ones(2, 3), "max"), dm.DTypeError, "needs a Ragged"),
    (lambda: ops.sequence_pool(STEPS, "avg"), dm.ArgumentError, "'avg', but needs one of max, mean"),
    (lambda: ops.sequence_expand(ones(3), STEPS), dm.ShapeError, "one for each of 2 sequences"),
    (lambda: ops.sequence_context(STEPS, -1, 0), dm.ArgumentError, "length=0"),
    (lambda: ops.sequence_context(STEPS, -1, 3, ones(3, 12)), dm.ShapeError, r"padding .* needs \(2, 12\)"),
    (lambda: ops.lstm(NESTED, WEIGHT), dm.ShapeError, r"needs \(rows, 4 \* units\)"),
    (lambda: ops.lstm(STEPS, WEIGHT.T), dm.ShapeError, r"weight of shape \(12, 3\), but needs \(3, 12\)"),
    (lambda: ops.lstm(STEPS, np.ones((3, 12))), dm.DTypeError, "float32 and float64"),
    (lambda: ops.lstm(STEPS, WEIGHT, order="ifco"), dm.ArgumentError, "letters of 'ifgo'"),
    (lambda: ops.lstm(STEPS, WEIGHT, cell_activation="elu"), dm.ArgumentError, "'elu', but needs a function or"),
    (lambda: ops.lstm(STEPS, WEIGHT, peepholes=ones(3)), dm.ShapeError, r"peepholes .* needs \(9,\)"),
    (lambda: ops.lstm(STEPS, WEIGHT, initial=ones(2, 3)), dm.ArgumentError, "needs a pair"),
    (lambda: ops.gru(STEPS, ones(4, 8), ones(4, 4), initial=ones(3, 4)), dm.ShapeError, r"state .* needs \(2, 4\)"),
    (lambda: ops.gru_cell(STEPS.rows, ones(3, 4), ones(4, 4), ones(4, 4)), dm.ShapeError, "a gate weight"),
    (lambda: ops.crf_loss(STEPS, [0, 1, 12], *CRF), dm.RangeError, "label 12, but needs one from 0 to 11"),
    (lambda: ops.crf_loss(STEPS, [[0], [1], [2]], *CRF), dm.ShapeError, r"labels of shape \(3, 1\)"),
    (lambda: ops.viterbi(STEPS, *CRF[:2], ones(12)), dm.ShapeError, "transitions of shape"),
    (lambda: second_gradient(lambda x: ops.lstm(x, WEIGHT)[0].rows), dm.ArgumentError, "again; give an activation"),
    (lambda: second_gradient(lambda x: ops.crf_loss(x, [0] * 3, *CRF)), dm.ArgumentError, "differentiated again$"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
