"""Losses other than cross entropy. As in 1.8, only the distances send a gradient to their label."""

from typing import Any

from demitasse import ops
from demitasse.core.errors import ShapeError
from demitasse.core.spec import shapes_differ
from demitasse.core.tensor import Tensor
from demitasse.ops.loss import is_label
from demitasse.ops.rules import float_type, real_number
from demitasse.paddle.fluid.catalog.binary import elementwise_div, elementwise_mul, elementwise_sub
from demitasse.paddle.fluid.catalog.cross_entropy import softmax_with_cross_entropy
from demitasse.paddle.fluid.catalog.products import matmul
from demitasse.paddle.fluid.catalog.reductions import reduce_mean, reduce_sum
from demitasse.paddle.fluid.catalog.reshaping import reshape
from demitasse.paddle.fluid.catalog.windows import require_choice
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = [
    "huber_loss",
    "kldiv_loss",
    "log_loss",
    "margin_rank_loss",
    "mse_loss",
    "npair_loss",
    "sigmoid_cross_entropy_with_logits",
    "smooth_l1",
    "square_error_cost",
]


def _require_alike(first: Tensor, *others: Tensor) -> None:
    float_type(first.spec, *(other.spec for other in others))
    for other in others:
        if shapes_differ(first.shape, other.shape):
            raise ShapeError(f"got the shapes {first.shape} and {other.shape}, but needs equal ones")


def square_error_cost(input: Var, label: Var) -> Var:
    """(input - label)^2, for each element."""
    helper = LayerHelper("square_error_cost")
    return helper._apply("square", {"X": helper._apply("elementwise_sub", {"X": input, "Y": label})})


def mse_loss(input: Var, label: Var) -> Var:
    """The mean of (input - label)^2 over all elements."""
    return reduce_mean(square_error_cost(input, label))


def huber_loss(input: Var, label: Var, delta: float) -> Var:
    """r^2 / 2 for each residual r up to `delta`, and beyond that delta * (|r| - delta / 2)."""
    return apply("huber_loss", {"X": input, "Y": label}, delta=delta)


def _huber(residual: Tensor, delta: float) -> Tensor:
    size = ops.abs(residual)
    return ops.where(size <= delta, 0.5 * residual * residual, delta * (size - delta / 2))


@lowers("huber_loss", outputs="Out Residual")
def _huber_loss(X: Tensor, Y: Tensor, *, delta: float) -> tuple[Tensor, Tensor]:
    _require_alike(X, Y)
    residual = Y - X
    return _huber(residual, real_number(delta, "delta", 0)), residual


def smooth_l1(x: Var, y: Var, inside_weight: Var = None, outside_weight: Var = None, sigma: float | None = None) -> Var:
    """Each sample's sum of outside_weight * f(inside_weight * (x - y)), of shape [N, 1].

    f(d) is (sigma * d)^2 / 2 up to |d| = 1 / sigma^2, and beyond that |d| - 1 / (2 * sigma^2).
    """
    inputs = {"X": x, "Y": y, "InsideWeight": inside_weight, "OutsideWeight": outside_weight}
    return apply("smooth_l1_loss", inputs, sigma=1.0 if sigma is None else sigma)


@lowers("smooth_l1_loss", outputs="Out Diff", lod=None)
def _smooth_l1_loss(
    X: Tensor, Y: Tensor, InsideWeight: Tensor | None = None, OutsideWeight: Tensor | None = None, *, sigma: float = 1.0
) -> tuple[Tensor, Tensor]:
    _require_alike(X, Y, *(weight for weight in (InsideWeight, OutsideWeight) if weight is not None))
    difference = X - Y if InsideWeight is None else (X - Y) * ops.stop_gradient(InsideWeight)
    steepness = real_number(abs(sigma), "sigma", 1e-15) ** 2
    losses = _huber(difference, 1 / steepness) * steepness
    losses = losses if OutsideWeight is None else losses * ops.stop_gradient(OutsideWeight)
    return ops.flatten(ops.expand_dims(losses, 1), 1).sum(1, keepdims=True), difference


def kldiv_loss(x: Var, target: Var, reduction: str = "mean", name: str | None = None) -> Var:
    """target * (log(target) - x), for log-probabilities x. `reduction` is "mean", "batchmean", "sum" or "none"."""
    return apply("kldiv_loss", {"X": x, "Target": target}, name, reduction=reduction)


@lowers("kldiv_loss", outputs="Loss", lod=None)
def _kldiv_loss(X: Tensor, Target: Tensor, *, reduction: str = "mean") -> Tensor:
    require_choice(reduction, "reduction", "mean", "batchmean", "sum", "none")
    _require_alike(X, Target)
    target = ops.stop_gradient(Target)
    losses = ops.where(target <= 0, 0, target * (ops.log(target) - X))
    if reduction == "none":
        return losses
    return losses.sum().reshape(1) / int({"mean": X.size, "batchmean": X.shape[0], "sum": 1}[reduction])


def log_loss(input: Var, label: Var, epsilon: float = 0.0001, name: str | None = None) -> Var:
    """-label * log(input + epsilon) - (1 - label) * log(1 - input + epsilon)"""
    return apply("log_loss", {"Predicted": input, "Labels": label}, name, epsilon=epsilon)


@lowers("log_loss", outputs="Loss")
def _log_loss(Predicted: Tensor, Labels: Tensor, *, epsilon: float) -> Tensor:
    _require_alike(Predicted, Labels)
    labels = ops.stop_gradient(Labels)
    return -labels * ops.log(Predicted + epsilon) - (1 - labels) * ops.log(1 - Predicted + epsilon)


def margin_rank_loss(label: Var, left: Var, right: Var, margin: float = 0.1, name: str | None = None) -> Var:
    """max(0, margin - label * (left - right)), where a label of 1 says that left ranks higher, and -1 right."""
    return apply("margin_rank_loss", {"Label": label, "X1": left, "X2": right}, name, margin=margin)


@lowers("margin_rank_loss", outputs="Out Activated", lod=None)
def _margin_rank_loss(X1: Tensor, X2: Tensor, Label: Tensor, *, margin: float = 0.0) -> tuple[Tensor, Any]:
    _require_alike(X1, X2, Label)
    losses = ops.relu(margin - ops.stop_gradient(Label) * (X1 - X2))
    return losses, lambda: (losses > 0).astype(losses.dtype)


def sigmoid_cross_entropy_with_logits(
    x: Var, label: Var, ignore_index: int = -100, name: str | None = None, normalize: bool = False
) -> Var:
    """Each element's binary cross entropy. `normalize` divides by the number of labels that are not ignored.

    -label * log(sigmoid(x)) - (1 - label) * log(1 - sigmoid(x))
    """
    inputs = {"X": x, "Label": label}
    return apply("sigmoid_cross_entropy_with_logits", inputs, name, ignore_index=ignore_index, normalize=normalize)


@lowers("sigmoid_cross_entropy_with_logits")
def _sigmoid_cross_entropy(X: Tensor, Label: Tensor, *, normalize: bool = False, ignore_index: int = -100) -> Tensor:
    _require_alike(X, Label)
    labels = ops.stop_gradient(Label)
    losses = ops.where(is_label(labels, ignore_index), 0, labels * ops.softplus(-X) + (1 - labels) * ops.softplus(X))
    return losses / ops.maximum(ops.not_equal(labels, ignore_index).astype(X.dtype).sum(), 1) if normalize else losses


def npair_loss(anchor: Var, positive: Var, labels: Var, l2_reg: float = 0.002) -> Var:
    """The N-pair loss (Sohn, 2016), plus l2_reg / 4 times the mean squared lengths of both kinds of embedding.

    `anchor` and `positive` are (N, features). The loss is the cross entropy of `anchor @ positive.T` against the pairs
    with equal `labels`.
    """
    # PaddlePaddle's `equal`, which a saved model may meet, cannot tell the shape of a column against a row.
    gaps = elementwise_sub(reshape(labels, [-1, 1]), reshape(labels, [1, -1]))
    same = apply("equal", {"X": gaps, "Y": apply("fill_zeros_like", {"X": gaps})}).astype(anchor.dtype)
    targets = elementwise_div(same, reduce_sum(same, 1, keep_dim=True))
    targets.stop_gradient = True
    losses = softmax_with_cross_entropy(matmul(anchor, positive, transpose_y=True), targets, soft_label=True)
    squares = [reduce_mean(reduce_sum(elementwise_mul(x, x), 1)) for x in (anchor, positive)]
    return reduce_mean(losses) + (squares[0] + squares[1]) * (l2_reg / 4)
