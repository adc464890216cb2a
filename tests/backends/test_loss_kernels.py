"""Labels that are floats, and the clamped loss, in each build and in the reference."""

import numpy as np
import pytest
from agreement import BUILDS, assert_close, random_array
from numpy.testing import assert_array_equal

import demitasse as dm
from demitasse.core.errors import RangeError
from demitasse.ops.loss import is_label, label_losses

pytestmark = pytest.mark.parametrize("build", ["reference", *BUILDS])


def losses_and_gradient(build, logits, labels, ignored=None, clamp=False):
    @dm.compile
    def both(logits, labels):
        with dm.record():
            losses = label_losses(logits, labels, ignored, clamp)
        return losses, dm.vjp([losses], [np.ones(losses.shape)], [logits])[0]

    with dm.backends.use(build):
        results = both(logits, labels)
    if build != "reference":
        assert {"check_range", "softmax_loss", "softmax_loss_gradient"} <= {k.name for k in both.plan.kernels}
    return results


@pytest.mark.parametrize("ignored", [-1, 0, 2, 255])
def test_a_float_label_loses_its_fraction(build, ignored):
    labels = np.array([[0, -0.9, 0.9], [1.5, 2, 2.9], [3.9, ignored, ignored + np.copysign(0.5, ignored)]], np.float32)
    logits, whole = random_array(np.random.default_rng(0), 3, 4, 3), labels.astype(np.int64)
    losses, gradient = losses_and_gradient(build, logits, labels, ignored)
    counted, chosen = (whole != ignored)[:, None], whole[:, None] == np.arange(4)[:, None]
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    assert_close(losses, -(np.log(probabilities) * chosen * counted).sum(1))
    assert_close(gradient, (probabilities - chosen) * counted)
    assert_array_equal(is_label(dm.tensor(labels), ignored), whole == ignored)


@pytest.mark.parametrize("label", [-1, 4, 4.5, 1e30, -1e30, np.inf, np.nan])
def test_a_float_that_names_no_class_is_refused(build, label):
    with pytest.raises(RangeError, match="but needs one from 0 to 3"):
        losses_and_gradient(build, np.zeros((2, 4), np.float32), np.array([0, label], np.float32), 255)


@pytest.mark.parametrize(("clamp", "highest"), [(False, 200), (True, -np.log(np.finfo(np.float32).tiny))])
def test_the_clamp_limits_the_loss_but_not_its_gradient_and_hides_no_nan(build, clamp, highest):
    logits = np.array([[0, 200], [0, 80], [0, np.nan]], np.float32)
    losses, gradient = map(np.asarray, losses_and_gradient(build, logits, np.zeros(3, np.float32), clamp=clamp))
    assert_close(losses[:2], [highest, 80.0])
    assert_close(gradient[:2], [[-1.0, 1.0]] * 2)
    assert np.isnan(losses[2])
