import numpy as np
import pytest

import demitasse as dm
from demitasse.paddle import fluid
from demitasse.paddle.fluid import layers

PICTURES = np.random.default_rng(0).standard_normal((2, 4, 5, 5)).astype("float32")


def computed(fetches, **feed):
    fluid.Executor().run(fluid.default_startup_program())
    return fluid.Executor().run(feed=feed, fetch_list=fetches)


def ones():
    return fluid.initializer.Constant(1.0)


def test_fc_suggests_num_flatten_dims():
    x = fluid.data("x", [None, None, 8])
    with pytest.raises(dm.ShapeError, match=r"fc \(.*test_networks.py:\d+\).*give num_flatten_dims=2"):
        layers.fc(x, 3)
    assert layers.fc(x, 3, num_flatten_dims=2).shape == (-1, -1, 3)
    assert layers.fc(fluid.data("y", [None, 5, 8]), 3).shape == (-1, 3)


@pytest.mark.parametrize(
    ("padding", "ends"),
    [("SAME", [(0, 1), (0, 1)]), ("valid", 0), ([1, 0], [(1, 1), (0, 0)]), ([1, 0, 0, 2], [(1, 0), (0, 2)])],
)
def test_padding_in_both_formats(padding, ends):
    x = fluid.data("x", [None, 4, 5, 5])
    last = layers.transpose(x, [0, 2, 3, 1])
    first, last = computed(
        [
            layers.conv2d(y, 1, 2, 2, padding, param_attr=ones(), data_format=f)
            for y, f in ((x, "NCHW"), (last, "NHWC"))
        ],
        x=PICTURES,
    )
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(PICTURES[0].sum(0), ends), (2, 2))[::2, ::2]
    np.testing.assert_allclose([first[0, 0], last[0, ..., 0]], [windows.sum((2, 3))] * 2, atol=1e-5)


def test_same_padding_says_that_it_turns_off_dilation():
    with pytest.warns(dm.DemitasseWarning, match="turns off the dilation"):
        layers.conv2d(fluid.data("x", [None, 4, 5, 5]), 1, 3, padding="SAME", dilation=2)


def test_a_transposed_convolution_meets_its_output_size():
    x = fluid.data("x", [None, 4, 5, 5])
    assert layers.conv2d_transpose(x, 2, [12, 11], 3, stride=2).shape == (-1, 2, 12, 11)
    layers.conv2d_transpose(x, 2, 12, stride=2, param_attr="w")
    assert x.block.var("w").shape == (4, 2, 4, 4)
    with pytest.raises(dm.ShapeError, match=r"needs \[11, 11\]"):
        layers.conv2d_transpose(x, 2, 13, 3, stride=2)


def test_an_overhang_counts_in_a_mean_that_is_not_exclusive():
    x = fluid.data("x", [None, 1, None, None])
    means = [layers.pool2d(x, 2, "avg", 2, ceil_mode=True, exclusive=exclusive) for exclusive in (True, False)]
    found = computed(means, x=np.ones((1, 1, 3, 3), "float32"))
    assert np.reshape(found, (2, 4)).tolist() == [[1, 1, 1, 1], [1, 0.5, 0.5, 0.25]]


def test_a_window_may_exceed_the_picture_by_less_than_its_stride():
    x = fluid.data("x", [None, 1, 3, 3])
    outputs = [
        layers.pool2d(x, 4, "avg", 4),
        layers.pool2d(x, 4, "avg", 2, exclusive=False),
        layers.pool2d(x, 5, "avg", 2, exclusive=False, ceil_mode=True),
        layers.pool2d(x, 6, "max", 2, 1),
        layers.conv2d(x, 1, 4, stride=2, param_attr=ones()),
    ]
    found = computed(outputs, x=np.arange(9, dtype="float32").reshape(1, 1, 3, 3))
    assert [y.item() for y in found] == pytest.approx([36 / 9, 36 / 16, 36 / 25, 8, 36])
    with pytest.raises(dm.ShapeError, match="room for a window"):
        layers.pool2d(x, 5, "avg", 2)


def test_adaptive_maxima_lie_at_their_positions():
    pooled = layers.adaptive_pool2d(fluid.data("x", [None, 4, 5, 5]), [3, 2], require_index=True)
    maxima, positions = computed(pooled, x=PICTURES)
    np.testing.assert_array_equal(maxima[..., 1, 1], PICTURES[..., 1:4, 2:].max((2, 3)))
    found = np.take_along_axis(PICTURES.reshape(2, 4, -1), positions.reshape(2, 4, -1), 2)
    np.testing.assert_array_equal(found, maxima.reshape(2, 4, -1))


def test_batch_norm_of_as_many_rows_as_channels_with_a_momentum_variable():
    y = layers.batch_norm(fluid.data("x", [None, 5], lod_level=1), momentum=layers.fill_constant([1], "float32", 0.25))
    assert (y.name, y.lod_level) == ("batch_norm_0.tmp_2", 1)
    computed([], x=fluid.create_lod_tensor(PICTURES[0, 0], [[2, 3]], fluid.CPUPlace()))
    mean = fluid.global_scope().find_var("batch_norm_0.w_1").get_tensor()
    assert mean.lod() == []
    np.testing.assert_allclose(np.array(mean), 0.75 * PICTURES[0, 0].mean(0), atol=1e-6)


def test_group_norm_has_the_true_input_gradient():
    x = fluid.data("x", [None, 4, 5, 5])
    x.stop_gradient = False
    y = layers.group_norm(x, 2, epsilon=0, param_attr=fluid.initializer.Constant(2.0), bias_attr=True)
    [found] = computed(fluid.gradients(layers.sin(y), x), x=PICTURES)
    groups = PICTURES.reshape(4, -1)
    spread = groups.std(1, keepdims=True)
    z = (groups - groups.mean(1, keepdims=True)) / spread
    g = 2 * np.cos(2 * z)
    expected = (g - g.mean(1, keepdims=True) - z * (g * z).mean(1, keepdims=True)) / spread
    np.testing.assert_allclose(found.reshape(4, -1), expected, atol=1e-5)


def test_only_dropouts_own_seed_repeats_its_mask():
    fluid.default_main_program().random_seed = 1
    x, row = fluid.data("x", [200]), np.ones(200, "float32")
    fetches = [layers.dropout(x, 0.5), layers.dropout(x, 0.5, seed=0), "dropout_0.tmp_1"]
    first, second = computed(fetches, x=row), computed(fetches, x=row)
    assert [np.array_equal(*pair) for pair in zip(first, second, strict=True)] == [False, True, False]
    np.testing.assert_array_equal(first[0], first[2])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: layers.conv2d(x, 6, 3, groups=3), "groups=3"),
        (lambda x: layers.conv2d(x, 2, 3, padding=[[1, 1], [0, 0], [0, 0], [0, 0]]), "cannot pad the batch"),
        (lambda x: layers.conv2d(x, 2, 3, data_format="CHWN"), "data format"),
        (lambda x: layers.conv2d(x, 2, 7), "room for a window"),
        (lambda x: layers.pool2d(x), "pool_size=-1"),
        (lambda x: layers.pool2d(x, 7), "room for a window"),
        (lambda x: layers.pool2d(x, 2, "mean"), "'max' or 'avg'"),
        (lambda x: layers.batch_norm(x, bias_attr=False), "trainable=False"),
        (lambda x: layers.group_norm(x, 3), "divisor of its 4 channels"),
        (lambda x: layers.dropout(x, 1.5), "dropout_prob=1.5"),
        (lambda x: layers.fc(x, 2, 4), "num_flatten_dims=4"),
        (lambda x: layers.fc(PICTURES, 2), "needs a variable"),
        (lambda x: fluid.nets.img_conv_group(x, [2, 2], 2, [1]), "each of 2 convolutions"),
    ],
)
def test_bad_arguments_are_named_with_their_line(call, cause):
    with pytest.raises(dm.DemitasseError, match=rf"test_networks.py:\d+\): .*{cause}"):
        call(fluid.data("x", [None, 4, 5, 5]))


def test_a_convolutional_step_is_one_call_of_fast_kernels(monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "always")
    x = fluid.nets.img_conv_group(fluid.data("x", [None, 4, 5, 5]), [4, 4], 2, 1, 3, "relu", None, True, [0.3, 0])
    loss = layers.mean(layers.cross_entropy(layers.fc(x, 3, act="softmax"), fluid.data("label", [None, 1], "int64")))
    fluid.optimizer.Momentum(0.1, 0.9).minimize(loss)
    computed([], x=PICTURES, label=np.array([[0], [2]]))
    plan = fluid.executor.prepared(fluid.default_main_program(), fluid.global_scope(), ()).plan
    assert (plan.segments, [kernel.ops for kernel in plan.kernels if kernel.name == "reference"]) == (1, [])
