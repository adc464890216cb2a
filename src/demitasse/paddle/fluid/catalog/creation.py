"""Layers that make tensors: constants, copies and ranges."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.spec import is_whole
from demitasse.core.tensor import Tensor, tensor
from demitasse.core.wording import a_type
from demitasse.ops.ragged import Ragged
from demitasse.ops.rules import resolve_axis, whole_number
from demitasse.paddle.fluid.catalog.amounts import amount, amounts, is_variable, passed
from demitasse.paddle.fluid.catalog.operands import alike, single, written
from demitasse.paddle.fluid.graph.dtypes import engine_type, numpy_type, var_type
from demitasse.paddle.fluid.graph.lowering import Described, Long, dense, lowers, numbers
from demitasse.paddle.fluid.initializer import values_attribute
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = [
    "assign",
    "cast",
    "eye",
    "fill_constant",
    "fill_constant_batch_size_like",
    "linspace",
    "ones",
    "ones_like",
    "range",
    "zeros",
    "zeros_like",
]


def _constant(variable: Var) -> Var:
    variable.stop_gradient = True
    return variable


def given_shape(shape: Sequence[int], whole: Tensor | None = None, each: list[Tensor] | None = None) -> list[int]:
    """The shape of a new tensor, from an attribute or from tensors."""
    shape = amounts(shape, whole, each)
    if any(size < 0 for size in shape):
        cure = "take an unknown size from layers.shape, or use a layer named *_batch_size_like"
        raise ShapeError(f"got the shape {list(shape)}, but needs sizes of at least 0; {cure}")
    return list(shape) or [1]


def batch_shape(like: Tensor, shape: Sequence[int], input_dim_idx: int, output_dim_idx: int) -> list[int]:
    """`shape`, with one of its sizes taken from a tensor."""
    sizes = list(shape)
    size = like.shape[resolve_axis(input_dim_idx, like.ndim, "input_dim_idx")]
    sizes[resolve_axis(output_dim_idx, len(sizes), "output_dim_idx")] = size
    return given_shape(sizes)


def value_attributes(value: Any, dtype: Any) -> dict[str, Any]:
    """A file holds `value` as a float32, so the text has the exact number."""
    try:
        exact = int(value) if numpy_type(dtype).kind == "i" else float(value)
        return {"value": float(value), "str_value": str(exact)}
    except (TypeError, ValueError, OverflowError):
        raise ArgumentError(f"got value={value!r}, but needs a number of type {numpy_type(dtype)}") from None


def _filled(shape: Sequence[int], dtype: Any, value: float, text: str = "") -> Tensor:
    dtype = engine_type(dtype)
    if dtype.kind == "i":
        value = int(text) if text.lstrip("-").isdigit() else int(float(text or value))
    else:
        value = bool(float(text or value)) if dtype.kind == "b" else float(text or value)
    return tensor([value], dtype) if list(shape) == [1] else ops.full(shape, value, dtype)  # one number needs no op


def fill_constant(shape: Any, dtype: Any, value: Any, force_cpu: bool = False, out: Var = None) -> Var:
    """A tensor with `value` everywhere. The value, the shape or any of its sizes may be a variable."""
    helper = LayerHelper("fill_constant")
    inputs, sizes = passed(helper, shape, "ShapeTensor", "ShapeTensorList")
    with helper._blamed():
        kind = var_type(dtype)
        if out is not None and out.dtype != kind:
            raise DTypeError(f"got an `out` of type {numpy_type(out.dtype)}, but needs {numpy_type(kind)}")
        attrs = {} if is_variable(value) else value_attributes(value, kind)
    if is_variable(value):
        inputs["ValueTensor"] = value
    outputs = written(out)
    return _constant(
        helper._apply("fill_constant", inputs, outputs, shape=sizes, dtype=kind, force_cpu=force_cpu, **attrs)
    )


@lowers("fill_constant", lod=None)
def _fill_constant(
    ValueTensor: Tensor | None = None,
    ShapeTensor: Tensor | None = None,
    ShapeTensorList: list[Tensor] | None = None,
    *,
    dtype: int = 5,
    shape: Sequence[Long] = (),
    value: float = 0.0,
    str_value: str = "",
) -> Tensor:
    shape = given_shape(shape, ShapeTensor, ShapeTensorList)
    if ValueTensor is None:
        return _filled(shape, dtype, value, str_value)
    return ops.broadcast_to(ops.cast(single(ValueTensor, "value"), engine_type(dtype)), shape)


def fill_constant_batch_size_like(
    input: Var,
    shape: Sequence[int],
    dtype: Any,
    value: float,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    force_cpu: bool = False,
) -> Var:
    """Like `fill_constant`, with one size taken from `input`: for its rows under a LoD, the number of sequences."""
    helper = LayerHelper("fill_constant_batch_size_like")
    with helper._blamed():
        attrs = {"shape": shape, "dtype": var_type(dtype), "force_cpu": force_cpu, **value_attributes(value, dtype)}
    attrs |= {"input_dim_idx": input_dim_idx, "output_dim_idx": output_dim_idx}
    return _constant(helper._apply(helper.layer_type, {"Input": input}, **attrs))


@lowers("fill_constant_batch_size_like", lod=None)
def _fill_constant_batch_size_like(
    Input: Any,
    *,
    shape: Sequence[int],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    dtype: int = 5,
    value: float = 0.0,
    str_value: str = "",
) -> Tensor:
    sizes = batch_shape(dense(Input), shape, input_dim_idx, output_dim_idx)
    if isinstance(Input, Ragged) and input_dim_idx == 0:
        sizes[output_dim_idx] = len(Input.offsets[-1]) - 1
    return _filled(sizes, dtype, value, str_value)


def zeros(shape: Any, dtype: Any, force_cpu: bool = False) -> Var:
    """A tensor of zeros."""
    return fill_constant(shape, dtype, 0, force_cpu)


def ones(shape: Any, dtype: Any, force_cpu: bool = False) -> Var:
    """A tensor of ones."""
    return fill_constant(shape, dtype, 1, force_cpu)


def zeros_like(x: Var, out: Var = None) -> Var:
    """Zeros with the shape, type and LoD of `x`."""
    return _constant(LayerHelper("zeros_like")._apply("fill_zeros_like", {"X": x}, written(out)))


def ones_like(x: Var, out: Var = None) -> Var:
    """Ones with the shape, type and LoD of `x`."""
    return LayerHelper("ones_like")._apply("fill_any_like", {"X": x}, written(out), value=1.0)


@lowers("fill_zeros_like", "fill_any_like")
def _fill_like(X: Tensor, *, value: float = 0.0, dtype: int = -1) -> Tensor:
    return _filled(X.shape, X.dtype if dtype < 0 else dtype, value)


def assign(input: Any, output: Var = None) -> Var:
    """A copy of a variable or of a NumPy array, written to `output` if that is given."""
    helper = LayerHelper("assign")
    if is_variable(input):
        return helper._apply("assign", {"X": input}, written(output))
    with helper._blamed():
        if not isinstance(input, np.ndarray):
            raise DTypeError(f"got {a_type(input)}, but needs a variable or a NumPy array")
        attrs = {"dtype": var_type(input.dtype), "shape": input.shape, **values_attribute(input)}
    return helper._apply("assign_value", {}, written(output), **attrs)


@lowers("assign", describe=lambda X: X._described)
def _assign(X: Any) -> Any:
    return X


@lowers("assign_value")
def _assign_value(
    *,
    shape: Sequence[int],
    dtype: int,
    bool_values: Sequence[int] = (),
    fp32_values: Sequence[float] = (),
    int32_values: Sequence[int] = (),
    int64_values: Sequence[Long] = (),
) -> Tensor:
    values = max(bool_values, fp32_values, int32_values, int64_values, key=len)
    if len(values) != math.prod(shape):
        raise ShapeError(f"got {len(values)} values, but the shape {list(shape)} needs {math.prod(shape)}")
    return tensor(np.asarray(values, engine_type(dtype)).reshape(shape or [1]))


def cast(x: Var, dtype: Any) -> Var:
    """Convert to another type. Floats become integers by dropping their fractions."""
    return apply("cast", {"X": x}, **cast_attributes(x, dtype))


def cast_attributes(x: Var, dtype: Any) -> dict[str, Any]:
    return {"in_dtype": x.dtype if is_variable(x) else None, "out_dtype": var_type(dtype)}


@lowers("cast")
def _cast(X: Tensor, *, out_dtype: int, in_dtype: int = -1) -> Tensor:
    return ops.cast(X, engine_type(out_dtype))


def eye(
    num_rows: int, num_columns: int | None = None, batch_shape: Sequence[int] | None = None, dtype: Any = "float32"
) -> Var:
    """Ones on the diagonal and zeros elsewhere, repeated over the leading axes `batch_shape`."""
    helper = LayerHelper("eye")
    with helper._blamed():
        rows = whole_number(num_rows, "num_rows")
        columns = rows if num_columns is None else whole_number(num_columns, "num_columns")
        counts = [whole_number(count, "batch_shape", 1) for count in batch_shape or ()]
    made = _constant(helper._apply("eye", {}, num_rows=rows, num_columns=columns, dtype=var_type(dtype)))
    for count in reversed(counts):
        made = apply("stack", {"X": [made] * count}, axis=0)
    return made


@lowers("eye")
def _eye(*, num_rows: Long, num_columns: Long = -1, dtype: int = 5) -> Tensor:
    columns = ops.arange(num_rows if num_columns < 0 else num_columns)
    return ops.cast(ops.expand_dims(ops.arange(num_rows), 1) == columns, engine_type(dtype))


def _as_variable(value: Any, dtype: Any) -> Var:
    if not is_variable(value):
        return fill_constant([1], dtype, value)
    return value if value.dtype == var_type(dtype) else cast(value, dtype)


def range(start: Any, end: Any, step: Any, dtype: Any) -> Var:
    """start, start + step, ... up to but not including `end`. Each may be a variable."""
    inputs = {"Start": start, "End": end, "Step": step}
    return _constant(apply("range", {slot: _as_variable(value, dtype) for slot, value in inputs.items()}))


@lowers("range", lod=None, describe=lambda Start, End, Step: Described([-1], Start.dtype))
def _range(Start: Tensor, End: Tensor, Step: Tensor) -> Tensor:
    bounds = alike([single(Start, "start"), single(End, "end"), single(Step, "step")])
    start, end, step = (numbers(x)[0] for x in bounds)
    if not step or (end - start) * step < 0:
        raise ArgumentError(f"got the step {step}, which does not lead from {start} to {end}")
    # The count is rounded in the numbers' own type: from 0 to 0.3 by 0.1 is three numbers in float32.
    count = -((start - end) // step) if is_whole(step) else math.ceil(numbers((bounds[1] - bounds[0]) / bounds[2])[0])
    return bounds[0] + ops.cast(ops.arange(count), Start.dtype) * bounds[2]


def linspace(start: Any, stop: Any, num: Any, dtype: Any) -> Var:
    """`num` evenly spaced numbers from `start` to `stop`, both included. Each argument may be a variable."""
    inputs = {"Start": _as_variable(start, dtype), "Stop": _as_variable(stop, dtype), "Num": _as_variable(num, "int32")}
    return apply("linspace", inputs)


@lowers("linspace", lod=None, describe=lambda Start, Stop, Num: Described([-1], Start.dtype))
def _linspace(Start: Tensor, Stop: Tensor, Num: Tensor) -> Tensor:
    count = whole_number(amount(0, Num), "num", 1)
    start, stop = (ops.cast(x, "float64") for x in (single(Start, "start"), single(Stop, "stop")))
    return ops.cast(start + (stop - start) * ops.arange(count) / max(count - 1, 1), Start.dtype)
