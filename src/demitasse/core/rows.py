"""The gradient and the update of a table of which only some rows were used."""

from typing import NamedTuple

from demitasse.core.operand import _functions
from demitasse.core.spec import Shape
from demitasse.core.tensor import Tensor


class RowGradient(NamedTuple):
    """Zeros, with each row of `values` added at its index. Indices may repeat.

    It is a tuple so that compiled functions can take and return it.
    """

    indices: Tensor  # (n,)
    values: Tensor  # (n, ...)
    height: int  # the table's number of rows

    @property
    def shape(self) -> Shape:
        return self.height, *self.values.shape[1:]


class RowUpdate(NamedTuple):
    """`table`, with `rows` in place of those at `indices`. Of rows with the same index, the first counts."""

    table: Tensor
    indices: Tensor
    rows: Tensor


Gradient = Tensor | RowGradient


def whole(gradient: Gradient) -> Tensor:
    """The gradient with all its rows."""
    if isinstance(gradient, RowGradient):
        return _functions["scatter_add"](gradient.values, gradient.indices, gradient.height)
    return gradient


def numbers_of(gradient: Gradient) -> Tensor:
    """The numbers that the gradient stores."""
    return gradient.values if isinstance(gradient, RowGradient) else gradient


def add_gradients(a: Gradient, b: Gradient) -> Gradient:
    if isinstance(a, RowGradient) and isinstance(b, RowGradient):
        join = _functions["concatenate"]
        return RowGradient(join([a.indices, b.indices]), join([a.values, b.values]), a.height)
    return whole(a) + whole(b)
