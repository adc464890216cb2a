"""Matrix products."""

import math

from demitasse import ops
from demitasse.core.errors import ShapeError
from demitasse.core.spec import differ
from demitasse.core.tensor import Tensor
from demitasse.paddle.fluid.catalog.operands import alike, with_an_axis
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.layer_helper import Var, apply

__all__ = ["matmul", "mul"]


def mul(x: Var, y: Var, x_num_col_dims: int = 1, y_num_col_dims: int = 1, name: str | None = None) -> Var:
    """The product of two tensors as matrices, whose rows are the first `*_num_col_dims` axes."""
    return apply("mul", {"X": x, "Y": y}, name, x_num_col_dims=x_num_col_dims, y_num_col_dims=y_num_col_dims)


def _as_matrix(x: Tensor, axes: int, name: str) -> Tensor:
    if not 0 < axes < x.ndim:
        raise ShapeError(f"got the shape {x.shape} and {name}={axes}, but needs axes for both rows and columns")
    return x if x.ndim == 2 else ops.reshape(x, (math.prod(x.shape[:axes]), math.prod(x.shape[axes:])))


@lowers("mul", ignores="force_fp32_output")
def _mul(X: Tensor, Y: Tensor, *, x_num_col_dims: int = 1, y_num_col_dims: int = 1) -> Tensor:
    a, b = alike((_as_matrix(X, x_num_col_dims, "x_num_col_dims"), _as_matrix(Y, y_num_col_dims, "y_num_col_dims")))
    if differ(a.shape[1], b.shape[0]):
        raise ShapeError(f"got {X.shape} and {Y.shape}, which as the matrices {a.shape} and {b.shape} do not multiply")
    return ops.reshape(a @ b, (*X.shape[:x_num_col_dims], *Y.shape[y_num_col_dims:]))


def matmul(
    x: Var, y: Var, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1.0, name: str | None = None
) -> Var:
    """alpha * x @ y, over the last two axes. A vector is a row on the left, and a column on the right."""
    return apply("matmul", {"X": x, "Y": y}, name, transpose_X=transpose_x, transpose_Y=transpose_y, alpha=alpha)


@lowers("matmul", ignores="force_fp32_output head_number")
def _matmul(
    X: Tensor, Y: Tensor, *, transpose_X: bool = False, transpose_Y: bool = False, alpha: float = 1.0
) -> Tensor:
    a, b = alike((ops.expand_dims(X, 0) if X.ndim == 1 else X, ops.expand_dims(Y, 1) if Y.ndim == 1 else Y))
    y = (ops.moveaxis(a, -1, -2) if transpose_X else a) @ (ops.moveaxis(b, -1, -2) if transpose_Y else b)
    # The axis that a vector was given goes again, unless transposing has made it the inner one.
    rows = [] if X.ndim == 1 and y.shape[-2] == 1 else [y.shape[-2]]
    columns = [] if Y.ndim == 1 and y.shape[-1] == 1 else [y.shape[-1]]
    y = with_an_axis(ops.reshape(y, [*y.shape[:-2], *rows, *columns]))
    return y if alpha == 1 else ops.cast(y * alpha, y.dtype)
