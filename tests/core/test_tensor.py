import copy
import operator
import pickle

import numpy as np
import pytest

import demitasse as dm
from demitasse import ops


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (True, "bool"),
        (1, "int64"),
        (1.5, "float32"),
        ([[1, 2.5]], "float32"),
        (np.float64(1), "float64"),
        (np.ones(2), "float64"),
        (np.ones(2, "float16"), "float32"),
        (np.ones(2, ">f4"), "float32"),
        (np.uint8([255]), "int32"),
        (np.uint32([2**32 - 1]), "int64"),
    ],
)
def test_data_get_one_of_five_types_and_keep_their_values(data, dtype):
    x = dm.tensor(data)
    assert x.dtype == dtype
    np.testing.assert_array_equal(x, data)


@pytest.mark.parametrize("data", [None, "1", 1j, [[1], [1, 2]], {"a": 1}, 2**70, np.uint64([2**63]), [dm.tensor(1.0)]])
def test_other_data_are_refused(data):
    with pytest.raises(dm.DTypeError, match="got"):
        dm.tensor(data)


@pytest.mark.parametrize(
    ("dtype", "other", "expected"),
    [
        ("float32", 0.1, "float32"),
        ("float64", 0.1, "float64"),
        ("int32", 1, "int32"),
        ("int32", 2**40, "int64"),
        ("int64", 0.5, "float32"),
        ("bool", True, "int32"),
        ("float32", np.int64([1]), "float32"),
        ("float32", np.float64(1), "float64"),
        ("int32", np.int64([1]), "int64"),
    ],
)
def test_promotion(dtype, other, expected):
    x = ops.ones(1, dtype)
    for y in x + other, other + x:
        assert isinstance(y, dm.Tensor) and y.dtype == expected
        assert y.item() == 1 + np.asarray(other, expected)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_operators_mean_what_they_do_in_numpy(name):
    function, a, b = getattr(operator, name), np.array([1.0, 2, 7]), np.array([3.0, 2, -2])
    for left, right in (dm.tensor(a), b), (a, dm.tensor(b)), (dm.Variable(a), dm.tensor(b)):
        y = function(left, right)
        assert isinstance(y, dm.Tensor)
        np.testing.assert_allclose(y, function(a, b))


def test_nothing_changes_a_tensor():
    source = np.ones(3, "float32")
    x = alias = dm.tensor(source)
    source[0] = x.numpy()[1] = np.array(x)[2] = np.from_dlpack(x)[2] = 5
    alias += 1
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(x)[0] = 5
    with pytest.raises(dm.DTypeError, match=r"ops\.where"):
        x[0] = 5
    assert x.tolist() == [1, 1, 1]


def test_numpy_functions_take_tensors():
    x = dm.tensor([[1.0, 2], [3, 6]])
    assert np.shares_memory(np.asarray(x), np.asarray(x))
    assert np.asarray(x, "int64").tolist() == [[1, 2], [3, 6]]
    assert (np.sum(x), np.mean(x), np.max(x), np.argmax(x), np.shape(x)) == (12, 3, 6, 3, (2, 2))
    assert np.concatenate([x, x.T]).tolist() == [[1, 2], [3, 6], [1, 3], [2, 6]]


def test_dlpack_shares_memory_only_when_asked():
    source = np.arange(6, dtype="float32").reshape(2, 3).T
    x = dm.from_dlpack(source)
    assert np.shares_memory(np.asarray(x), source)
    assert np.shares_memory(np.from_dlpack(x, copy=False), source)
    assert not np.shares_memory(np.from_dlpack(x), source)
    np.testing.assert_array_equal(np.from_dlpack(x + 0), source)
    with pytest.raises(dm.DTypeError, match="from_dlpack got a list"):
        dm.from_dlpack([1.0])


def test_dlpack_with_pytorch():
    torch = pytest.importorskip("torch")
    theirs = torch.arange(6.0).reshape(2, 3).T
    assert torch.equal(torch.from_dlpack(dm.from_dlpack(theirs) * 2), theirs * 2)


def test_conversions_to_python():
    x = dm.tensor([[2.5]])
    assert (float(x), int(x), bool(x), f"{x:.2f}", len(x)) == (2.5, 2, True, "2.50", 1)
    assert [row.tolist() for row in dm.tensor([[1], [2]])] == [[1], [2]]
    assert repr(x) == "Tensor([[2.5]], dtype=float32)"
    with pytest.raises(dm.ShapeError, match=r"\(2,\), but needs exactly one element"):
        bool(ops.ones(2))
    with pytest.raises(dm.DTypeError, match="no length"):
        len(x.sum())


def test_a_recorded_tensor_can_be_pickled_and_copied():
    with dm.record():
        y = ops.relu(dm.Variable([-1.0, 2]))
    assert pickle.loads(pickle.dumps(y)).tolist() == copy.deepcopy(y).tolist() == [0, 2]
