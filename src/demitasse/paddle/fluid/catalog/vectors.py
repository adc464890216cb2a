"""Layers that treat each line of a tensor as a vector, or as a distribution."""

from typing import Any

from demitasse import ops
from demitasse.core.errors import ShapeError
from demitasse.core.spec import differ, shapes_differ
from demitasse.core.tensor import Tensor
from demitasse.ops.rules import float_type, real_number
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = ["cos_sim", "l2_normalize", "label_smooth"]


def l2_normalize(x: Var, axis: int | None, epsilon: float = 1e-12, name: str | None = None) -> Var:
    """x / sqrt(sum(x^2) + epsilon) along an axis. None is axis 1, and a vector has only axis 0."""
    axis = 0 if len(x.shape) == 1 else 1 if axis is None else axis
    return LayerHelper("l2_normalize", name=name)._apply("norm", {"X": x}, axis=axis, epsilon=epsilon)


@lowers("norm", outputs="Out Norm", lod=None)
def _norm(X: Tensor, *, axis: int, epsilon: float = 1e-10) -> tuple[Tensor, Tensor]:
    float_type(X.spec)
    norm = ops.sqrt(ops.sum(X * X, axis, keepdims=True) + epsilon)
    return X / norm, norm


def cos_sim(X: Var, Y: Var) -> Var:
    """The cosine between each row of X and that of Y, or Y's only row, in a column."""
    return apply("cos_sim", {"X": X, "Y": Y})


@lowers("cos_sim", outputs="Out XNorm YNorm", ignores="@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@")
def _cos_sim(X: Tensor, Y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    float_type(X.spec, Y.spec)
    if X.ndim < 2 or shapes_differ(X.shape[1:], Y.shape[1:]) or (differ(X.shape[0], Y.shape[0]) and Y.shape[0] != 1):
        raise ShapeError(f"got the shapes {X.shape} and {Y.shape}, but needs rows of one shape, as many in Y or just 1")
    x, y = ops.flatten(X, 1), ops.flatten(Y, 1)
    x_norm, y_norm = (ops.sqrt(ops.sum(rows * rows, 1, keepdims=True)) for rows in (x, y))
    return ops.reshape(ops.sum(x * y, 1, keepdims=True) / (x_norm * y_norm), (X.shape[0], 1)), x_norm, y_norm


def label_smooth(
    label: Var, prior_dist: Var = None, epsilon: float = 0.1, dtype: Any = "float32", name: str | None = None
) -> Var:
    """(1 - epsilon) * label + epsilon * prior_dist, which is uniform by default. The result has the label's type.

    The prior gets no gradient, and in a program this sets the label's `stop_gradient`.
    """
    smooth = apply(
        "label_smooth", {"X": label} | ({} if prior_dist is None else {"PriorDist": prior_dist}), name, epsilon=epsilon
    )
    if not in_dygraph_mode():
        label.stop_gradient = True
    return smooth


@lowers("label_smooth")
def _label_smooth(X: Tensor, PriorDist: Tensor | None = None, *, epsilon: float = 0.0) -> Tensor:
    epsilon, classes = real_number(epsilon, "epsilon", 0, 1), X.shape[-1]
    if PriorDist is None:
        float_type(X.spec)
        return (1 - epsilon) * X + epsilon / max(int(classes), 1)
    float_type(X.spec, PriorDist.spec)
    if differ(PriorDist.size, classes):
        raise ShapeError(
            f"got a prior_dist of shape {PriorDist.shape}, but needs one number for each of {classes} classes"
        )
    return (1 - epsilon) * X + epsilon * ops.stop_gradient(ops.reshape(PriorDist, classes))
