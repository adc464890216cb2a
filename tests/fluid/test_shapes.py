"""The layers that reshape, join, slice, index, pad and resize, against NumPy, in a program and in dygraph mode."""

import collections

import numpy as np
import pytest

from demitasse.core.errors import ArgumentError, DTypeError, RangeError, ShapeError
from demitasse.paddle import fluid
from demitasse.paddle.fluid import layers as L

A = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
PICTURES = A.reshape(1, 2, 3, 4)
BORDERS = [(0, 0), (0, 0), (1, 2), (3, 0)]


def ints(*values, dtype="int32"):
    return L.assign(np.array(values, dtype))


def run(outputs, feed=None, **options):
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    return executor.run(feed=feed, fetch_list=outputs, **options)


def pictures(x):
    return L.reshape(x, [-1, 2, 3, 4])


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


# The layer on an input of shape [-1, 3, 4], its shape while the program is built, and its value for A.
CASES = {
    "reshape": (lambda x: L.reshape(x, [0, 4, 3], act="relu"), (-1, 4, 3), A.reshape(2, 4, 3).clip(0)),
    "reshape by a list": (lambda x: L.reshape(x, [L.shape(x)[2], 0, -1]), (-1, 3, -1), A.reshape(4, 3, 2)),
    "actual_shape": (lambda x: L.reshape(x, [4, 6], ints(6, 4)), (4, 6), A.reshape(6, 4)),
    "transpose": (lambda x: L.transpose(x, [2, 0, 1]), (4, -1, 3), A.transpose(2, 0, 1)),
    "flatten": (lambda x: L.flatten(x, 2), (-1, 4), A.reshape(6, 4)),
    "unsqueeze": (lambda x: L.unsqueeze(x, [2, 0, -1]), (1, -1, 3, 1, 4, 1), A.reshape(1, 2, 3, 1, 4, 1)),
    "unsqueeze by a tensor": (lambda x: L.unsqueeze(x, ints(1)), (-1,) * 4, A[:, None]),
    "squeeze": (lambda x: L.squeeze(x[:1, :1], [0]), (1, 4), A[0, :1]),
    "expand": (lambda x: L.expand(x[:, :1], [2, 3, ints(2)]), (-1, 3, -1), np.tile(A[:, :1], (2, 3, 2))),
    "expand_as": (lambda x: L.expand_as(x[:, :1, :2], x), (-1, 3, 4), np.tile(A[:, :1, :2], (1, 3, 2))),
    "concat": (lambda x: L.concat([x, x[:, :1]], ints(-2)), (-1,) * 3, np.concatenate([A, A[:, :1]], 1)),
    "stack": (lambda x: L.stack([x, x * 2], -1), (-1, 3, 4, 2), np.stack([A, A * 2], -1)),
    "split": (lambda x: L.split(x, [1, -1, ints(1)])[1], (-1, 3, -1), A[..., 1:3]),
    "split of the batch": (lambda x: L.split(x, [1, -1], 0)[0], (1, 3, 4), A[:1]),
    "unstack": (lambda x: L.unstack(x, 1)[2], (-1, 4), A[:, 2]),
    "slice": (lambda x: L.slice(x, [1, 2], [ints(1), -3], [2**63, -1]), (-1, -1, 2), A[:, 1:, -3:-1]),
    "back to the start": (lambda x: L.strided_slice(x, [2], [2], [-1], [-2]), (-1, 3, 2), A[..., 2::-2]),
    "index": (lambda x: x[-1, ::-1, 1::2], (3, 2), A[-1, ::-1, 1::2]),
    "index by a tensor": (lambda x: x[..., ints(-1)], (-1, 3), A[..., -1]),
    "element": (lambda x: x[1, 2, 3], (1,), A[1, 2, 3:]),
    "reverse": (lambda x: L.reverse(x, [0, -1]), (-1, 3, 4), A[::-1, :, ::-1]),
    "crop_tensor": (lambda x: L.crop_tensor(x, [ints(1), -1, 2], [1, 1, 0]), (-1, 2, 2), A[1:, 1:, :2]),
    "crop": (lambda x: L.crop(x, x[:, :2, :1], ints(0, 1, 2)), (-1, 2, 1), A[:, 1:, 2:3]),
    "gather_nd": (lambda x: L.gather_nd(x, ints([1, 2], [0, 1])), (2, 4), A[[1, 0], [2, 1]]),
    "scatter": (lambda x: L.scatter(x, ints(0, 0), x), (-1, 3, 4), A[[1, 1]]),
    "scatter sums": (lambda x: L.scatter(x, ints(1, 1), x, overwrite=False), (-1, 3, 4), np.stack([A[0], A.sum(0)])),
    "pad": (lambda x: L.pad(x, [0, 0, 1, 2, 3, 0], 7), (-1, 6, 7), np.pad(A, BORDERS[1:], constant_values=7)),
    "reflect": (
        lambda x: L.pad2d(pictures(x), [1, 2, 3, 0], "reflect"),
        (-1, 2, 6, 7),
        np.pad(PICTURES, BORDERS, "reflect"),
    ),
    "edge": (
        lambda x: L.pad2d(pictures(x), ints(1, 2, 3, -1), "edge", data_format="NHWC"),
        (-1, -1, -1, 4),
        np.pad(PICTURES, [(0, 0), (1, 2), (3, 0), (0, 0)], "edge")[:, :, :-1],
    ),
    "nearest": (
        lambda x: L.resize_nearest(pictures(x), scale=2, align_corners=False),
        (-1, 2, 6, 8),
        PICTURES.repeat(2, 2).repeat(2, 3),
    ),
    "l2_normalize": (lambda x: L.l2_normalize(x, -1), (-1, 3, 4), unit(A)),
    "cos_sim": (lambda x: L.cos_sim(x[:, 0], x[:1, 1]), (-1, 1), unit(A[:, 0]) @ unit(A[:1, 1]).T),
    "label_smooth": (lambda x: L.label_smooth(x, x[0, :1], 0.25), (-1, 3, 4), 0.75 * A + 0.25 * A[0, 0]),
    "one_hot": (lambda x: L.one_hot(ints([1], [3]), ints(2), True), (2, -1), np.float32([[0, 1], [0, 0]])),
    "appended one_hot": (lambda x: fluid.one_hot(ints([1]), 2), (1, 1, 2), np.float32([[[0, 1]]])),
}


@pytest.mark.parametrize("name", CASES)
def test_layers_agree_with_numpy(name):
    layer, built, expected = CASES[name]
    y = layer(fluid.data("x", [None, 3, 4]))
    assert y.shape == built
    np.testing.assert_allclose(run([y], {"x": A})[0], expected, atol=1e-6, strict=True)
    with fluid.dygraph.guard():
        np.testing.assert_allclose(layer(fluid.dygraph.to_variable(A)).numpy(), expected, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("options", "places"),
    [
        ({}, [0, 0.6, 1.2, 1.8, 2.4, 3]),
        ({"align_corners": False}, [0, 2 / 3, 4 / 3, 2, 8 / 3, 3]),
        ({"align_corners": False, "align_mode": 0}, [0, 0.5, 7 / 6, 11 / 6, 2.5, 3]),
        ({"resample": "NEAREST"}, [0, 1, 1, 2, 2, 3]),
        ({"resample": "NEAREST", "align_corners": False, "align_mode": 0}, [0, 0, 1, 2, 2, 3]),
    ],
)
def test_a_resized_ramp_shows_where_its_pixels_come_from(options, places):
    ramp = L.assign(np.arange(4, dtype="float32").reshape(1, 1, 4, 1))
    y = L.image_resize(ramp, [1, ints(6)], data_format="NHWC", **options)
    np.testing.assert_allclose(run([y])[0].ravel(), places, atol=1e-6)


def test_sizes_of_resized_pictures_and_volumes():
    x = fluid.data("x", [None, 1, 10, 15])
    assert L.resize_bilinear(x, scale=0.7).shape == (-1, 1, 7, 10)
    assert L.image_resize_short(x, 5).shape == (-1, 1, 5, 8)
    assert L.resize_trilinear(L.unsqueeze(x, 1), [2, 3, 4]).shape == (-1, 1, 2, 3, 4)


@pytest.mark.parametrize("overwrite", [True, False])
def test_a_row_gathered_twice_gets_both_gradients(overwrite):
    x = L.create_parameter([3, 1], "float32")
    total = L.reduce_sum(L.gather(x, ints(2, 0, 2), overwrite))
    assert run(fluid.gradients(total, x))[0].tolist() == [[1], [0], [2]]


def test_what_scatter_overwrites_gets_no_gradient():
    x, updates = L.create_parameter([3], "float32"), L.create_parameter([3], "float32")
    total = L.reduce_sum(L.scatter(x, ints(2, 0, 2), updates))
    assert [g.tolist() for g in run(fluid.gradients(total, [x, updates]))] == [[0, 1, 0], [0, 1, 1]]


def test_a_computed_label_asks_for_no_gradient():
    rows = np.float32([[0, 0, 1], [0, 0, 0]])  # two scores, and then the label

    def loss(x):
        label = L.reshape(L.cast(x, "int64")[:, 2], [-1, 1])
        return L.reduce_sum(L.softmax_with_cross_entropy(x[:, :2], label))

    expected = [[0.5, -0.5, 0], [-0.5, 0.5, 0]]
    x = L.data("x", [3], stop_gradient=False)
    np.testing.assert_allclose(run(fluid.gradients(loss(x), x), {"x": rows})[0], expected, atol=1e-6)
    with fluid.dygraph.guard():
        x = fluid.dygraph.to_variable(rows)
        x.stop_gradient = False
        loss(x).backward()
        np.testing.assert_allclose(x.gradient(), expected, atol=1e-6)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(("padding_idx", "padding"), [(-1, 3), (9, 9)])
def test_padding_gives_zeros_and_trains_nothing(is_sparse, padding_idx, padding):
    ids = ints([1], [padding], [1], dtype="int64")
    y = L.embedding(ids, [4, 1], is_sparse, padding_idx=padding_idx, param_attr=fluid.initializer.Constant(5))
    fluid.optimizer.SGD(1).minimize(L.reduce_sum(y))
    rows, table = run([y, "embedding_0.w_0"])
    assert (rows.ravel().tolist(), table.ravel().tolist()) == ([5, 0, 5], [5, 3, 5, 5])


def test_sequences_keep_their_lod_and_concat_appends_them():
    x = fluid.data("x", [None, 1], "int64", lod_level=1)
    feed = {"x": fluid.create_lod_tensor([[0, 1], [2]], [[2, 1]], fluid.CPUPlace())}
    outputs = [L.embedding(x, [3, 2]), L.concat([x, x], 1), L.concat([x, x]), L.transpose(x, [0, 1])]
    assert [y.lod() for y in run(outputs, feed, return_numpy=False)] == [[[0, 2, 3]]] * 2 + [[[0, 2, 3, 5, 6]], []]


@pytest.mark.parametrize(
    ("kind", "attrs", "shape"),
    [
        ("reshape", {"shape": [0, -1], "inplace": True}, (2, 12)),
        ("transpose", {"axis": [0, 1, 3, 2], "data_format": "AnyLayout"}, (2, 1, 4, 3)),
        ("flatten", {"axis": 3}, (6, 4)),
        ("squeeze", {"axes": []}, (2, 3, 4)),
        ("unsqueeze", {"axes": [0]}, (1, 2, 1, 3, 4)),
    ],
)
def test_operators_of_early_releases(kind, attrs, shape):
    block = fluid.default_main_program().global_block()
    y = block.create_var("y")
    block.append_op(kind, {"X": fluid.data("x", [2, 1, 3, 4])}, {"Out": y}, attrs)
    assert run([y], {"x": A[:, None]})[0].shape == y.shape == shape


@pytest.mark.parametrize(
    ("layer", "error", "message"),
    [
        (lambda x: L.reshape(x, [0, 0, 0, 0]), ShapeError, "a 0 only for an axis"),
        (lambda x: L.reshape(x, [-1, -1]), ShapeError, "batch size: write 0 in its place"),
        (lambda x: L.reshape(x, [5, -1]), ShapeError, "24 elements"),
        (lambda x: L.reshape(x, [x[0, 0, 0], -1]), DTypeError, "needs int32"),
        (lambda x: L.squeeze(x, [1]), ShapeError, "only axes of size 1"),
        (lambda x: L.expand(x, [2]), ArgumentError, "for each axis"),
        (lambda x: L.split(x, 3), ShapeError, "3 equal parts"),
        (lambda x: L.split(x, [5, -1]), ShapeError, "shorter than their sum"),
        (lambda x: L.unstack(x), ShapeError, "needs `num`"),
        (lambda x: list(x), ShapeError, "cannot loop over x"),
        (lambda x: x[:, 3], RangeError, "index 3"),
        (lambda x: x[[0, 1]], ArgumentError, "layers.gather"),
        (lambda x: L.crop_tensor(x, [1, 3, 4], [0, 1, 0]), ShapeError, "must lie within"),
        (lambda x: L.gather(x, ints(2)), RangeError, "index 2"),
        (lambda x: L.gather_nd(x, ints([0, 3])), RangeError, "index 3"),
        (lambda x: L.scatter(x, ints(0), x), ShapeError, "the indices need"),
        (lambda x: L.one_hot(ints([4]), 4), RangeError, "index 4"),
        (lambda x: L.embedding(ints([0, 1]), [2, 2]), ShapeError, "fluid.embedding takes any shape"),
        (lambda x: L.pad2d(pictures(x), [3, 0, 0, 0], "reflect"), ShapeError, "from 0 to 2"),
        (lambda x: L.resize_bilinear(pictures(x)), ArgumentError, "needs an out_shape"),
        (lambda x: L.label_smooth(x, epsilon=2), ArgumentError, "epsilon=2"),
    ],
)
def test_mistakes_are_named(layer, error, message):
    with pytest.raises(error, match=message):
        run([layer(fluid.data("x", [None, 3, 4]))], {"x": A})


def test_nested_structures():
    Pair = collections.namedtuple("Pair", "first second")
    nest = {"b": [1, Pair(2, "text")], "a": (4,)}
    assert L.utils.flatten(nest) == [4, 1, 2, "text"]
    doubled = L.utils.map_structure(lambda a, b: a + b, nest, nest)
    assert (doubled, list(doubled)) == ({"b": [2, (4, "texttext")], "a": (8,)}, ["b", "a"])
    L.utils.assert_same_structure(nest, doubled)
    with pytest.raises(DTypeError, match="same structure"):
        L.utils.assert_same_structure([1], (1,))
    with pytest.raises(ArgumentError, match="got 1 leaves"):
        L.utils.pack_sequence_as(nest, [1])
    assert L.utils.convert_to_list(3, 2, "stride") == L.utils.convert_to_list((3, 3), 2, "stride") == [3, 3]
    with pytest.raises(ArgumentError, match="stride"):
        L.utils.convert_to_list([3], 2, "stride")
