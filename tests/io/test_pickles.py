import io
import os
import pickle
from collections import OrderedDict

import numpy as np
import pytest

from demitasse.core.errors import DataError
from demitasse.io.pickles import load_pickle

# {"data": np.array([[1, 200]], np.uint8), "labels": [3]}, in the opcodes that Python 2 writes
PYTHON_2 = (
    b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    b"(K\x01K\x01K\x02\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    b"\x89U\x02\x01\xc8tbU\x06labels]K\x03au."
)


def load(data):
    return load_pickle(io.BytesIO(data), "batch_1")


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_arrays_and_containers_come_back(protocol):
    grid = np.arange(6, dtype=np.float32).reshape(2, 3)
    arrays = [grid, grid.T, grid.astype(">i2"), grid[:0], np.array(["cat", "猫"]), np.float64(0.5)]
    plain = OrderedDict(text="猫", data=b"\xff", nested=[(1, 2.0), {3}, None])
    got_arrays, got_plain = load(pickle.dumps((arrays, plain), protocol))
    assert got_plain == plain
    for got, expected in zip(got_arrays, arrays, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_python_2():
    batch = load(PYTHON_2)
    assert batch["labels"] == [3]
    np.testing.assert_array_equal(batch["data"], np.array([[1, 200]], np.uint8), strict=True)


def test_code_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(DataError, match=r"batch_1.*mkdir"):
        load(pickle.dumps(Trap()))
    assert not (tmp_path / "made").exists()


def test_arrays_of_objects_are_refused():
    with pytest.raises(DataError, match="array of object"):
        load(pickle.dumps(np.array([None])))


def test_every_truncation_is_our_error():
    for size in range(len(PYTHON_2)):
        with pytest.raises(DataError, match="batch_1"):
            load(PYTHON_2[:size])
