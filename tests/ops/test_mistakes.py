import numpy as np
import pytest

import demitasse as dm
from demitasse import ArgumentError, DTypeError, NonFiniteError, RangeError, ShapeError, ops

x, maps, weight = ops.ones((2, 3)), ops.ones((2, 4, 5, 5)), ops.ones((6, 4, 3, 3))

MISTAKES = [
    (lambda: x + ops.ones(2), ShapeError, r"add: .*\(2, 3\) and \(2,\)"),
    (lambda: x + "1", DTypeError, "str"),
    (lambda: x & x, DTypeError, "logical_and: got float32, but needs bool"),
    (lambda: ops.add(x), ArgumentError, "add got 1 operands, but needs 2"),
    (lambda: x @ x, ShapeError, r"matmul: .*\(2, 3\) and \(2, 3\)"),
    (lambda: x @ 2, ShapeError, "matmul"),
    (lambda: x.astype("float16"), DTypeError, "float16, but needs float32"),
    (lambda: x.reshape(4, -1), ShapeError, "reshape: cannot give the 6 elements"),
    (lambda: x.reshape(-1, -1), ShapeError, "reshape"),
    (lambda: x.reshape(3, 2.0), ArgumentError, "whole numbers"),
    (lambda: x.transpose(0, 0), ArgumentError, "transpose: .*at most once"),
    (lambda: x.flatten("C"), ShapeError, "flatten: got the axis 'C'"),
    (lambda: ops.squeeze(x, -1), ShapeError, r"squeeze: .*\(2, 3\), but needs a size of 1 on axis 1"),
    (lambda: ops.take(x, [7]), RangeError, "^take: got the index 7"),
    (lambda: ops.one_hot([3], 3), RangeError, "^one_hot: got the index 3"),
    (lambda: ops.softmax_cross_entropy(x, [0, 3]), RangeError, "^cross_entropy: got the label 3"),
    (lambda: ops.exp(None), DTypeError, "got None, but needs real numbers"),
    (lambda: dm.compile(3), ArgumentError, "got an int,"),
    (lambda: dm.compile(np.ones(2)), ArgumentError, "got an ndarray,"),
    (lambda: dm.compile(np.uint8(2)), ArgumentError, "got a uint8,"),
    (lambda: x.sum(2), ShapeError, "sum: got the axis 2, but the tensor has 2 axes"),
    (lambda: x[:0].max(), ShapeError, "max: .*at least one element"),
    (lambda: x[2], RangeError, "index 2, but needs one from -2 to 1"),
    (lambda: x[[0, -3]], RangeError, "index -3"),
    (lambda: x[0, 0, 0], ShapeError, "2 axes"),
    (lambda: x[0.5], DTypeError, "getitem: .*needs integers"),
    (lambda: x[::0], ArgumentError, "step of 0"),
    (lambda: x[[0, 1], [1, 2]], ArgumentError, "take_along_axis"),
    (lambda: x[np.ones(3, bool)], ShapeError, r"mask of shape \(3,\)"),
    (lambda: ops.sum([x, x]), DTypeError, "ops.stack"),
    (lambda: ops.zeros((2, -1)), ShapeError, "cannot broadcast"),
    (lambda: ops.concatenate(x, x), ArgumentError, "concatenate: got a Tensor, but needs a list"),
    (lambda: ops.concatenate([]), ArgumentError, "no tensors"),
    (lambda: ops.concatenate([x, x.T]), ShapeError, "equal except on axis 0"),
    (lambda: ops.concatenate([x, x > 0]), DTypeError, "float32, bool"),
    (lambda: ops.split(x, 2), ArgumentError, "split: .*sizes"),
    (lambda: ops.split(x, [1, 2]), ShapeError, "split: .*add up to 2"),
    (lambda: ops.pad(x, 1), ArgumentError, "pad: .*pairs"),
    (lambda: ops.pad(x, [(-1, 0)]), ArgumentError, "pad: .*at least 0"),
    (lambda: ops.pad(x, [(1, 0)], "edge"), DTypeError, "pad: got a str"),
    (lambda: ops.arange(2.5), ArgumentError, "arange: got count=2.5"),
    (lambda: ops.one_hot([0, 3], 3), RangeError, "index 3, but needs one from 0 to 2"),
    (lambda: ops.one_hot([0], None), ArgumentError, "whole number"),
    (lambda: ops.take(x, [0.0]), DTypeError, "needs integers"),
    (lambda: ops.take_along_axis(x, np.zeros((3, 1), int), 1), ShapeError, r"take_along_axis: .*\(3, 1\)"),
    (lambda: ops.scatter_add(x, [0], 2), ShapeError, "a row for each index"),
    (lambda: ops.top_k(x, 4), ShapeError, "k=4"),
    (lambda: ops.linear(x, x, ops.ones((2, 1))), ShapeError, r"linear: got a bias of shape \(2, 1\)"),
    (lambda: ops.linear(x, np.ones((2, 3))), DTypeError, "linear: got float32 and float64"),
    (lambda: ops.conv(maps[0], weight), ShapeError, "conv: .*batch, channels"),
    (lambda: ops.conv(maps[:, :3], weight), ShapeError, "conv: .*needs 4 channels"),
    (lambda: ops.conv(maps, weight, dilation=3), ShapeError, r"room for a window of \(7, 7\)"),
    (lambda: ops.conv(maps, weight, stride=0), ArgumentError, "conv: got stride=0"),
    (lambda: ops.conv(maps, weight, padding="full"), ArgumentError, "conv: got padding='full'"),
    (lambda: ops.conv(maps, weight, groups=4), ArgumentError, "groups=4"),
    (lambda: ops.conv(maps, weight, ops.ones(4)), ShapeError, "6 channels"),
    (lambda: ops.conv_transpose(maps, weight[:4], output_padding=1), ShapeError, "cannot make an output"),
    (lambda: ops.max_pool(x, 2), ShapeError, "pool: .*spatial"),
    (lambda: ops.avg_pool(maps, 2, padding=2), ArgumentError, "less than the window"),
    (lambda: ops.batch_norm(maps, ops.ones(3), ops.ones(3)), ShapeError, "4 channels"),
    (lambda: ops.softmax([1, 2]), DTypeError, "softmax: got int64"),
    (lambda: ops.dropout(x, 1.5, ops.RandomStream(0)), ArgumentError, "dropout: got rate=1.5"),
    (lambda: ops.dropout(x, 0.5, 0), ArgumentError, "RandomStream"),
    (lambda: ops.uniform(3, ops.RandomStream(0)), ArgumentError, "uniform: got 3, but needs a shape"),
    (lambda: ops.check_finite(x / 0, "the score"), NonFiniteError, "the score holds inf"),
    (lambda: ops.python_call(np.sum, [x], [x.spec]), ShapeError, r"sum returned the shapes \[\(\)\]"),
    (lambda: ops.python_call(np.exp, [x], x.spec), ArgumentError, "list of Specs"),
    (lambda: dm.grad(lambda x: ops.python_call(np.exp, [x], [x.spec])[0])(1.0), ArgumentError, "give it `backward`"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_explained(mistake, error, message):
    for run in mistake, dm.compile(mistake):
        with pytest.raises(error, match=message):
            run()
