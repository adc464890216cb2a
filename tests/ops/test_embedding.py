import numpy as np
import pytest

from demitasse import DTypeError, Ragged, RangeError, ShapeError, ops

WEIGHT = np.arange(8, dtype=np.float32).reshape(4, 2)
COLUMNS = Ragged([3, 0, 3, 1], [[0, 1, 3], [0, 3, 3, 4]])


def test_without_entries_a_product_adds_up_rows():
    assert ops.sparse_matmul(COLUMNS, None, WEIGHT).tolist() == [[12, 15], [0, 0], [2, 3]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.embedding(WEIGHT, [-1]), RangeError, "got the index -1, but needs one from 0 to 3"),
        (lambda: ops.embedding(WEIGHT, [1.0]), DTypeError, "needs integers"),
        (lambda: ops.embedding(1.0, [0]), ShapeError, "a table with no axes"),
        (lambda: ops.sparse_matmul(COLUMNS, None, WEIGHT[:3]), RangeError, "got the index 3"),
        (lambda: ops.sparse_matmul(COLUMNS, [1.0], WEIGHT), ShapeError, "one for each of 4 columns"),
        (lambda: ops.sparse_matmul(COLUMNS, None, WEIGHT[0]), ShapeError, "needs one axis and two"),
        (lambda: ops.sparse_matmul([[0, 1]], None, WEIGHT), DTypeError, "got a list, but needs a Ragged"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()
