"""Matrix products."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from demitasse.core.context import locating
from demitasse.core.errors import ShapeError
from demitasse.core.op import Gradients, Op
from demitasse.core.operand import method
from demitasse.core.spec import Array, Shape, Spec, differ, int32, shapes_differ
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops.elementwise import promote
from demitasse.ops.rules import broadcast_shapes, float_type
from demitasse.ops.shape import Transpose, expand_dims, reshape, sum_to


@dataclass(frozen=True)
class Matmul(Op):
    def shape(self, a: Spec, b: Spec) -> Spec:
        if a.ndim < 2 or b.ndim < 2 or differ(a.shape[-1], b.shape[-2]):
            raise ShapeError(f"got the shapes {a.shape} and {b.shape}, but needs (..., m, k) and (..., k, n)")
        return Spec((*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), a.dtype)

    def reference(self, xp: Any, a: Array, b: Array) -> Array:
        return a @ b

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        return math.prod(outputs[0]) * inputs[0][-1]

    def gradient(self, g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        def for_b() -> Tensor:
            # A weight is used transposed. This way its gradient comes out in the weight's own layout.
            if b._origin and b._origin.op.name == "transpose":
                return _swap(self(_swap(g), a))
            return self(_swap(a), g)

        return [lambda: sum_to(self(g, _swap(b)), a.shape), lambda: sum_to(for_b(), b.shape)]


def _swap(x: Tensor) -> Tensor:
    return Transpose((*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))(x)


def _rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


@method
def matmul(a: TensorLike, b: TensorLike) -> Tensor:
    """`a @ b`, as in NumPy: leading axes broadcast, and a vector is a row on the left or a column on the right."""
    a, b = promote(a, b, least=int32)
    if b.ndim == 1:
        y = matmul(a, expand_dims(b, 1))
        return reshape(y, y.shape[:-1])
    if a.ndim not in (0, 2) and b.ndim == 2 and not differ(a.shape[-1], b.shape[0]):
        return reshape(Matmul()(_rows(a), b), (*a.shape[:-1], b.shape[1]))
    if a.ndim == 1 and b.ndim > 2:
        y = Matmul()(expand_dims(a, 0), b)
        return reshape(y, (*y.shape[:-2], y.shape[-1]))
    return Matmul()(a, b)


def linear(x: TensorLike, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """`x @ weight.T + bias`, for a weight of shape (outputs, inputs)."""
    x, weight = tensor(x), tensor(weight)
    bias = None if bias is None else tensor(bias)
    with locating("linear"):
        if weight.ndim != 2 or not x.ndim or differ(x.shape[-1], weight.shape[1]):
            raise ShapeError(f"got an input of shape {x.shape}, but needs a last axis to fit the weight {weight.shape}")
        if bias is not None and shapes_differ(bias.shape, weight.shape[:1]):
            raise ShapeError(f"got a bias of shape {bias.shape}, but needs {weight.shape[:1]}")
        float_type(x.spec, weight.spec)
    y = Matmul()(_rows(x), weight.T)
    return reshape(y if bias is None else y + bias, (*x.shape[:-1], weight.shape[0]))
