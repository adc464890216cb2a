import numpy as np
import op_oracles as oracle
import pytest

import demitasse as dm
from demitasse import nn

generator = np.random.default_rng(0)
OUTPUT, TARGET, LABELS = 2 * generator.standard_normal((4, 3)), generator.random((4, 3)), np.array([2, 0, 1, 0])
ERROR, SIGMOID = abs(OUTPUT - TARGET), 1 / (1 + np.exp(-OUTPUT))
SURPRISE = -np.log(oracle.softmax(OUTPUT, 1))


@pytest.mark.parametrize(
    ("loss", "target", "options", "expected"),
    [
        (nn.mse_loss, TARGET, {}, ERROR**2),
        (nn.l1_loss, TARGET, {}, ERROR),
        (nn.huber_loss, TARGET, {"delta": 1.5}, np.where(ERROR < 1.5, ERROR**2 / 2, 1.5 * ERROR - 1.125)),
        (nn.binary_cross_entropy, TARGET, {}, -TARGET * np.log(SIGMOID) - (1 - TARGET) * np.log(1 - SIGMOID)),
        (nn.binary_cross_entropy, TARGET > 0.5, {}, -np.log(np.where(TARGET > 0.5, SIGMOID, 1 - SIGMOID))),
        (nn.cross_entropy, LABELS, {}, SURPRISE[range(4), LABELS]),
        (nn.cross_entropy, LABELS, {"smoothing": 0.3}, (SURPRISE * (0.7 * np.eye(3)[LABELS] + 0.1)).sum(1)),
    ],
)
def test_a_loss_follows_its_formula(loss, target, options, expected):
    np.testing.assert_allclose(loss(OUTPUT, target, reduction="none", **options), expected, rtol=1e-12)
    assert loss(OUTPUT, target, reduction="sum", **options).item() == pytest.approx(expected.sum())
    assert loss(OUTPUT, target, **options).item() == pytest.approx(expected.mean())


@pytest.mark.parametrize("smoothing", [0, 0.3])
@pytest.mark.parametrize("ignored", [-1, 255])
def test_ignored_labels_count_as_if_they_were_not_there(ignored, smoothing):
    both = dm.value_and_grad(nn.cross_entropy)
    loss, gradient = both(OUTPUT, [2, 0, ignored, ignored], ignore_label=ignored, smoothing=smoothing)
    expected_loss, expected_gradient = both(OUTPUT[:2], [2, 0], smoothing=smoothing)
    assert loss.item() == pytest.approx(expected_loss.item())
    np.testing.assert_allclose(gradient, np.pad(expected_gradient, [(0, 2), (0, 0)]), atol=1e-15)
    assert nn.cross_entropy(OUTPUT, [ignored] * 4, ignore_label=ignored).item() == 0


@pytest.mark.parametrize("convert", [list, tuple, np.uint8, np.int32, dm.tensor])
def test_labels_may_be_integers_of_any_kind(convert):
    assert nn.cross_entropy(OUTPUT, convert(LABELS)).item() == pytest.approx(SURPRISE[range(4), LABELS].mean())


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: nn.cross_entropy(OUTPUT, LABELS / 1), dm.DTypeError, "cross_entropy: got labels of type float64"),
        (lambda: nn.cross_entropy(OUTPUT, LABELS[:, None]), dm.ShapeError, r"labels of shape \(4, 1\)"),
        (lambda: nn.cross_entropy(OUTPUT, np.eye(3)[LABELS]), dm.ShapeError, r"labels of shape \(4, 3\)"),
        (lambda: nn.cross_entropy(LABELS, OUTPUT), dm.ShapeError, r"logits of shape \(4,\)"),
        (lambda: nn.cross_entropy(OUTPUT, LABELS - 1), dm.RangeError, "label -1, but needs one from 0 to 2"),
        (lambda: nn.cross_entropy(OUTPUT, LABELS + 1), dm.RangeError, "label 3, but needs one from 0 to 2"),
        (lambda: nn.cross_entropy(OUTPUT, LABELS, ignore_label=[0]), dm.ArgumentError, "label to ignore"),
        (lambda: nn.cross_entropy(OUTPUT, LABELS, smoothing=10), dm.ArgumentError, "smoothing=10"),
        (lambda: nn.binary_cross_entropy([0.0, 0], [-1, 1]), dm.RangeError, "target -1, but needs one from 0 to 1"),
        (lambda: nn.binary_cross_entropy([0.0], [1.25]), dm.RangeError, "target 2, but needs one from 0 to 1"),
        (lambda: nn.mse_loss(OUTPUT[:, :1], LABELS), dm.ShapeError, r"mse_loss: .*\(4,\), but needs .* \(4, 1\)"),
        (lambda: nn.l1_loss(OUTPUT, TARGET, reduction="avg"), dm.ArgumentError, "reduction='avg'"),
        (lambda: nn.huber_loss(OUTPUT, TARGET, delta=-1), dm.ArgumentError, "delta=-1"),
    ],
)
def test_a_mistake_is_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
