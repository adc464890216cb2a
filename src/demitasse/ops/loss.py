"""Softmax and its loss. The ops work along axis 1."""

import math
from dataclasses import dataclass
from typing import Any

from demitasse.core.context import locating
from demitasse.core.errors import ShapeError
from demitasse.core.op import Gradients, Op
from demitasse.core.spec import Array, Spec, int64, shapes_differ
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops import elementwise as e
from demitasse.ops.checks import CheckRange, whole_part
from demitasse.ops.reduce import finite_top
from demitasse.ops.rules import float_type, require_integers, resolve_axis
from demitasse.ops.shape import expand_dims, moveaxis, ones

CLAMPED_LOSS = 126 * math.log(2)


def _shifted(xp: Any, x: Array) -> Array:
    return x - x.max(1, keepdims=True) if x.size else x


def _is_class(xp: Any, logits: Array, labels: Array) -> Array:
    return whole_part(xp, labels)[:, None] == xp.arange(logits.shape[1]).reshape(-1, *[1] * (logits.ndim - 2))


@dataclass(frozen=True)
class Softmax(Op):
    def shape(self, x: Spec) -> Spec:
        return Spec(x.shape, float_type(x))

    def reference(self, xp: Any, x: Array) -> Array:
        powers = xp.exp(_shifted(xp, x))
        return powers / powers.sum(1, keepdims=True)

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [lambda: y * (g - (g * y).sum(1, keepdims=True))]


@dataclass(frozen=True)
class SoftmaxLoss(Op):
    """-log(softmax(logits)[label]), and 0 where the label names no class. A float label loses its fraction."""

    clamp: bool = False  # count a probability as at least the least normal float32, though not in the gradient

    def shape(self, logits: Spec, labels: Spec) -> Spec:
        return Spec(labels.shape, float_type(logits))

    def reference(self, xp: Any, logits: Array, labels: Array) -> Array:
        shifted = _shifted(xp, logits)
        losses = xp.log(xp.exp(shifted).sum(1, keepdims=True)) - shifted
        losses = xp.where(_is_class(xp, logits, labels), losses, 0).sum(1)
        return xp.minimum(losses, CLAMPED_LOSS) if self.clamp else losses

    def gradient(self, g: Tensor, y: Tensor, logits: Tensor, labels: Tensor) -> Gradients:
        return [lambda: SoftmaxLossGradient()(logits, labels, g)]


@dataclass(frozen=True)
class SoftmaxLossGradient(Op):
    """g * (softmax(logits) - one_hot(label)), and 0 where the label names no class."""

    def shape(self, logits: Spec, labels: Spec, g: Spec) -> Spec:
        return logits

    def reference(self, xp: Any, logits: Array, labels: Array, g: Array) -> Array:
        is_class = _is_class(xp, logits, labels)
        return xp.where(is_class.any(1, keepdims=True), g[:, None] * (Softmax().reference(xp, logits) - is_class), 0)

    def gradient(self, seed: Tensor, y: Tensor, logits: Tensor, labels: Tensor, g: Tensor) -> Gradients:
        def for_logits() -> Tensor:
            p, weight = Softmax()(logits), e.where((labels > -1) & (labels < int(logits.shape[1])), g, 0)
            return expand_dims(weight, 1) * p * (seed - (seed * p).sum(1, keepdims=True))

        return [for_logits, None, lambda: (seed * self(logits, labels, ones(*g.spec))).sum(1)]


def softmax(x: TensorLike, axis: int = -1) -> Tensor:
    """exp(x) / sum(exp(x)) along an axis."""
    x = tensor(x)
    axis = resolve_axis(axis, x.ndim, "softmax")
    return Softmax()(x[None])[0] if x.ndim == 1 else moveaxis(Softmax()(moveaxis(x, axis, 1)), 1, axis)


def log_softmax(x: TensorLike, axis: int = -1) -> Tensor:
    """log(softmax(x)), without underflow."""
    shifted = e.subtract(x, finite_top(x, axis))  # x - logsumexp(x) would round the result away where x is large
    return shifted - e.log(e.exp(shifted).sum(axis, keepdims=True))


def softmax_cross_entropy(logits: TensorLike, labels: TensorLike, ignore_label: int | None = None) -> Tensor:
    """The loss at each place, for logits of (batch, classes, ...) and integer labels of (batch, ...).

    An ignored label has a loss of 0 and no gradient. Any other that names no class raises RangeError.

        loss = logsumexp(logits) - logits[label]
    """
    logits, labels = tensor(logits), tensor(labels)
    with locating("cross_entropy"):
        if logits.ndim < 2 or shapes_differ(labels.shape, logits.shape[:1] + logits.shape[2:]):
            problem = f"got logits of shape {logits.shape} and labels of shape {labels.shape}"
            raise ShapeError(f"{problem}, but needs (batch, classes, ...) and (batch, ...)")
        require_integers(labels.spec, "labels")
        float_type(logits.spec)
    return label_losses(logits, e.cast(labels, int64), ignore_label)


def label_losses(logits: Tensor, labels: Tensor, ignore_label: int | None, clamp: bool = False) -> Tensor:
    """`softmax_cross_entropy` of checked shapes. Labels may also be float32, as some data formats have them."""
    CheckRange(logits.shape[1], "label", ignore_label, labels.dtype.kind == "f", "cross_entropy").apply(labels)
    if ignore_label is not None and not ignore_label < 0:
        labels = e.where(is_label(labels, ignore_label), -1, labels)
    return SoftmaxLoss(clamp)(logits, labels)


def is_label(labels: Tensor, label: int) -> Tensor:
    """Where the labels, without their fractions, are `label`."""
    if labels.dtype.kind != "f":
        return e.equal(labels, label)
    above = labels >= label if label > 0 else labels > label - 1
    return above & (labels <= label if label < 0 else labels < label + 1)
