"""Mistakes that Caffe passes over get one warning each. Warnings are errors here, so the clean cases have none."""

import numpy as np
import pytest
from caffe_nets import INPUT, MLP, NORMALIZED, classifier, layer, linear, net_of, solver_of, weights_of

import caffe
import demitasse as dm

pytestmark = pytest.mark.usefixtures("in_own_folder")


def warns_once(pattern, action):
    with pytest.warns(dm.DemitasseWarning, match=pattern) as given:
        action()
        action()
    assert len(given) == 1


def test_a_fractional_label_loses_its_fraction_and_training_goes_on():
    clean, blurred = solver_of(), solver_of()
    blurred.net.blobs["label"].data[1] = 1.25
    clean.step(2)
    warns_once(r"layer loss \(SoftmaxWithLoss, .*\): got the label 1.25, and drops", lambda: blurred.step(1))
    np.testing.assert_array_equal(weights_of(blurred.net), weights_of(clean.net))


def test_a_label_out_of_range_still_raises_after_a_warning():
    net = net_of(MLP + layer("Accuracy", "right", "a label") + layer("HingeLoss", "hinge", "b label"))
    net.blobs["label"].data[...] = [0.5, 0, 0, 0]
    with pytest.warns(dm.DemitasseWarning) as given:
        net.forward()
    assert len(given) == 3
    net.blobs["label"].data[...] = [0.5, 0, 0, 2]
    with pytest.raises(dm.RangeError, match="got the label 2"):
        net.forward()


def test_a_loss_at_its_clamp():
    net = net_of()
    net.params["b"][1].data[...] = [1000, 0]
    net.forward()  # half of the labels are right
    net.blobs["label"].data[...] = 1
    warns_once(r"layer loss .* stuck at its clamp, 87.3365", net.forward)


@pytest.mark.parametrize("cure", ["a filler", "frozen", "written", None])
def test_weights_that_are_all_zero(cure):
    filler = 'weight_filler { type: "constant" }' * (cure == "a filler")
    options = f"inner_product_param {{ num_output: 5 {filler} }}" + " param { lr_mult: 0 }" * (cure == "frozen")
    solver = solver_of(text=classifier(layer("InnerProduct", "h", "a", options)))
    if cure == "written":
        solver.net.params["h"][0].data[0] = 1
    if cure is None:
        return warns_once(r"the weights of layer h \(InnerProduct, .*\) are all zero", lambda: solver.step(1))
    solver.step(1)
    assert solver.iter == 1


def test_empty_statistics():
    warns_once(r"statistics of layer norm \(BatchNorm, .*\) are empty", net_of(NORMALIZED, caffe.TEST).forward)
    solver = solver_of("test_iter: 1 test_interval: 1", NORMALIZED)  # whose first test has none yet
    solver.step(1)
    tested = net_of(NORMALIZED, caffe.TEST)
    tested.share_with(solver.net)
    assert np.isfinite(tested.forward()["loss"])


def test_backward_that_has_nothing_to_do():
    deploy = INPUT + linear("a", "x", 2)
    idle, forced = net_of(deploy), net_of("force_backward: true\n" + deploy)
    for net in idle, forced:
        net.forward()
        net.blobs["a"].diff[...] = 1
    warns_once("only zeros.*force_backward: true", idle.backward)
    assert forced.backward()["x"].any()


def test_layers_that_only_one_side_has():
    net_of(seed=2).save("all")
    renamed = net_of(MLP.replace('name: "b"', 'name: "new"'))
    before = weights_of(renamed)
    with pytest.raises(dm.DataError, match="nothing was loaded: the file lacks new; the model lacks b"):
        renamed.copy_from("all", strict=True)
    np.testing.assert_array_equal(weights_of(renamed), before)
    with pytest.warns(dm.DemitasseWarning, match="all was loaded in part: the file lacks new; the model lacks b"):
        renamed.copy_from("all")
    assert (weights_of(renamed) != before).sum() == 20


def test_files_that_cover_the_net_together_give_no_warning():
    net_of(INPUT + linear("a", "x", 5), seed=2).save("first")
    net_of(
        INPUT
        + layer("Tile", "h", "label", "tile_param { axis: 0 tiles: 5 }")
        + layer("Reshape", "r", "h", "reshape_param { shape { dim: [4, 5] } }")
        + linear("b", "r", 2),
        seed=3,
    ).save("second")
    assert (weights_of(solver_of('weights: "first,second"').net) != weights_of(net_of())).all()


def test_a_layer_of_another_shape_is_skipped_on_request():
    saved = net_of(seed=2)
    saved.save("two")
    wider = net_of(MLP.replace("num_output: 2", "num_output: 7"))
    with pytest.raises(dm.ShapeError, match="nothing was loaded"):
        wider.copy_from("two")
    with pytest.warns(dm.DemitasseWarning, match=r"b is \(2, 5\) in the file, but \(7, 5\) in the model"):
        wider.copy_from("two", skip_wrong_shapes=True)
    np.testing.assert_array_equal(wider.params["a"][0].data, saved.params["a"][0].data)


@pytest.mark.parametrize("settings", ["", "iter_size: 2"])
def test_a_loss_that_is_not_finite_names_the_first_bad_layer(settings):
    solver = solver_of(settings, classifier(layer("Log", "logs", "a") + layer("TanH", "h", "logs")))
    before = weights_of(solver.net)
    with pytest.raises(dm.NonFiniteError, match=r"iteration 0 .* It first appears in layer logs \(Log, .*\)"):
        solver.step(1)
    np.testing.assert_array_equal(weights_of(solver.net), before)


def test_warnings_point_to_the_line_of_the_program():
    net_of().save("all")
    with open("renamed", "w") as file:
        file.write(MLP.replace('name: "b"', 'name: "new"'))
    with pytest.warns(dm.DemitasseWarning) as given:
        net = caffe.Net("renamed", caffe.TRAIN, weights="all")
        net.blobs["label"].data[1] = 1.25
        net.forward()
    assert [warning.filename for warning in given] == [__file__] * 2
