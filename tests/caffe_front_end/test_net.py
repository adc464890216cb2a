"""What Caffe's C++ class Net has and pycaffe lacks, and mistakes in a net or a call."""

import re

import h5py
import numpy as np
import pytest
from agreement import assert_close
from caffe.proto import caffe_pb2
from caffe_nets import INPUT, LABELS, MLP, X, layer, linear, net_of, weights_of
from numpy.testing import assert_array_equal

import caffe
from demitasse.core.errors import DemitasseError, RangeError, ShapeError

pytestmark = pytest.mark.usefixtures("in_own_folder")

SHARED = (
    INPUT
    + linear("a", "x", 3, 'param { name: "w" lr_mult: 2 } param { lr_mult: 0 decay_mult: 0 }')
    + linear("b", "a", 3, 'param { name: "w" decay_mult: 3 }')
    + layer("SoftmaxWithLoss", "loss", "b label", "loss_weight: 0.5")
)


def loss_of(net, x=X, labels=LABELS):
    """The loss of MLP, in NumPy."""
    w, b, v, c = (blob.data for blob in net.learnable_params)
    scores = np.tanh(x @ w.T + b) @ v.T + c
    return np.mean(np.log(np.exp(scores).sum(1)) - scores[np.arange(len(x)), labels.astype(int)])


def vector_of(*arrays):
    return caffe_pb2.BlobProtoVector(blobs=map(caffe.io.array_to_blobproto, arrays))


def test_passes_by_index_return_the_loss_of_their_layers():
    net = net_of()
    assert net.forward_to(2) == 0
    assert not net.blobs["b"].data.any()
    assert net.forward_from_to(3, 3) == 0
    assert net.forward_from(4) == pytest.approx(loss_of(net))
    assert net.forward_prefilled() == [net.blobs["loss"]]


def test_partial_backward_passes_add_up_to_a_whole_one():
    whole, parts = net_of(), net_of()
    whole.forward_backward()
    parts.forward()
    parts.backward_to(3)
    assert not parts.params["a"][0].diff.any()
    parts.backward_from_to(2, 2)
    parts.backward_from(1)
    assert_close(weights_of(parts, "diff"), weights_of(whole, "diff"))


def test_the_underscored_passes_take_an_empty_range():
    net = net_of()
    assert net._forward(0, -1) == 0
    net._backward(3, 4)
    assert not weights_of(net, "diff").any()


@pytest.mark.parametrize("count", [4, 3])
def test_forward_serialized_answers_in_the_form_of_its_input(count):
    net, inputs = net_of(), vector_of(2 * X[:count], LABELS[:count])
    outputs = net.forward_serialized(inputs)
    assert [list(blob.data) for blob in outputs.blobs] == [[pytest.approx(loss_of(net, 2 * X[:count], LABELS[:count]))]]
    assert net.forward_serialized(inputs.SerializeToString()) == outputs.SerializeToString()


def test_forward_serialized_takes_blobs_with_the_four_old_axes():
    net, inputs = net_of(), caffe_pb2.BlobProtoVector()
    inputs.blobs.add(num=1, channels=1, height=4, width=3, data=-X.ravel())
    inputs.blobs.add(num=1, channels=1, height=1, width=4, data=LABELS)
    assert net.forward_serialized(inputs).blobs[0].data[0] == pytest.approx(loss_of(net, -X))
    assert net.blobs["x"].shape == (4, 3)


@pytest.mark.parametrize(
    "call",
    [
        lambda net: net.forward_backward([-X, LABELS]),
        lambda net: net.forward_backward({"label": LABELS, "x": -X}),
        lambda net: net.forward_backward(x=-X, label=LABELS),
        lambda net: net.forward_backward([-X, net_of().blobs["label"]]),
    ],
)
def test_forward_backward_takes_inputs_and_returns_the_loss(call):
    net, twin = net_of(), net_of()
    assert call(net) == pytest.approx(loss_of(net, -X))
    twin.forward(x=-X, label=LABELS)
    twin.backward()
    assert_close(weights_of(net, "diff"), weights_of(twin, "diff"))


def test_update_subtracts_each_diff_once():
    net = net_of(SHARED)
    net.forward_backward()
    expected = weights_of(net) - weights_of(net, "diff")
    net.update()
    assert_array_equal(weights_of(net), expected)
    assert_array_equal(net.params["b"][0].data, net.params["a"][0].data)


def test_share_weights_joins_named_parameters_again():
    net, other = net_of(SHARED), net_of(INPUT + linear("b", "x", 3), seed=2)
    net.share_trained_layers_with(other)
    assert not np.array_equal(net.params["b"][0].data, net.params["a"][0].data)
    net.share_weights()
    net.params["a"][0].data[...] = 7
    assert (net.params["b"][0].data == 7).all()
    assert (other.params["b"][0].data != 7).all()


@pytest.mark.parametrize(
    "copy",
    [
        lambda net, source: net.copy_trained_layers_from(source.to_proto()),
        lambda net, source: source.save("w") or net.copy_trained_layers_from("w"),
        lambda net, source: source.save("w") or net.copy_trained_layers_from_binary_proto("w"),
        lambda net, source: source.to_hdf5("w") or net.copy_trained_layers_from("w"),
        lambda net, source: source.to_hdf5("w") or net.copy_trained_layers_from_hdf5("w"),
    ],
)
def test_copied_weights_take_effect_in_a_net_that_has_run(copy):
    net, source = net_of(), net_of(seed=2)
    net.forward()
    copy(net, source)
    expected = loss_of(source)
    source.params["a"][0].data[...] = 0
    assert net.forward_from(0) == pytest.approx(expected)


def test_a_load_that_does_not_fit_changes_nothing():
    net, source = net_of(), net_of(MLP.replace("num_output: 2", "num_output: 3"), seed=2)
    before = weights_of(net)
    with pytest.raises(ShapeError, match=r"nothing was loaded.*layer b .*another name"):
        net.copy_from(source.to_proto())
    assert_array_equal(weights_of(net), before)


def test_diffs_are_written_only_on_request():
    net = net_of()
    net.forward_backward()
    assert not net.to_proto().layer[1].blobs[0].diff
    assert_array_equal(net.to_proto(write_diff=True).layer[1].blobs[0].diff, net.params["a"][0].diff.ravel())
    net.to_hdf5("without.h5")
    net.to_hdf5("with.h5", write_diff=True)
    with h5py.File("without.h5") as without, h5py.File("with.h5") as file:
        assert list(without) == ["data"]
        assert_array_equal(file["diff/a/0"], net.params["a"][0].diff)


def test_a_net_is_made_from_a_message_or_a_net_spec():
    net = net_of()
    message = net.to_proto()
    assert caffe.Net(message, caffe.TRAIN).forward_backward([X, LABELS]) == pytest.approx(loss_of(net))
    assert message == net.to_proto()
    spec = caffe.NetSpec()
    spec.x = caffe.layers.Input(shape={"dim": [4, 3]})
    spec.y = caffe.layers.AbsVal(spec.x)
    assert_array_equal(caffe.Net(spec, caffe.TEST).forward(x=X)["y"], abs(X))


def test_filter_net_returns_a_copy_with_the_admitted_layers():
    message = caffe_pb2.NetParameter(state={"phase": caffe.TEST, "level": 2, "stage": ["a"]})
    rules = {"train": {"phase": caffe.TRAIN}, "deep": {"min_level": 2, "stage": ["a"]}, "not a": {"not_stage": ["a"]}}
    for name, rule in rules.items():
        message.layer.add(name=name, include=[rule])
    assert [each.name for each in caffe.Net.filter_net(message).layer] == ["deep"]
    met = [caffe.Net.state_meets_rule(message.state, each.include[0], each.name) for each in message.layer]
    assert met == [False, True, False]


def test_a_net_describes_itself():
    net = net_of('name: "tied"\n' + SHARED)
    x, label, a, b, loss = net.blobs.values()
    (w, a_bias), (same_w, b_bias) = net.params.values()
    expected = {
        "name": "tied",
        "phase": caffe.TRAIN,
        "layer_names": ["in", "a", "b", "loss"],
        "blob_names": ["x", "label", "a", "b", "loss"],
        "num_inputs": 2,
        "num_outputs": 1,
        "input_blobs": [x, label],
        "output_blobs": [loss],
        "input_blob_indices": [0, 1],
        "output_blob_indices": [4],
        "bottom_vecs": [[], [x], [a], [b, label]],
        "top_vecs": [[x, label], [a], [b], [loss]],
        "layer_need_backward": [False, True, True, True],
        "bottom_need_backward": [[], [False], [True], [True, False]],
        "blob_loss_weights": {"x": 0, "label": 0, "a": 0, "b": 0, "loss": 0.5},
        "param_blobs": [w, a_bias, same_w, b_bias],
        "param_owners": [-1, -1, 0, -1],
        "param_names_index": {"w": 0},
        "learnable_params": [w, a_bias, b_bias],
        "params_lr": [2, 0, 1],
        "has_params_lr": [True, True, False],
        "params_weight_decay": [3, 0, 1],
        "has_params_decay": [True, True, False],
        "memory_used": 4 * (12 + 4 + 12 + 12 + 1),
    }
    assert {name: getattr(net, name) for name in expected} == expected
    assert (net.has_blob("x"), net.has_blob("in"), net.has_layer("in"), net.has_layer("x")) == (True, False) * 2
    assert (net.blob_by_name("a"), net.layer_by_name("a")) == (a, net.layers[1])


def test_debug_info_logs_each_pass_and_changes_no_result(capsys, monkeypatch):
    monkeypatch.setenv("GLOG_minloglevel", "0")
    net, twin = net_of(), net_of()
    net.debug_info = True
    for each in net, twin:
        each.forward_backward()
        each.update()
    assert_close(weights_of(net), weights_of(twin))
    log = capsys.readouterr().err
    for start, values in {
        "[Forward] Layer h, top blob h data": twin.blobs["h"].data,
        "[Backward] Layer b, bottom blob h diff": twin.blobs["h"].diff,
        "[Backward] Layer a, param blob 1 diff": twin.params["a"][1].diff,
        "[Update] Layer a, param 0 data": net_of().params["a"][0].data,
    }.items():
        (logged,) = re.findall(rf"{re.escape(start)}: ([^;\s]+)", log)
        assert float(logged) == pytest.approx(abs(values).mean(), rel=1e-4)


def test_hooks_see_each_layer_and_may_change_its_top():
    net, seen = net_of(), []
    net.before_forward(seen.append)
    net.after_backward(seen.append)
    net.after_forward(lambda index: index == 3 and net.blobs["b"].data.fill(0))
    assert net.forward_backward() == pytest.approx(np.log(2))
    assert seen == [0, 1, 2, 3, 4, 4, 3, 2, 1, 0]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"TanH"', '"Tanh"', r"'Tanh', in layer h \(net.prototxt:3\); did you mean 'TanH'"),
        ("num_output: 2", "num_outputs: 2", r"net.prototxt:4: layer b: .* did you mean 'num_output'"),
        (
            'bottom: "label"',
            'bottom: "lable"',
            r"layer loss \(SoftmaxWithLoss, net.prototxt:5\).* did you mean 'label'",
        ),
        ('"xavier"', '"xaviar"', r"layer a \(InnerProduct, net.prototxt:2\).* did you mean 'xavier'"),
        ("dim: 4 }", "dim: 5 }", r"layer loss \(SoftmaxWithLoss, net.prototxt:5\).* labels of shape \(5,\)"),
        ('top: "h"', 'top: "h" top: "more"', r"layer h \(TanH, net.prototxt:3\): it has 2 tops"),
        ('top: "h"', 'top: "h" param {}', r"layer h \(TanH, net.prototxt:3\): it has 1 `param` blocks"),
    ],
)
def test_a_mistake_in_a_net_is_named_with_its_place(right, wrong, message):
    with pytest.raises(DemitasseError, match=message):
        net_of(MLP.replace(right, wrong))


def test_all_unknown_types_are_listed_though_their_blocks_are_unknown_too():
    text = (
        MLP + layer("Warp", "w", "a", "warp_param { by: 1 }") + layer("Twist", "t", "a", "twist_param { a { b: 2 } }")
    )
    with pytest.raises(RuntimeError, match=r"(?s)'Warp', in layer w \(net.prototxt:6\).*'Twist'.*register_layer"):
        net_of(text)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net.forward(start="los"), "no layer named 'los'; did you mean 'loss'"),
        (lambda net: net.blob_by_name("lable"), "no blob named 'lable'; did you mean 'label'"),
        (lambda net: net.forward(start="b", end="a"), "exchange `start` and `end`"),
        (lambda net: net.forward_from_to(2, 1), "exchange `start` and `end`"),
        (lambda net: net.backward_from_to(0, 4), "exchange `start` and `end`"),
        (lambda net: net.forward_from(5), "the net has 0 to 4"),
        (lambda net: net.forward_to(-1), "the net has 0 to 4"),
        (lambda net: net.backward_from(5), "the net has 0 to 4"),
        (lambda net: net.forward_from_to("a", "b"), "needs their indices"),
        (lambda net: net.forward(x=-X), r"needs that of all the inputs, \['x', 'label'\]"),
        (lambda net: net.forward(x=-X, label=LABELS[:3]), r"net.blobs\['label'\].reshape"),
        (lambda net: net.forward_backward([-X]), "got 1 inputs"),
        (lambda net: net.forward_backward([-X, LABELS], x=X), "got the input x twice"),
        (lambda net: net.forward_serialized(vector_of(-X)), "got 1 inputs"),
        (lambda net: net.forward_serialized(b"junk!"), "not a serialized BlobProtoVector"),
        (lambda net: net.blobs["x"].reshape((4, 3)), r"as in reshape\(\*shape\)"),
        (lambda net: net.share_with("w.caffemodel"), "needs a Net"),
        (lambda net: caffe.Net("net.prototxt", "w.caffemodel"), r"for the phase, but needs `Net\(path, caffe.TEST, w"),
        (lambda net: caffe.Net("net.prototxt", caffe.TEST, "w.caffemodel"), "for the level.*weights="),
    ],
)
def test_a_mistaken_call_leaves_the_net_as_it_was(call, message):
    net = net_of()
    with pytest.raises(DemitasseError, match=message):
        call(net)
    assert net.forward_from(0) == pytest.approx(loss_of(net))


def test_a_net_goes_on_after_a_pass_that_failed():
    net = net_of()
    with pytest.raises(RangeError, match=r"layer loss \(SoftmaxWithLoss, net.prototxt:5\): got the label 2"):
        net.forward_backward([X, 2 * LABELS])
    assert not weights_of(net, "diff").any()
    net.blobs["x"].reshape(4, 7)
    with pytest.raises(ShapeError, match=r"layer a .* parameter 0 in the shape \(5, 7\)"):
        net.forward()
    net.blobs["x"].reshape(4, 3)
    assert net.forward_backward([X, LABELS]) == pytest.approx(loss_of(net))
