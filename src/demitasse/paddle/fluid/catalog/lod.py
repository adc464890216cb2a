"""Layers that give rows another LoD: they repeat, join, cut and pad sequences."""

from collections.abc import Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops import sequence_edits as edits
from demitasse.ops.ragged import Ragged
from demitasse.ops.rules import whole_number
from demitasse.ops.stepping import Items
from demitasse.paddle.fluid.catalog.amounts import amount, is_variable
from demitasse.paddle.fluid.catalog.sequences import like_x, other_rows
from demitasse.paddle.fluid.graph.dtypes import engine_type, var_type
from demitasse.paddle.fluid.graph.lowering import Described, dense, lowers, numbers
from demitasse.paddle.fluid.graph.operators import as_list
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = [
    "lod_reset",
    "sequence_concat",
    "sequence_expand",
    "sequence_expand_as",
    "sequence_mask",
    "sequence_pad",
    "sequence_reshape",
    "sequence_reverse",
    "sequence_slice",
    "sequence_unpad",
]


def _fewer_or_more(X: Var, **_: Any) -> Described:
    return other_rows(X, X.lod_level)


def _reset(X: Var, Y: Var = None, target_lod: Sequence[int] = (), append: bool = False) -> Described:
    if Y is None and not target_lod:
        raise ArgumentError("needs y or target_lod")
    return like_x(X)._replace(lod_level=X.lod_level + 1 if append else 1 if Y is None else max(Y.lod_level, 1))


@lowers("lod_reset", lod=None, describe=_reset)
def _lod_reset(X: Any, Y: Any = None, *, target_lod: Sequence[int] = (), append: bool = False) -> Ragged:
    if isinstance(Y, Ragged):
        return Y.with_rows(dense(X))
    outer = X.offsets if append and isinstance(X, Ragged) else ()
    return Ragged(dense(X), [*outer, list(target_lod) if Y is None else numbers(dense(Y))])


def lod_reset(x: Var, y: Var = None, target_lod: Sequence[int] | None = None) -> Var:
    """`x` with the LoD of `y`; or with one level, whose offsets are the values of `y`, or else `target_lod`."""
    return apply("lod_reset", {"X": x, "Y": y}, target_lod=target_lod if y is None else None)


@lowers("sequence_expand", lod=None, describe=_fewer_or_more)
def _sequence_expand(X: Any, Y: Ragged, *, ref_level: int = -1) -> Items:
    if not -1 <= ref_level < len(Y.offsets):
        raise ArgumentError(f"got ref_level={ref_level}, but needs one from -1 to {len(Y.offsets) - 1}, a level of y")
    return edits.repeat_items(X if isinstance(X, Ragged) else dense(X), Y.offsets[ref_level])


def sequence_expand(x: Var, y: Var, ref_level: int = -1, name: str | None = None) -> Var:
    """Repeat sequence i of `x`, or its row i if it has no LoD, as often as item i of a level of `y` is long."""
    return apply("sequence_expand", {"X": x, "Y": y}, name, ref_level=ref_level)


@lowers("sequence_expand_as", lod=None, describe=lambda X, Y: other_rows(X, Y.lod_level))
def _sequence_expand_as(X: Tensor, Y: Ragged) -> Ragged:
    return ops.sequence_expand(X, Y)


def sequence_expand_as(x: Var, y: Var, name: str | None = None) -> Var:
    """Row i of `x` at every step of sequence i of `y`."""
    return apply("sequence_expand_as", {"X": x, "Y": y}, name)


@lowers("sequence_concat", lod=None, describe=lambda X: _fewer_or_more(X[0]))
def _sequence_concat(X: list[Ragged]) -> Ragged:
    return edits.join_sequences(X)


def sequence_concat(input: Sequence[Var], name: str | None = None) -> Var:
    """Sequence i of each input, one after another."""
    return apply("sequence_concat", {"X": as_list(input)}, name)


@lowers("sequence_reverse", outputs="Y", describe=like_x)
def _sequence_reverse(X: Ragged) -> Ragged:
    return edits.reverse_sequences(X)


def sequence_reverse(x: Var, name: str | None = None) -> Var:
    """Each sequence from its end to its start."""
    return apply("sequence_reverse", {"X": x}, name)


@lowers("sequence_slice", lod=None, describe=_fewer_or_more)
def _sequence_slice(X: Ragged, Offset: Tensor, Length: Tensor) -> Ragged:
    return edits.slice_sequences(X, Offset, Length)


def sequence_slice(input: Var, offset: Var, length: Var, name: str | None = None) -> Var:
    """Of sequence i, the `length[i]` steps from `offset[i]` on."""
    return apply("sequence_slice", {"X": input, "Offset": offset, "Length": length}, name)


@lowers("sequence_erase", lod=None, describe=_fewer_or_more)
def _sequence_erase(X: Ragged, *, tokens: Sequence[int] = ()) -> Ragged:
    return edits.erase_from_sequences(X, tokens)


def _reshaped(X: Var, new_dim: int) -> Described:
    return Described((-1, whole_number(new_dim, "new_dim", least=1)), X.dtype, X.lod_level)


@lowers("sequence_reshape", lod=None, describe=_reshaped)
def _sequence_reshape(X: Ragged, *, new_dim: int) -> Ragged:
    return edits.regroup_sequences(X, whole_number(new_dim, "new_dim", least=1))


def sequence_reshape(input: Var, new_dim: int) -> Var:
    """Each sequence's numbers, in rows of `new_dim`."""
    return apply("sequence_reshape", {"X": input}, new_dim=new_dim)


def _padded(X: Var, PadValue: Var, padded_length: int = -1) -> tuple[Described, Described]:
    if PadValue.dtype != X.dtype:
        raise DTypeError(f"got a pad_value of {PadValue.dtype}, but needs the input's {X.dtype}")
    return Described((-1, padded_length, *X.shape[1:]), X.dtype), Described((-1,), "int64")


@lowers("sequence_pad", outputs="Out Length", lod=None, describe=_padded)
def _sequence_pad(X: Ragged, PadValue: Tensor, *, padded_length: int = -1) -> tuple[Tensor, Tensor]:
    return edits.pad_sequences(X, PadValue, None if padded_length == -1 else padded_length), tensor(X.lengths)


def sequence_pad(x: Var, pad_value: Var, maxlen: int | None = None, name: str | None = None) -> tuple[Var, Var]:
    """A batch of (sequences, `maxlen` or the longest, ...), and the lengths. `pad_value` is a number or a step."""
    helper = LayerHelper("sequence_pad", name=name)
    made = helper._apply_all(
        "sequence_pad", {"X": x, "PadValue": pad_value}, padded_length=-1 if maxlen is None else maxlen
    )
    pad_value.stop_gradient = made["Length"][0].stop_gradient = True
    return made["Out"][0], made["Length"][0]


def _unpadded(X: Var, Length: Var) -> Described:
    if len(X.shape) < 2:
        raise ShapeError(f"got the shape {X.shape}, but needs (sequences, steps, ...)")
    return Described((-1, *(X.shape[2:] or [1])), X.dtype, 1)


@lowers("sequence_unpad", lod=None, describe=_unpadded)
def _sequence_unpad(X: Tensor, Length: Tensor) -> Ragged:
    return edits.unpad_sequences(ops.expand_dims(X, -1) if X.ndim == 2 else X, Length)


def sequence_unpad(x: Var, length: Var, name: str | None = None) -> Var:
    """The first `length[i]` steps of each sample i, as sequences."""
    return apply("sequence_unpad", {"X": x, "Length": length}, name)


@lowers("sequence_mask", outputs="Y", lod=None)
def _sequence_mask(X: Tensor, MaxLenTensor: Tensor | None = None, *, out_dtype: int, maxlen: int = -1) -> Tensor:
    longest = ops.cast(ops.max(X), "int64") if MaxLenTensor is None and maxlen < 0 else MaxLenTensor
    times = ops.arange(whole_number(amount(maxlen, longest), "maxlen"))
    return ops.cast(times < ops.expand_dims(X, -1), engine_type(out_dtype))


def sequence_mask(x: Var, maxlen: int | Var | None = None, dtype: Any = "int64", name: str | None = None) -> Var:
    """For each length in `x`, that many ones and then zeros, along a new last axis of `maxlen` or the greatest."""
    variable, number = (maxlen, None) if is_variable(maxlen) else (None, maxlen)
    mask = apply("sequence_mask", {"X": x, "MaxLenTensor": variable}, name, maxlen=number, out_dtype=var_type(dtype))
    mask.stop_gradient = True
    return mask
