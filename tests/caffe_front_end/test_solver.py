"""Solvers where the recorded cases do not reach: what came after Caffe 1.0, interventions, and mistakes."""

import os
import re

import numpy as np
import pytest
from agreement import assert_close
from caffe_nets import INPUT, LABELS, NORMALIZED, X, fed, layer, linear, net_of, solver_of, weights_of
from numpy.testing import assert_array_equal

import caffe
from demitasse.core.errors import DemitasseError, NonFiniteError, RangeError, ShapeError

pytestmark = pytest.mark.usefixtures("in_own_folder")

KINDS = [f'type: "{kind}" momentum: 0.9' for kind in ("SGD", "Nesterov", "AdaDelta", "Adam")]
KINDS += ['type: "AdaGrad"', 'type: "RMSProp"']
TESTED = "test_iter: 2 test_interval: 2"


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_is_a_pass_and_apply_update(kind):
    settings = f"{kind} weight_decay: 0.1 clip_gradients: 0.3 gamma: 0.5 stepvalue: 1"
    whole, by_hand = solver_of(settings, policy="multistep"), solver_of(settings, policy="multistep")
    whole.step(3)
    for _ in range(3):
        by_hand.net.clear_param_diffs()
        by_hand.net.forward_backward()
        by_hand.apply_update()
    assert by_hand.iter == 3
    assert_close(weights_of(by_hand.net), weights_of(whole.net))
    assert_close(weights_of(by_hand.net, "diff"), weights_of(whole.net, "diff"), 1e-4)


def test_lr_is_the_next_rate_and_follows_base_lr():
    solver = solver_of("gamma: 0.5 stepvalue: 1 stepvalue: 1", policy="multistep")
    solver.step(1)
    assert [solver.lr, solver.lr] == pytest.approx([0.05, 0.05])
    solver.param.base_lr = 1
    solver.net.params["a"][0].diff[...] = 1
    solver.apply_update()
    assert (solver.net.params["a"][0].diff == 0.5).all()
    assert solver.lr == 0.25


def test_callbacks_come_before_the_pass_and_before_the_update():
    solver, twin = solver_of("iter_size: 2"), net_of()
    calls, bias = [], solver.net.params["a"][1].data.copy()

    def on_gradients_ready():
        calls.append(weights_of(solver.net, "diff"))
        solver.net.params["a"][1].diff[...] = 0

    solver.add_callback(lambda: solver.net.blobs["x"].data.fill(1), on_gradients_ready)
    solver.step(1)
    twin.forward_backward([np.ones_like(X), LABELS])
    assert_close(calls, [2 * weights_of(twin, "diff")])
    assert_array_equal(solver.net.params["a"][1].data, bias)


def test_the_weights_field_loads_files_in_order_into_every_net():
    first, second = net_of(seed=2), net_of(INPUT + linear("a", "x", 5), seed=3)
    first.save("first.caffemodel")
    second.save_hdf5("second.h5")
    solver = solver_of(f'weights: "first.caffemodel, second.h5" {TESTED}')
    for net in solver.net, *solver.test_nets:
        assert_array_equal(net.params["a"][0].data, second.params["a"][0].data)
        assert_array_equal(net.params["b"][0].data, first.params["b"][0].data)


def test_a_solver_is_made_from_a_message_which_it_copies():
    from_file = solver_of(KINDS[3])
    message = type(from_file.param)()
    message.CopyFrom(from_file.param)
    solver = caffe.get_solver(message)
    message.base_lr = 9
    fed(solver.net)
    for each in solver, from_file:
        each.step(2)
    assert type(solver) is caffe.AdamSolver
    assert_array_equal(weights_of(solver.net), weights_of(from_file.net))


@pytest.mark.parametrize("form", ["BINARYPROTO", "HDF5"])
@pytest.mark.parametrize("kind", [KINDS[0], KINDS[3]])
def test_restoring_goes_back_in_a_solver_that_has_gone_on(kind, form):
    solver = solver_of(f"{kind} snapshot: 2 snapshot_format: {form} gamma: 0.5 stepvalue: 3", NORMALIZED, "multistep")
    solver.step(5)
    expected = weights_of(solver.net)
    solver.restore("solver_iter_2.solverstate" + ".h5" * (form == "HDF5"))
    solver.step(3)
    assert_array_equal(weights_of(solver.net), expected)


def test_a_state_of_another_solver_is_refused_whole():
    other = solver_of(KINDS[3])
    other.step(1)
    other.snapshot()
    solver = solver_of()
    with pytest.raises(ShapeError, match="it has 8 history blobs, but this solver's type and net need 4"):
        solver.restore("solver_iter_1.solverstate")
    assert solver.iter == 0
    assert_array_equal(weights_of(solver.net), weights_of(net_of()))


@pytest.mark.parametrize("kind", [KINDS[0], KINDS[3]])
@pytest.mark.parametrize("change", ["share_with", "setting"])
def test_the_history_lasts_through_a_change(kind, change):
    solver, twin = solver_of(kind), solver_of(kind)
    for each in solver, twin:
        each.step(2)
    if change == "setting":
        solver.param.clip_gradients = 1e9
    else:
        solver.net.share_with(caffe.Net(solver.net.to_proto(), caffe.TRAIN))
    for each in solver, twin:
        each.step(1)
    assert_close(weights_of(solver.net), weights_of(twin.net))


def test_two_parameters_that_have_come_to_share_their_data_are_refused():
    def text(options):
        layers = linear("a", "x", 3, options) + linear("b", "a", 3, options)
        return INPUT + layers + layer("SoftmaxWithLoss", "loss", "b label")

    solver = solver_of(text=text(""))
    solver.net.share_with(net_of(text('param { name: "w" }')))
    with pytest.raises(RuntimeError, match=r"layers a .* and b .* give it one `name`"):
        solver.step(1)


def test_nets_that_share_the_weights_follow_the_training():
    solver, other = solver_of(TESTED), net_of(seed=2)
    other.forward()
    solver.share_weights(other)
    solver.step(3)
    losses = [net.forward_from(0) for net in (solver.net, solver.test_nets[0], other)]
    assert losses == pytest.approx(losses[:1] * 3)


def test_the_log_has_the_mean_of_the_last_losses(capsys, monkeypatch):
    twin, losses = solver_of(), []
    for _ in range(5):
        twin.step(1)
        losses.append(float(twin.net.blobs["loss"].data))
    monkeypatch.setenv("GLOG_minloglevel", "0")
    solver_of("display: 4 average_loss: 3").step(5)
    logged = re.findall(r"iters\), loss = (\S+)", capsys.readouterr().err)
    assert list(map(float, logged)) == pytest.approx([losses[0], np.mean(losses[2:])], rel=1e-4)


def test_requests_are_taken_up_in_tests_and_between_iterations():
    solver = solver_of(f"{TESTED} max_iter: 9 snapshot_after_train: false")
    solver.requested_action = lambda: {0: "snapshot", 3: "stop"}.get(solver.iter)
    solver.solve()
    assert solver.iter == 3
    assert [name for name in os.listdir() if name.endswith("state")] == ["solver_iter_0.solverstate"]
    solver.requested_action = lambda: "Stop"
    with pytest.raises(RuntimeError, match="requested_action answered 'Stop'"):
        solver.step(1)


@pytest.mark.parametrize("settings", ["", "iter_size: 2"])
@pytest.mark.parametrize(("name", "value", "error"), [("x", np.nan, NonFiniteError), ("label", 2, RangeError)])
def test_a_bad_batch_stops_before_the_update_and_leaves_no_trace(settings, name, value, error):
    solver, twin = (solver_of(f"{KINDS[3]} {settings}", NORMALIZED) for _ in range(2))
    solver.step(1)
    solver.net.blobs[name].data[0] = value
    with pytest.raises(error, match="iteration 1 stopped before its update"):
        solver.step(1)
    fed(solver.net)
    solver.step(1)
    twin.step(2)
    assert_array_equal(weights_of(solver.net), weights_of(twin.net))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('type: "adam"', "did you mean 'Adam'"),
        ("iter_size: 0", "needs at least 1"),
        ("momentum: 1", "from 0 to below 1"),
        ('type: "AdaGrad" momentum: 0.9', "AdaGrad has no momentum"),
        ("weight_decay: -1", "`weight_decay: -1`"),
        ('weight_decay: 1 regularization_type: "L3"', "needs 'L1' or 'L2'"),
        ("test_iter: -1 test_interval: 1", "`test_iter: -1`"),
        ("test_iter: 1 test_interval: 0", "needs a `test_interval` above 0"),
        ('snapshot: 1 snapshot_prefix: "nowhere/a"', "the folder nowhere .* does not exist"),
        ("momentun: 0.9", "did you mean 'momentum'"),
    ],
)
def test_a_mistaken_setting_is_named_with_its_line(settings, message):
    with pytest.raises(RuntimeError, match=f"^solver.prototxt:2: .*{message}"):
        solver_of(settings)


def test_a_misspelt_policy_is_named_at_once():
    with pytest.raises(RuntimeError, match=r"^solver.prototxt:1: .*did you mean 'multistep'"):
        solver_of(policy="multi_step")


@pytest.mark.parametrize(
    ("policy", "settings", "last"),
    [("inv", "gamma: -1 power: 1", 1), ("exp", "gamma: 1e30", 2), ("poly", "power: 0.5 max_iter: 1", 2)],
)
def test_a_policy_that_runs_out_of_rates_says_so(policy, settings, last):
    solver = solver_of(settings, policy=policy)
    with pytest.raises(DemitasseError, match=f"gives no rate for iteration {last}"):
        for _ in range(3):
            solver.net.clear_param_diffs()
            solver.apply_update()
