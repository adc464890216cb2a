"""The layers where the conformance cases do not reach: corners, what came after Caffe 1.0, and mistakes."""

import numpy as np
import pytest
from google.protobuf import text_format
from numpy.testing import assert_allclose, assert_array_equal

import caffe
import demitasse as dm
from demitasse import nn, ops
from demitasse.caffe.files.blobs import to_message
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import TYPES
from demitasse.core.errors import DemitasseError, RangeError
from demitasse.core.trace import Trace

LOWEST = np.finfo("float32").min


def net_of(kind, options, shapes, tops=1, phase=caffe.TRAIN):
    """The bottoms are x0, x1... and the tops y0, y1..."""
    message = caffe_pb2.NetParameter(force_backward=True)
    names = [f"x{place}" for place in range(len(shapes))]
    if shapes:
        message.layer.add(name="in", type="Input", top=names, input_param={"shape": [{"dim": s} for s in shapes]})
    layer = message.layer.add(name="op", type=kind, bottom=names, top=[f"y{place}" for place in range(tops)])
    text_format.Merge(options, layer)
    caffe.set_random_seed(1)
    return caffe.Net(message, phase)


def run(kind, options, *bottoms, tops=1, phase=caffe.TRAIN):
    """The tops, and the bottoms' diffs for a diff of 1 in the first top."""
    net = net_of(kind, options, [np.shape(x) for x in bottoms], tops, phase)
    for place, x in enumerate(bottoms):
        net.blobs[f"x{place}"].data[...] = x
    net.forward()
    net.blobs["y0"].diff[...] = 1
    net.backward()
    diffs = [net.blobs[f"x{place}"].diff for place in range(len(bottoms))]
    return [net.blobs[f"y{place}"].data for place in range(tops)], diffs


def picture(rows):
    return np.array(rows, "float32")[None, None]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_clip_passes_the_gradient_at_its_ends():
    (y,), (dx,) = run("Clip", "clip_param { min: -1 max: 2 }", [-3, -1, 0, 2, 5])
    assert (y.tolist(), dx.tolist()) == ([-1, -1, 0, 2, 2], [0, 1, 1, 1, 0])


@pytest.mark.parametrize("beta", [1, 0, 2.5])
def test_swish(beta):
    x = np.linspace(-3, 3, 7)
    (y,), (dx,) = run("Swish", f"swish_param {{ beta: {beta} }}", x)
    assert_allclose([y, dx], [x * sigmoid(beta * x), beta * y + sigmoid(beta * x) * (1 - beta * y)], atol=1e-6)


@pytest.mark.parametrize(("mode", "expected"), [("CEIL", [1, 3, 4]), ("FLOOR", [1, 3])])
def test_round_mode(mode, expected):
    options = f"pooling_param {{ kernel_h: 1 kernel_w: 2 stride: 2 round_mode: {mode} }}"
    assert run("Pooling", options, picture([range(5)]))[0][0].ravel().tolist() == expected


def test_a_window_that_lies_outside_the_picture():
    x, window = picture([[1, 2, 3, 4]]), "kernel_size: 1 stride: 2"
    (y, positions), (dx,) = run("Pooling", f"pooling_param {{ {window} }}", x, tops=2)
    assert_array_equal([y.ravel(), positions.ravel()], [[1, 3, LOWEST], [0, 2, -1]])
    assert dx.ravel().tolist() == [1, 0, 1, 0]
    assert run("Pooling", f"pooling_param {{ pool: AVE {window} }}", x)[0][0].ravel().tolist() == [1, 3, 0]


def test_stochastic_pooling_draws_in_proportion_and_tests_with_the_mean():
    x = np.tile(picture([[1, 0, 0], [3, 4, 0]]), (1000, 2, 1, 1))
    options = "pooling_param { pool: STOCHASTIC kernel_size: 2 stride: 2 }"
    (y,), (dx,) = run("Pooling", options, x)
    assert_allclose([np.mean(y[..., 0] == value) for value in (1, 3, 4)], [1 / 8, 3 / 8, 4 / 8], atol=0.03)
    assert_array_equal(dx[..., :2], x[..., :2] == y[..., :1])
    assert not y[..., 1].any()
    assert_allclose(run("Pooling", options, x[:1, :1], phase=caffe.TEST)[0][0].ravel(), [26 / 8, 0])


def test_a_kernel_may_exceed_the_picture_by_less_than_a_stride():
    options = "convolution_param { num_output: 1 kernel_size: 3 stride: 2 weight_filler { value: 2 } }"
    (y,), (dx,) = run("Convolution", options, picture([[1, 2], [3, 4]]))
    assert (y.tolist(), dx.ravel().tolist()) == ([[[[20]]]], [2] * 4)
    assert run("Im2col", options, picture([[1, 2], [3, 4]]))[0][0].ravel().tolist() == [1, 2, 0, 3, 4, 0, 0, 0, 0]


def test_a_fractional_cont_gives_the_forget_gate_the_slope_of_the_product():
    (cell, _), (d_cell, d_gates, _) = run("LSTMUnit", "", [[[2]]], [[[0, 0, 0, 0]]], [[0.5]], tops=2)
    assert (cell.item(), d_cell.item(), d_gates.ravel().tolist()) == (0.5, 0.25, [0, 2 * 0.25 * 0.75, 0, 0.5])


def test_a_recurrent_layer_takes_other_lengths_and_streams():
    options = 'recurrent_param { num_output: 2 weight_filler { type: "gaussian" } }'
    net, x = net_of("LSTM", options, [(4, 2, 3), (4, 2)]), np.random.default_rng(0).random((4, 2, 3))
    cont = np.array([[0, 0], [1, 1], [1, 1], [1, 1]])
    whole = net.forward(x0=x, x1=cont)["y0"].copy()
    net.blobs["x0"].reshape(2, 1, 3), net.blobs["x1"].reshape(2, 1)
    halves = [net.forward(x0=x[t : t + 2, 1:], x1=cont[t : t + 2, 1:])["y0"].copy() for t in (0, 2)]
    assert_allclose(np.concatenate(halves), whole[:, 1:], atol=1e-6)


def test_gradients_stay_finite_where_a_root_is_0():
    (loss,), (da, _, _) = run("ContrastiveLoss", "", [[1, 2]], [[1, 2]], [0])
    assert (loss, da.tolist()) == (0.5, [[0, 0]])
    (y,), (dx,) = run("MVN", "mvn_param { eps: 0.5 }", picture([[3, 3]]))
    assert not y.any() and not dx.any()


def test_infogain_clamps_the_loss_but_not_the_gradient_and_reads_its_file_once(tmp_path):
    path = tmp_path / "H.binaryproto"
    path.write_bytes(to_message(np.eye(2, dtype="float32")).SerializeToString())
    net = net_of("InfogainLoss", f'loss_weight: [1, 0] infogain_loss_param {{ source: "{path}" }}', [(1, 2), (1,)], 2)
    path.unlink()
    tops = net.forward(x0=np.array([[0, 200]]), x1=np.zeros(1))
    net.backward()
    assert tops["y0"] == pytest.approx(-np.log(1e-20))
    assert (tops["y1"].tolist(), net.blobs["x0"].diff.tolist()) == ([[0, 1]], [[-1, 1]])


def test_accuracy_drops_the_fractions_of_labels_and_never_credits_not_a_number():
    scores = [[1, 0], [0, 1], [np.nan, np.nan], [1, 0]]
    with pytest.warns(UserWarning, match="got the label -0.5"):
        tops, _ = run("Accuracy", "accuracy_param { ignore_label: -1 }", scores, [-0.5, 1.9, 1, -1.5], tops=2)
    assert (tops[0], tops[1].tolist()) == (pytest.approx(2 / 3), [1, 0.5])
    assert run("Accuracy", "accuracy_param { ignore_label: 7 }", scores, [7] * 4)[0] == [0]


@pytest.mark.parametrize(
    ("kind", "options", "shapes", "expected"),
    [
        ("Convolution", "convolution_param { num_output: 2 kernel_size: 3 }", [(0, 3, 4, 4)], (0, 2, 2, 2)),
        ("Pooling", "pooling_param { pool: AVE kernel_size: 3 stride: 2 }", [(0, 3, 4, 4)], (0, 3, 2, 2)),
        ("LRN", "", [(0, 3, 4, 4)], (0, 3, 4, 4)),
        ("Reshape", "reshape_param { shape { dim: [0, -1, 2] } }", [(0, 3, 4)], (0, 6, 2)),
        ("Reshape", "reshape_param { shape { dim: [-1, 2] } }", [(0, 3, 4)], (0, 2)),
        ("ArgMax", "argmax_param { top_k: 2 }", [(0, 3)], (0, 1, 2)),
        ("Accuracy", "", [(0, 3), (0,)], ()),
        ("EuclideanLoss", "", [(0, 3), (0, 3)], ()),
        ("HingeLoss", "", [(0, 3), (0,)], ()),
    ],
)
def test_an_empty_batch(kind, options, shapes, expected):
    (y,), _ = run(kind, options, *map(np.zeros, shapes))
    assert y.shape == expected and not y.any()


@pytest.mark.parametrize("bad", [3, -1, np.nan])
@pytest.mark.parametrize("kind", ["Accuracy", "HingeLoss", "MultinomialLogisticLoss", "BatchReindex", "Embed"])
def test_a_label_or_index_out_of_range(kind, bad):
    bottoms = [np.ones((3, 3))] * (kind != "Embed") + [[0, bad, 2]]
    with pytest.raises(RangeError, match=f"got the (label|index) {bad}, but needs one from 0 to 2"):
        run(kind, "embed_param { input_dim: 3 num_output: 1 }", *bottoms)


PICTURES = (2, 4, 5, 5)
CONV, POOL = "convolution_param {{ num_output: 2 {} }}".format, "pooling_param {{ {} }}".format
RECURRENT = "recurrent_param {{ num_output: 2 {} }}".format


@pytest.mark.parametrize(
    ("kind", "options", "shapes", "tops", "message"),
    [
        ("Convolution", "", [PICTURES], 1, "got no num_output"),
        ("Convolution", CONV(""), [PICTURES], 1, "got no kernel_size"),
        ("Convolution", CONV("kernel_h: 3"), [PICTURES], 1, "got no kernel_w"),
        ("Convolution", CONV("kernel_size: 3 kernel_w: 3"), [PICTURES], 1, "both kernel_size and kernel_w"),
        ("Convolution", CONV("kernel_size: 3 pad: [1, 1, 1]"), [PICTURES], 1, "pad 3 times.*2 spatial"),
        ("Convolution", CONV("kernel_size: 3 stride: 0"), [PICTURES], 1, "stride: 0"),
        ("Convolution", CONV("kernel_size: 3 group: 4"), [PICTURES], 1, "group: 4.*num_output, 2"),
        ("Convolution", CONV("kernel_size: 6"), [PICTURES], 1, r"size \(5, 5\).*spans \(6, 6\)"),
        ("Convolution", CONV("kernel_size: 3"), [PICTURES], 2, "one for each bottom"),
        ("Deconvolution", CONV("kernel_h: 3 kernel_w: 3"), [(2, 4, 5)], 1, "kernel_h for 1 spatial"),
        ("Pooling", POOL("kernel_size: 2"), [(2, 4, 5)], 1, "needs four axes"),
        ("Pooling", "", [PICTURES], 1, "got no size"),
        ("Pooling", POOL("kernel_size: 2 pad_h: 1"), [PICTURES], 1, "got pad_h, but needs either"),
        ("Pooling", POOL("kernel_size: 2 pad: 2"), [PICTURES], 1, "less than the kernel"),
        ("Pooling", POOL("kernel_size: 7"), [PICTURES], 1, r"room for a kernel of \(7, 7\)"),
        ("Pooling", POOL("kernel_size: 2 global_pooling: true"), [PICTURES], 1, "kernel_size with global"),
        ("Pooling", POOL("kernel_size: 2 pool: AVE"), [PICTURES], 2, "only pool: MAX"),
        ("Pooling", POOL("kernel_size: 2 pad: 1 pool: STOCHASTIC"), [PICTURES], 1, "STOCHASTIC needs none"),
        ("SPP", "spp_param { pyramid_height: 4 }", [PICTURES], 1, "4x4 bins"),
        ("LRN", "lrn_param { local_size: 4 }", [PICTURES], 1, "local_size: 4.*odd"),
        ("Softmax", "", [(3,)], 1, r"axis: 1 for a bottom of shape \(3,\), but needs one from -1 to 0"),
        ("Dropout", "dropout_param { dropout_ratio: 1 }", [(3,)], 1, "dropout_ratio: 1"),
        ("Log", "log_param { base: 1 }", [(3,)], 1, "base: 1"),
        ("Exp", "exp_param { base: -2 }", [(3,)], 1, "base: -2"),
        ("Eltwise", "", [(2, 3), (1, 3)], 1, r"\(2, 3\) and \(1, 3\)"),
        ("Eltwise", "eltwise_param { coeff: 1 }", [(3,), (3,)], 1, "1 coeff for 2 bottoms"),
        ("Reshape", "reshape_param { shape { dim: [-1, -1] } }", [(4,)], 1, "at most one -1"),
        ("Reshape", "reshape_param { shape { dim: [4, 0] } }", [(4,)], 1, "a 0 needs an axis"),
        ("Reshape", "reshape_param { shape { dim: [3, -1] } }", [(4,)], 1, "4 elements"),
        ("Tile", "", [(2, 3)], 1, "got no tiles"),
        ("Crop", "crop_param { offset: 2 }", [PICTURES, (1, 1, 4, 3)], 1, r"size \(4, 3\) at the offsets \(2, 2\)"),
        ("Concat", "concat_param { axis: 0 concat_dim: 0 }", [(3,)], 1, "both axis and concat_dim"),
        ("Slice", "", [PICTURES], 3, "3 tops.*divides 4"),
        ("Slice", "slice_param { slice_point: [2, 2] }", [PICTURES], 3, "needs them to rise"),
        ("Filter", "", [(2, 3), (2, 2)], 1, r"selector of shape \(2, 2\)"),
        ("ArgMax", "argmax_param { top_k: 4 }", [(2, 3)], 1, "top_k: 4, but needs at most 3"),
        ("Accuracy", "", [PICTURES, (2,)], 1, "needs 50 labels"),
        ("EuclideanLoss", "", [(2, 3), (3, 2)], 1, "one size on their first axis"),
        ("InfogainLoss", "", [(2, 3), (2,)], 1, "no infogain matrix"),
        ("InfogainLoss", "", [(2, 3), (2,), (2, 2)], 1, "needs 3 by 3"),
        ("LSTM", RECURRENT(""), [(3, 2, 4), (3,)], 1, r"\(time, streams\)"),
        ("LSTM", RECURRENT("expose_hidden: true"), [(3, 2, 4), (3, 2)], 3, "got 2 bottoms"),
        ("RNN", RECURRENT("expose_hidden: true"), [(3, 2, 4), (3, 2), (2, 2)], 2, r"needs \(1, 2, 2\)"),
    ],
)
def test_mistakes(kind, options, shapes, tops, message):
    with pytest.raises(DemitasseError, match=message):
        net_of(kind, options, shapes, tops)


def traced_ops(function, shapes):
    with Trace(runnable=False).active() as trace:
        function(*(trace.argument(dm.Spec(shape, np.dtype("float32"))) for shape in shapes))
    return [node.op for node in trace.nodes if not node.op.is_view]


@pytest.mark.parametrize(
    ("kind", "options", "native", "bottoms"),
    [
        ("Convolution", CONV("kernel_size: 3 pad: 1"), lambda: nn.Conv2d(2, 3, padding="same"), 1),
        ("InnerProduct", "inner_product_param { num_output: 2 }", lambda: nn.Sequential(nn.Flatten(), nn.Linear(2)), 1),
        ("Pooling", POOL("kernel_size: 2 stride: 2"), lambda: nn.MaxPool2d(2, ceil_mode=True), 1),
        ("Pooling", POOL("kernel_size: 5 pool: AVE"), nn.GlobalAvgPool, 1),
        ("ReLU", "", nn.ReLU, 1),
        ("Softmax", "", lambda: nn.Softmax(1), 1),
        ("Dropout", "", lambda: lambda x: ops.dropout(x, 0.5, ops.RandomStream(0)), 1),
        ("Eltwise", "eltwise_param { coeff: [1, 1] }", lambda: ops.add, 2),
    ],
)
def test_common_layers_are_the_ops_of_the_native_ones(kind, options, native, bottoms):
    message = text_format.Parse(options, caffe_pb2.LayerParameter(type=kind, phase=caffe.TRAIN))
    layer, shapes = TYPES[kind].make(message, 1), [PICTURES] * bottoms
    assert isinstance(layer, FunctionLayer)
    assert traced_ops(lambda *inputs: layer._compute(inputs), shapes) == traced_ops(native(), shapes)
