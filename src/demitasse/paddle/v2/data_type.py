"""What a data layer takes from each sample."""

from collections.abc import Callable
from dataclasses import dataclass

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError
from demitasse.ops.rules import whole_number
from demitasse.paddle.unsupported import refusing

__all__ = [
    "DataType",
    "InputType",
    "SequenceType",
    "dense_array",
    "dense_vector",
    "dense_vector_sequence",
    "dense_vector_sub_sequence",
    "integer_sequence",
    "integer_value",
    "integer_value_sequence",
    "integer_value_sub_sequence",
    "sparse_binary_vector",
    "sparse_binary_vector_sequence",
    "sparse_binary_vector_sub_sequence",
    "sparse_float_vector",
    "sparse_float_vector_sequence",
    "sparse_float_vector_sub_sequence",
    "sparse_vector",
    "sparse_vector_sequence",
    "sparse_vector_sub_sequence",
]
__getattr__ = refusing(__name__, __all__)


class SequenceType:
    """How deeply items are nested: `NO_SEQUENCE`, `SEQUENCE` or `SUB_SEQUENCE`."""

    NO_SEQUENCE, SEQUENCE, SUB_SEQUENCE = range(3)


class DataType:
    """The kinds of item: `Dense`, `SparseNonValue`, `SparseValue` and `Index`."""

    Dense, SparseNonValue, SparseValue, Index = range(4)


@dataclass(frozen=True)
class InputType:
    """What this module's functions return: an item's size `dim`, its `SequenceType` and its `DataType`."""

    dim: int
    seq_type: int
    type: int

    def __post_init__(self) -> None:
        with locating("data_type"):
            object.__setattr__(self, "dim", whole_number(self.dim, "dim", 1))
            if self.seq_type not in range(3):
                raise ArgumentError(f"got seq_type={self.seq_type!r}, but needs 0, 1 or 2, as in SequenceType")
            object.__setattr__(self, "seq_type", int(self.seq_type))


def dense_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """`dim` numbers. The last two axes of an array are its height and width."""
    return InputType(dim, seq_type, DataType.Dense)


def sparse_binary_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """The indices at which a vector of `dim` numbers is 1."""
    return InputType(dim, seq_type, DataType.SparseNonValue)


def sparse_float_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """Pairs (index, value) of a vector of `dim` numbers."""
    return InputType(dim, seq_type, DataType.SparseValue)


def integer_value(value_range: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """An integer from 0 to `value_range - 1`."""
    return InputType(value_range, seq_type, DataType.Index)


def integer_value_sequence(value_range: int) -> InputType:
    """A list of what `integer_value` takes."""
    return integer_value(value_range, SequenceType.SEQUENCE)


def _nested(item: Callable[[int, int], InputType], level: int) -> Callable[[int], InputType]:
    def of_size(dim: int) -> InputType:
        return item(dim, level)

    of_size.__doc__ = f"A list of {'lists of ' * (level - 1)}what `{item.__name__}` takes."
    return of_size


dense_array = dense_vector
dense_vector_sequence = _nested(dense_vector, 1)
dense_vector_sub_sequence = _nested(dense_vector, 2)
integer_sequence = integer_value_sequence
integer_value_sub_sequence = _nested(integer_value, 2)
sparse_binary_vector_sequence = _nested(sparse_binary_vector, 1)
sparse_binary_vector_sub_sequence = _nested(sparse_binary_vector, 2)
sparse_float_vector_sequence = _nested(sparse_float_vector, 1)
sparse_float_vector_sub_sequence = _nested(sparse_float_vector, 2)
# Release 0.10's names.
sparse_vector = sparse_float_vector
sparse_vector_sequence = sparse_float_vector_sequence
sparse_vector_sub_sequence = sparse_float_vector_sub_sequence
