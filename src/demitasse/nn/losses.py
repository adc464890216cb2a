"""Losses. Each takes a model's output and the target, and gives their mean unless `reduction` is "sum" or "none".

Of two Raggeds, each step counts as a sample.
"""

from demitasse import ops
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import shapes_differ
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops.checks import CheckRange
from demitasse.ops.ragged import same_rows
from demitasse.ops.rules import real_number


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ArgumentError(f"got reduction={reduction!r}, but needs 'mean', 'sum' or 'none'")
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()


def _matched(name: str, output: TensorLike, target: TensorLike) -> tuple[Tensor, Tensor]:
    """Broadcasting (n, 1) against (n,) would give a plausible, wrong loss."""
    output, target = same_rows(output, target, name)
    if shapes_differ(output.shape, target.shape):
        raise ShapeError(f"{name}: got a target of shape {target.shape}, but needs the output's, {output.shape}")
    return output, tensor(target, output.dtype) if output.dtype.kind == "f" else target


def cross_entropy(
    logits: TensorLike,
    labels: TensorLike,
    *,
    ignore_label: int | None = None,
    smoothing: float = 0.0,
    reduction: str = "mean",
) -> Tensor:
    """-log(softmax(logits)[label]), for logits of (batch, classes, ...) and integer labels of (batch, ...).

    The mean leaves out places with `ignore_label`. `smoothing` spreads that share of each label over all classes.
    """
    smoothing = real_number(smoothing, "smoothing", 0, 1)
    logits, labels = same_rows(logits, labels, "cross_entropy")
    losses = ops.softmax_cross_entropy(logits, labels, ignore_label)
    counted = 1 if ignore_label is None else ops.cast(ops.not_equal(labels, ignore_label), losses.dtype)
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * counted * ops.log_softmax(logits, 1).mean(1)
    if ignore_label is not None and reduction == "mean":
        return losses.sum() / ops.maximum(ops.sum(counted), 1)
    return _reduced(losses, reduction)


def binary_cross_entropy(logits: TensorLike, targets: TensorLike, *, reduction: str = "mean") -> Tensor:
    """The cross entropy of p = sigmoid(logits) against targets t from 0 to 1, of the same shape.

    -t * log(p) - (1 - t) * log(1 - p)
    """
    logits, targets = _matched("binary_cross_entropy", logits, targets)
    rounded_outwards = ops.where(targets < 0, ops.floor(targets), ops.ceil(targets))
    CheckRange(2, "rounded target", caller="binary_cross_entropy").apply(ops.cast(rounded_outwards, "int64"))
    return _reduced(ops.softplus(logits) - logits * targets, reduction)


def mse_loss(output: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """(output - target)^2, for two tensors of one shape."""
    error = ops.subtract(*_matched("mse_loss", output, target))
    return _reduced(error * error, reduction)


def l1_loss(output: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """|output - target|, for two tensors of one shape."""
    return _reduced(abs(ops.subtract(*_matched("l1_loss", output, target))), reduction)


def huber_loss(output: TensorLike, target: TensorLike, *, delta: float = 1.0, reduction: str = "mean") -> Tensor:
    """Half the squared error up to `delta`, and linear beyond it.

    e^2 / 2 where e <= delta, else delta * (e - delta / 2), for e = |output - target|
    """
    delta = real_number(delta, "delta", 0)
    error = abs(ops.subtract(*_matched("huber_loss", output, target)))
    return _reduced(ops.where(error <= delta, 0.5 * error * error, delta * (error - 0.5 * delta)), reduction)
