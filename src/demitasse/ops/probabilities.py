"""Cross entropy of probabilities. Those of a softmax remember its logits, so that an underflow spoils nothing.

The loss's gradient still goes through the probabilities, where it can be read or stopped. But it carries along the
gradient of the logits, which is used if it arrives alone.
"""

import math

from demitasse.core.op import Gradients, Identity
from demitasse.core.tensor import Tensor
from demitasse.ops import elementwise as e
from demitasse.ops.checks import CheckRange
from demitasse.ops.index import arange
from demitasse.ops.loss import SoftmaxLoss, SoftmaxLossGradient, log_softmax, softmax
from demitasse.ops.shape import expand_dims, reshape

_LEAST = 1e-30  # of a probability that divides a gradient


class _Probabilities(Tensor):
    __slots__ = ("logits",)
    logits: Tensor


class _Shortcut(Tensor):
    """A gradient of probabilities."""

    __slots__ = ("for_logits", "logits")
    logits: Tensor
    for_logits: Tensor


class FromLogits(Identity):
    """Of probabilities, and their logits."""

    def gradient(self, g: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        if isinstance(g, _Shortcut) and g.logits._value is inputs[1]._value:
            return [None, lambda: g.for_logits]
        return [lambda: g]


class LossOfLabels(Identity):
    """Of losses, and the probabilities, logits and labels behind them."""

    def gradient(self, g: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        _, p, logits, labels = inputs

        def for_p() -> Tensor:
            plain = e.where(_is_class(labels, p), expand_dims(-g, -1) / e.maximum(p, _LEAST), 0)
            for_logits = SoftmaxLossGradient()(_rows(logits), _flat(labels), _flat(g))
            return _shortcut(plain, logits, reshape(for_logits, p.shape))

        return [None, for_p]


class LossOfTargets(Identity):
    """The same, with a weight for each class in place of a label."""

    def gradient(self, g: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        _, p, logits, targets = inputs
        g = expand_dims(g, -1)

        def for_p() -> Tensor:
            for_logits = g * (softmax(logits) * targets.sum(-1, keepdims=True) - targets)
            return _shortcut(-g * targets / e.maximum(p, _LEAST), logits, for_logits)

        return [None, for_p, None, lambda: -g * log_softmax(logits)]


def _shortcut(plain: Tensor, logits: Tensor, for_logits: Tensor) -> Tensor:
    g = _Shortcut(plain._value, plain._origin)
    g.logits, g.for_logits = logits, for_logits
    return g


def _rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _flat(x: Tensor) -> Tensor:
    return x if x.ndim == 1 else reshape(x, (x.size,))


def _is_class(labels: Tensor, p: Tensor) -> Tensor:
    return e.equal(expand_dims(labels, -1), arange(p.shape[-1]))


def _log(p: Tensor) -> Tensor:
    """With a slope of 0 at 0, so that a loss which is masked there leaves no NaN in the gradient."""
    is_zero = e.equal(p, 0)
    return e.where(is_zero, -math.inf, e.log(e.where(is_zero, 1, p)))


def remembering_softmax(logits: Tensor, axis: int = -1) -> Tensor:
    """`softmax`, whose result along the last axis the losses here recognise."""
    p = softmax(logits, axis)
    if axis not in (-1, logits.ndim - 1):
        return p
    p = FromLogits()(p, logits)
    remembering = _Probabilities(p._value, p._origin)
    remembering.logits = logits
    return remembering


def logits_of(p: Tensor) -> Tensor | None:
    """None unless `remembering_softmax` made `p`. The tape knows too, which serves for another Tensor of its value."""
    if p._origin and isinstance(p._origin.op, FromLogits) and p._origin.inputs:
        return p._origin.inputs[1]
    return p.logits if isinstance(p, _Probabilities) else None


def label_cross_entropy(p: Tensor, labels: Tensor, ignore_label: int) -> Tensor:
    """-log(p[label]) along the last axis, for int64 labels of the other axes. An ignored one gives 0."""
    CheckRange(p.shape[-1], "label", ignore_label, caller="cross_entropy").apply(labels)
    if ignore_label >= 0:
        labels = e.where(e.equal(labels, ignore_label), -1, labels)
    if (logits := logits_of(p)) is not None:
        losses = reshape(SoftmaxLoss()(_rows(logits), _flat(labels)), labels.shape)
        return LossOfLabels()(losses, p, logits, labels)
    return -_log(e.where(labels < 0, 1, e.where(_is_class(labels, p), p, 0).sum(-1)))


def target_cross_entropy(p: Tensor, targets: Tensor) -> Tensor:
    """-sum(targets * log(p)) along the last axis, where 0 * log(0) is 0."""
    if (logits := logits_of(p)) is not None:
        return LossOfTargets()(weighed_losses(log_softmax(logits), targets), p, logits, targets)
    return weighed_losses(_log(p), targets)


def weighed_losses(logs: Tensor, targets: Tensor) -> Tensor:
    """-sum(targets * logs) along the last axis, where 0 * -inf is 0."""
    return -(targets * e.where(e.isfinite(logs) | e.not_equal(targets, 0), logs, 0)).sum(-1)
