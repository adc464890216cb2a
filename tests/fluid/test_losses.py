import contextlib
import inspect
import warnings

import numpy as np
import pytest

import demitasse as dm
from demitasse.paddle import fluid
from demitasse.paddle.fluid import layers
from demitasse.paddle.fluid.executor import prepared

LOGITS = np.array([[1, 2, 0.5], [0, -1, 3]], "float32")
LABELS = np.array([[0], [2]])
P = np.exp(LOGITS) / np.exp(LOGITS).sum(1, keepdims=True)
ONE_HOT = np.eye(3)[LABELS[:, 0]]


def declared(name, array):
    x = fluid.data(name, [None, *array.shape[1:]], array.dtype)
    x.stop_gradient = array.dtype.kind != "f"
    return x


def statically(function, *arrays):
    """The result, and the gradient of its sum for the first input."""
    feed = {f"x{place}": array for place, array in enumerate(arrays)}
    inputs = [declared(*item) for item in feed.items()]
    y = function(*inputs)
    return fluid.Executor().run(feed=feed, fetch_list=[y, *fluid.gradients(y, inputs[0])])


def dynamically(function, *arrays):
    with fluid.dygraph.guard():
        inputs = list(map(fluid.dygraph.to_variable, arrays))
        inputs[0].stop_gradient = False
        y = function(*inputs)
        y.backward()
        return y.numpy(), inputs[0].gradient()


in_both_modes = pytest.mark.parametrize("run", [statically, dynamically])


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@contextlib.contextmanager
def one_warning(match):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught
    assert [(w.category, w.filename) for w in caught] == [(dm.DemitasseWarning, __file__)]
    assert match in str(caught[0].message)


@in_both_modes
def test_features_give_the_old_values_and_a_warning_at_the_users_line(run):
    def loss(x, label):
        return layers.cross_entropy(x, label)

    with one_warning("act='softmax'") as caught:
        y, gradient = run(loss, np.array([[2, 1, 0], [3, 1, 0]], "float32"), LABELS)
    assert caught[0].lineno == inspect.getsourcelines(loss)[1] + 1
    assert_close(y, [[-np.log(2)], [1e20]])
    assert_close(gradient, [[-0.5, 0, 0], [0, 0, 0]])


def test_a_plan_warns_once_of_a_later_batch_and_stays_whole(monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "always")
    loss = layers.cross_entropy(declared("x", P), declared("label", LABELS))
    program = fluid.default_main_program()
    fluid.Executor().run(feed={"x": P, "label": LABELS}, fetch_list=[loss])
    with one_warning("sums to 2"):
        for each in program, program, program.clone(for_test=True):
            fluid.Executor().run(each, {"x": 2 * P, "label": LABELS}, [loss])
    assert prepared(program, fluid.global_scope(), (loss.name,)).plan is not None


def test_a_dygraph_loop_warns_once():
    with fluid.dygraph.guard(), one_warning("negative values"):
        for _ in range(3):
            layers.cross_entropy(*map(fluid.dygraph.to_variable, (LOGITS, LABELS)))


def test_the_warning_comes_before_the_error_of_a_loss_that_is_no_number():
    x = declared("x", LOGITS)
    scores = x * layers.create_parameter([3], "float32", default_initializer=fluid.initializer.Constant(-1))
    fluid.optimizer.SGD(0.1).minimize(layers.mean(layers.cross_entropy(scores, declared("label", LABELS))))
    fluid.Executor().run(fluid.default_startup_program())
    with one_warning("negative values"), pytest.raises(dm.NonFiniteError):
        fluid.Executor().run(feed={"x": LOGITS, "label": LABELS})


@in_both_modes
def test_probabilities_from_anywhere_get_no_warning_nor_do_ignored_rows(run):
    rows = np.array([P[0], [0, 0, 0]], "float32")
    y, gradient = run(lambda x, label: layers.cross_entropy(x, label, ignore_index=2), rows, LABELS)
    assert_close(y, [[-np.log(P[0, 0])], [0]])
    assert_close(gradient, [[-1 / P[0, 0], 0, 0], [0, 0, 0]])


@in_both_modes
@pytest.mark.parametrize("soft", [False, True])
def test_cross_entropy_of_a_softmax_survives_underflow(run, soft):
    def loss(x, label):
        label.stop_gradient = True
        return layers.cross_entropy(layers.softmax(x), label, soft)

    y, gradient = run(loss, np.array([[0, 500]], "float32"), np.array([[1, 0]], "float32") if soft else LABELS[:1])
    assert_close(y, [[500]])
    assert_close(gradient, [[-1, 1]])


def test_that_softmax_still_has_its_gradient_and_can_stop_it():
    x, label = declared("x", LOGITS), declared("label", LABELS)
    p, stopped = layers.softmax(x), layers.softmax(2 * x)
    stopped.stop_gradient = True
    loss = layers.cross_entropy(p, label) + layers.cross_entropy(stopped, label)
    found = fluid.Executor().run(feed={"x": LOGITS, "label": LABELS}, fetch_list=fluid.gradients(loss, [p, x]))
    assert_close(found, [-ONE_HOT / P, P - ONE_HOT])


@in_both_modes
def test_the_returned_softmax_passes_its_gradient(run):
    def both(x, label):
        loss, p = layers.softmax_with_cross_entropy(x, label, return_softmax=True)
        return loss + p[:, :1]

    assert_close(run(both, LOGITS, LABELS)[1], P - ONE_HOT + P[:, :1] * (np.eye(3)[0] - P))


@in_both_modes
def test_an_ignored_row_has_no_gradient_and_the_loss_no_cap(run):
    y, gradient = run(lambda *given: layers.softmax_with_cross_entropy(*given, ignore_index=2), 100 * LOGITS, LABELS)
    assert_close(y, [[100], [0]])
    assert_close(gradient, [[-1, 1, 0], [0, 0, 0]])


@in_both_modes
def test_soft_labels_need_not_sum_to_one(run):
    gradient = run(lambda x, t: layers.softmax_with_cross_entropy(x, t, True), LOGITS, 3 * P[::-1])[1]
    assert_close(gradient, 3 * (P - P[::-1]))


@in_both_modes
@pytest.mark.parametrize("of_logits", [False, True])
def test_a_soft_label_gets_its_gradient_with_a_warning(run, of_logits):
    def loss(teacher, x):
        t = layers.abs(teacher)
        if of_logits:
            return layers.softmax_with_cross_entropy(x, t, True)
        return layers.cross_entropy(layers.softmax(x), t, True)

    with one_warning("label.stop_gradient = True"):
        assert_close(run(loss, P[::-1].copy(), LOGITS)[1], -np.log(P))


@pytest.mark.parametrize("loss", [layers.cross_entropy, layers.softmax_with_cross_entropy])
def test_bad_labels_are_named(loss):
    x = declared("x", P)
    with pytest.raises(dm.DTypeError, match="soft_label=True"):
        loss(x, x)
    with pytest.raises(dm.ShapeError, match="a label of shape"):
        loss(x, declared("wide", ONE_HOT.astype("int64")))
    y = loss(x, declared("label", LABELS))
    with pytest.raises(dm.RangeError, match=r"test_losses.py:\d+.* label 3"):
        fluid.Executor().run(feed={"x": P, "label": LABELS + 1}, fetch_list=[y])


def test_auc_keeps_a_total_and_a_sliding_window():
    scores, label = fluid.data("scores", [None, 1]), fluid.data("label", [None, 1], "int64")
    *areas, _ = layers.auc(scores, label, num_thresholds=10, slide_steps=2)
    fluid.Executor().run(fluid.default_startup_program())

    def after(*row):
        feed = {"scores": np.array(row, "float32")[:, None], "label": np.array([[0], [1]])}
        return np.concatenate(fluid.Executor().run(feed=feed, fetch_list=areas))

    assert_close([after(0.95, 0.15), after(0.25, 0.85), after(0.35, 0.75)], [[0, 0], [1 / 4, 1 / 4], [4 / 9, 1]])
    with pytest.raises(dm.ArgumentError, match=r"score 1\.5"):
        after(0.5, 1.5)


def test_metrics_add_up_and_reset():
    auc, chunks, accuracy = fluid.metrics.Auc("auc"), fluid.metrics.ChunkEvaluator(), fluid.metrics.Accuracy()
    for scores, area in ([0.1, 0.4, 0.35, 0.8], 0.75), ([0.9, 0.8, 0.1, 0.2], 0):
        auc.reset()
        auc.update(np.stack([np.subtract(1, scores), scores], 1), np.array([[0], [0], [1], [1]]))
        assert auc.eval() == area
    chunks.update(np.array([3]), np.array([6]), np.array([1]))
    chunks.update(1, 2, 1)
    assert_close(np.hstack(chunks.eval()), [1 / 2, 1 / 4, 1 / 3])
    accuracy.update(np.array([1.0]), 3)
    accuracy.update(0.0, weight=1)
    assert accuracy.eval() == 0.75
    accuracy.reset()
    with pytest.raises(dm.ArgumentError, match="counted nothing"):
        accuracy.eval()
