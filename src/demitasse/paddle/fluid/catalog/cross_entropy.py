"""Cross entropy, of probabilities and of logits."""

import math
from typing import Any

from demitasse import ops
from demitasse.core.errors import DTypeError, ShapeError
from demitasse.core.spec import Array, shapes_differ
from demitasse.core.tensor import Tensor
from demitasse.ops.loss import label_losses
from demitasse.ops.noticing import notice_gradient
from demitasse.ops.probabilities import (
    label_cross_entropy,
    logits_of,
    remembering_softmax,
    target_cross_entropy,
    weighed_losses,
)
from demitasse.ops.rules import float_type, resolve_axis
from demitasse.paddle.fluid.catalog.cautions import Caution, renew_caution
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = ["cross_entropy", "softmax_with_cross_entropy"]

_LOSS_OF_ZERO = 1e20  # 1.8's stand-in for -log(0)
_SLACK = 0.01  # in the sum of a row of probabilities, which may have been clipped


def cross_entropy(input: Var, label: Var, soft_label: bool = False, ignore_index: int = -100) -> Var:
    """-log(input[label]) along the last axis, or with `soft_label` -sum(label * log(input)).

    It warns if the input is no distribution. For a softmax's output it works from the logits, without underflow.

    It applies no softmax itself. `input` is (N, classes), `label` is (N, 1) of int64, and the result is (N, 1).
    """
    renew_caution()
    inputs = {"X": input, "Label": label}
    if soft_label:
        return apply("cross_entropy", inputs, soft_label=True, ignore_index=ignore_index)
    return apply("cross_entropy2", inputs, ignore_index=ignore_index)


@lowers("cross_entropy", outputs="Y")
def _cross_entropy(X: Tensor, Label: Tensor, *, soft_label: bool = False, ignore_index: int = -100) -> Tensor:
    float_type(X.spec)
    if soft_label:
        losses = target_cross_entropy(X, _soft_labels(Label, X))
    else:
        labels = _hard_labels(Label, X, X.ndim - 1)
        losses = label_cross_entropy(X, labels, ignore_index)
    if logits_of(X) is None:
        _expect_distribution(X, ops.full(losses.shape, True) if soft_label else ops.not_equal(labels, ignore_index))
        losses = ops.where(ops.equal(losses, math.inf), _LOSS_OF_ZERO, losses)
    return losses if Label.ndim < X.ndim else ops.expand_dims(losses, -1)


@lowers("cross_entropy2", outputs="Y XShape MatchX")
def _cross_entropy2(X: Tensor, Label: Tensor, *, ignore_index: int = -100) -> tuple[Any, ...]:
    losses = _cross_entropy(X, Label, ignore_index=ignore_index)
    return losses, lambda: ops.zeros((*X.shape, 0), X.dtype), lambda: ops.exp(-losses).reshape(*X.shape[:-1], 1)


def _expect_distribution(x: Tensor, counted: Tensor) -> None:
    """The check is an op, so that a plan stays whole."""
    if (caution := Caution()).is_given:
        return

    def check(sums: Array, negatives: Array, counted: Array) -> None:
        sums = sums[counted & (abs(sums - 1) > _SLACK)]
        if (has_negatives := negatives[counted].any()) or sums.size:
            found = "negative values" if has_negatives else f"a row that sums to {sums[0]:.4g}"
            caution.give(
                f"cross_entropy got {found}, so its input is not a probability distribution, and the loss may be "
                "negative or not a number. Pass the output of the layer with act='softmax', not the features "
                "before it; or pass logits to softmax_with_cross_entropy"
            )

    ops.python_call(check, [x.sum(-1), ops.relu(-x).sum(-1) > 0, counted], [])


def _hard_labels(labels: Tensor, scores: Tensor, axis: int) -> Tensor:
    """As int64, without the axis of the classes."""
    if labels.dtype.kind != "i":
        raise DTypeError(f"got a label of {labels.dtype}, but needs integers, or soft_label=True")
    before, after = scores.shape[:axis], scores.shape[axis + 1 :]
    if all(shapes_differ(labels.shape, (*before, *one, *after)) for one in ((1,), ())):
        needed = (*before, 1, *after)
        raise ShapeError(f"got scores of shape {scores.shape} and a label of shape {labels.shape}, but needs {needed}")
    return labels.astype("int64").reshape((*before, *after))


def _soft_labels(labels: Tensor, scores: Tensor) -> Tensor:
    if shapes_differ(labels.shape, scores.shape):
        raise ShapeError(f"got a soft label of shape {labels.shape}, but needs that of the scores, {scores.shape}")
    float_type(scores.spec, labels.spec)
    caution = Caution()
    message = (
        "the soft label gets its gradient, which PaddlePaddle 1.8 dropped, so a network that computes it will be "
        "trained too. To keep that network fixed, set label.stop_gradient = True"
    )
    return notice_gradient(labels, lambda: caution.give(message))


def softmax_with_cross_entropy(
    logits: Var,
    label: Var,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    """`cross_entropy` of the softmax along an axis; with `return_softmax`, the loss and the softmax.

    Gradients pass through that softmax and into a soft label, and an ignored label has none. It is always stable.

    `logits` is (N, classes), `label` is (N, 1) of int64, and the loss is (N, 1).
    """
    renew_caution()
    kind, inputs = "softmax_with_cross_entropy", {"Logits": logits, "Label": label}
    attrs = {"soft_label": soft_label, "ignore_index": ignore_index, "numeric_stable_mode": numeric_stable_mode}
    if not return_softmax:
        return apply(kind, inputs, axis=axis, **attrs)
    made = LayerHelper(kind)._apply_all(kind, inputs, axis=axis, **attrs)
    return made["Loss"][0], made["Softmax"][0]


@lowers("softmax_with_cross_entropy", outputs="Loss Softmax")
def _softmax_with_cross_entropy(
    Logits: Tensor,
    Label: Tensor,
    *,
    soft_label: bool = False,
    numeric_stable_mode: bool = True,
    ignore_index: int = -100,
    axis: int = -1,
) -> tuple[Tensor, Any]:
    axis = resolve_axis(axis, Logits.ndim, "softmax_with_cross_entropy")
    scores = Logits if axis == Logits.ndim - 1 else ops.moveaxis(Logits, axis, -1)
    if soft_label:
        losses = weighed_losses(ops.log_softmax(scores), ops.moveaxis(_soft_labels(Label, Logits), axis, -1))
    else:
        labels = _hard_labels(Label, Logits, axis)
        rows = scores.reshape(labels.size, scores.shape[-1])
        losses = label_losses(rows, labels.reshape(labels.size), ignore_index)
    shape = (*Logits.shape[:axis], 1, *Logits.shape[axis + 1 :])
    return losses.reshape(shape), lambda: remembering_softmax(Logits, axis)
