"""A plan makes few blobs, yet scripts may read, hold and write any of them, as if each pass had made them all."""

import gc
import weakref

import numpy as np
import pytest
from agreement import assert_close
from caffe_nets import INPUT, LABELS, MLP, NORMALIZED, X, classifier, layer, linear, net_of, solver_of, weights_of
from numpy.testing import assert_array_equal

import caffe
from demitasse import RangeError

pytestmark = pytest.mark.usefixtures("in_own_folder")


def first_top(net, x=X):
    return x @ net.params["a"][0].data.T + net.params["a"][1].data


def hidden_blobs(net):
    return [getattr(net.blobs[name], field).copy() for name in ("a", "h", "b") for field in ("data", "diff")]


def assert_all_close(got, want):
    for one, other in zip(got, want, strict=True):
        assert_close(one, other, 1e-4)


def test_held_views_follow_each_pass():
    net = net_of()
    x, row, diff = net.blobs["x"].data, net.blobs["a"].data[1], net.blobs["h"].diff
    for factor in 1, -2:
        x[...] = factor * X
        net.forward()
        net.backward()
        assert_close(row, first_top(net, factor * X)[1])
        assert_close(diff, net.blobs["b"].diff @ net.params["b"][0].data)


def test_held_views_follow_the_pass_after_one_that_failed():
    net = net_of()
    top = net.blobs["a"].data
    with pytest.raises(RangeError):
        net.forward(x=X, label=LABELS + 5)
    net.forward(x=X, label=LABELS)
    assert_close(top, first_top(net))


def test_views_outlive_their_net_without_keeping_it():
    net = net_of()
    net.forward_backward()
    views = net.blobs["a"].data, net.params["a"][0].data
    copies, other_weight = [view.copy() for view in views], weakref.ref(net.params["b"][0]._data.variable)
    del net
    gc.collect()
    assert other_weight() is None
    assert_all_close(views, copies)


def test_an_input_is_copied():
    net, x = net_of(), X.copy()
    net.forward(x=x, label=LABELS)
    x[...] = 0
    assert_close(net.blobs["a"].data, first_top(net))
    net.blobs["x"].data[...] = 1
    assert not x.any()


def test_a_write_through_a_held_weight_reaches_what_is_derived_from_it():
    net, twin = net_of(NORMALIZED, caffe.TEST), net_of(NORMALIZED, caffe.TEST)
    for each in net, twin:
        each.params["norm"][1].data[...] = each.params["norm"][2].data[...] = 1
    variance = net.params["norm"][1].data
    before = net.forward_from(0)
    variance[...] = twin.params["norm"][1].data[...] = 9
    del variance
    assert net.forward_from(0) == twin.forward_from(0) != before


CHANGES = {
    "an input": lambda net: net.blobs["x"].data.fill(3),
    "a weight": lambda net: net.params["a"][0].data.fill(3),
    "a loss weight": lambda net: net.blobs["loss"].diff.fill(3),
    "the batch size": lambda net: net.blobs["x"].reshape(9, 3),
    "a weight's size": lambda net: net.params["a"][0].reshape(9, 9),
    "update": lambda net: net.update(),
    "copy_from": lambda net: net.copy_from(net_of(NORMALIZED, seed=2).to_proto()),
    "share_with": lambda net: net.share_with(net_of(NORMALIZED, seed=2)),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_blobs_that_are_first_read_after_a_change_are_those_of_the_pass(change):
    net, twin = net_of(NORMALIZED), net_of(NORMALIZED)
    for each in net, twin:
        each.forward()
        each.backward()
    change(net)
    assert_all_close(hidden_blobs(net), hidden_blobs(twin))


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
def test_after_a_step_the_blobs_are_those_of_the_weights_before_it(kind):
    solver, twin = solver_of(f'type: "{kind}" momentum: 0.9', NORMALIZED), net_of(NORMALIZED)
    solver.step(2)
    twin.copy_from(solver.net.to_proto())
    solver.step(1)
    twin.forward_backward()
    assert_all_close(hidden_blobs(solver.net), hidden_blobs(twin))


def test_reading_blobs_changes_neither_training_nor_statistics():
    text = classifier(layer("BatchNorm", "n", "a") + layer("Scale", "s", "n") + layer("Dropout", "h", "s"))
    watched, alone = solver_of(text=text), solver_of(text=text)
    for _ in range(3):
        watched.step(1)
        hidden_blobs(watched.net)
    alone.step(3)
    assert_close(weights_of(watched.net), weights_of(alone.net))
    assert alone.net.params["n"][2].data == pytest.approx(1 + 0.999 + 0.999**2)


def test_a_dropout_mask_is_the_same_wherever_it_shows():
    net = net_of(classifier(layer("Dropout", "h", "a")))
    net.forward()
    loss = net.forward_from(0)
    net.backward()
    kept = net.blobs["h"].data != 0
    assert 0 < kept.sum() < kept.size
    assert_close(net.blobs["a"].diff, 2 * kept * net.blobs["h"].diff)
    assert_close(net.params["b"][0].diff, net.blobs["b"].diff.T @ net.blobs["h"].data)
    assert net.forward_from(3) == pytest.approx(loss)


def test_reading_a_recurrent_layers_top_does_not_advance_its_state():
    text = (
        'layer { name: "in" type: "Input" top: "steps" top: "cont" '
        "input_param { shape { dim: [2, 1, 3] } shape { dim: [2, 1] } } }\n"
        + layer("LSTM", "h", "steps cont", 'recurrent_param { num_output: 2 weight_filler { type: "gaussian" } }')
        + layer("AbsVal", "y", "h")
    )
    net, twin, tops = net_of(text), net_of(text), []
    for _ in range(3):
        for each in net, twin:
            each.forward(steps=X[:2, None], cont=np.ones((2, 1)))
        tops.append(abs(net.blobs["h"].data))
        assert_close(tops[-1], twin.blobs["y"].data)
    assert not np.allclose(tops[0], tops[1])


@pytest.mark.parametrize("seed", range(3))
def test_whatever_a_script_did_before_the_blobs_are_those_of_the_latest_pass(seed):
    def run(net, x):
        net.blobs["x"].reshape(*x.shape)
        net.blobs["label"].reshape(len(x))
        net.forward_backward(x=x, label=np.arange(len(x)) % 2)

    random, net, held = np.random.default_rng(seed), net_of(), []
    habits = [
        lambda blob, field: getattr(blob, field).sum(),
        lambda blob, field: getattr(blob, field).fill(7),
        lambda blob, field: held.append(getattr(blob, field)),
        lambda blob, field: held.clear(),
        lambda blob, field: net.forward(start="h", end="b"),
        lambda blob, field: (blob.reshape(9, 9), net.reshape()),
    ]
    for _ in range(40):
        x, fresh = random.standard_normal((random.integers(3, 5), 3), np.float32), net_of()
        run(net, x)
        run(fresh, x)
        name, field = random.choice(["a", "h", "b"]), random.choice(["data", "diff"])
        assert_close(getattr(net.blobs[name], field), getattr(fresh.blobs[name], field), 1e-4)
        for habit in random.choice(habits, random.integers(3)):
            habit(net.blobs[random.choice(["a", "h", "b"])], random.choice(["data", "diff"]))


def test_a_pass_undoes_a_scripts_reshape_of_a_top():
    net = net_of()
    net.forward()
    net.blobs["h"].reshape(2, 2)
    net.forward()
    assert_close(net.blobs["h"].data, np.tanh(first_top(net)))


def test_a_partial_pass_starts_from_what_a_script_wrote():
    net = net_of()
    net.forward()
    net.blobs["a"].data[...] = 0
    net.forward(start="h")
    assert_close(net.blobs["b"].data, np.tile(net.params["b"][1].data, (4, 1)))
    net.blobs["h"].diff[...] = 1
    net.backward(start="h")
    assert_close(net.params["a"][0].diff, np.ones((5, 4)) @ X)


def test_backward_takes_the_weights_and_bottoms_as_they_are_now():
    net = net_of("force_backward: true\n" + INPUT + linear("a", "x", 5) + linear("b", "a", 2))
    net.forward()
    net.blobs["a"].data[...] = 2
    net.params["b"][0].data[...] = 3
    net.blobs["b"].diff[...] = 1
    net.backward()
    assert (net.params["b"][0].diff == 4 * 2).all()
    assert (net.blobs["a"].diff == 2 * 3).all()


@pytest.mark.parametrize("cut", ["hook", "range"])
def test_the_gradient_passes_a_cut_between_batch_norm_and_scale(cut):
    net, twin = net_of(NORMALIZED), net_of(NORMALIZED)
    twin.forward_backward()
    if cut == "hook":
        net.after_forward(lambda index: None)
        net.forward_backward()
    else:
        net.forward()
        net.backward(end="h")
        net.backward(start="norm")
    assert_close(net.blobs["norm"].diff, twin.blobs["norm"].diff, 1e-4)
    assert_close(net.params["a"][0].diff, twin.params["a"][0].diff, 1e-4)


def test_a_blob_that_is_worked_on_in_place_has_the_last_data_and_the_first_diff():
    net = net_of(MLP.replace('top: "h"', 'top: "a"').replace('bottom: "h"', 'bottom: "a"'))
    apart = net_of()
    for each in net, apart:
        each.forward_backward()
    assert_close(net.blobs["a"].data, apart.blobs["h"].data)
    assert_close(net.blobs["a"].diff, apart.blobs["a"].diff)


def test_a_view_stays_with_its_blob_until_that_grows():
    net = net_of(INPUT + linear("a", "x", 5))
    x = net.blobs["x"].data
    net.blobs["x"].reshape(2, 3)
    x[0] = 7
    assert_close(net.forward()["a"], first_top(net, x[:2]))
    net.blobs["x"].reshape(5, 3)
    assert not net.blobs["x"].data.any()
    assert_array_equal(x[1:], X[1:])


def test_a_loss_weight_survives_a_larger_batch():
    net = net_of(INPUT + linear("a", "x", 5, "loss_weight: 0.5"))
    net.blobs["x"].reshape(6, 3)
    assert net.forward_backward() == pytest.approx(0.5 * 6 * net.params["a"][1].data.sum())
    assert (net.params["a"][1].diff == 3).all()


def test_held_weights_and_diffs_follow_a_solver():
    solver, twin = solver_of("momentum: 0.9"), solver_of("momentum: 0.9")
    weights, diff = solver.net.params["a"][0].data, solver.net.params["a"][0].diff
    for _ in range(2):
        weights *= 0.5
        twin.net.params["a"][0].data[...] *= 0.5
        before = weights.copy()
        solver.step(1)
        twin.step(1)
        assert_close(weights, before - diff)
        assert_close(weights, twin.net.params["a"][0].data)
