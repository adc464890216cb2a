"""Arrays of tensors, in which loops collect their steps. In dygraph mode an array is a Python list."""

# ruff: noqa: E741
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, DTypeError, RangeError, ShapeError
from demitasse.core.tensor import Tensor, tensor
from demitasse.paddle.fluid.catalog.blocks import only_number, passed_on, require_variable
from demitasse.paddle.fluid.catalog.operands import written
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode
from demitasse.paddle.fluid.graph.dtypes import VarType, numpy_type
from demitasse.paddle.fluid.graph.lowering import Described, TensorArray, dense, interprets, lowers
from demitasse.paddle.fluid.graph.operators import Operator
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var
from demitasse.paddle.fluid.running.frame import Frame

__all__ = ["array_length", "array_read", "array_write", "create_array", "is_empty", "tensor_array_to_tensor"]


def create_array(dtype: Any) -> Var:
    """An empty array."""
    return [] if in_dygraph_mode() else _new_array(LayerHelper("array"), dtype)


def _new_array(helper: LayerHelper, dtype: Any) -> Var:
    return helper.create_variable(name=f"{helper.name}.out", dtype=dtype, type=VarType.LOD_TENSOR_ARRAY)


def require_array(array: Any) -> None:
    if not (isinstance(array, list) if in_dygraph_mode() else getattr(array, "type", 0) is VarType.LOD_TENSOR_ARRAY):
        raise DTypeError(f"got {array!r}, but needs an array, such as create_array and array_write give")


def _require_index(i: Var) -> None:
    require_variable(i, "the index")
    if numpy_type(i.dtype).kind != "i":
        raise DTypeError(f"got an index of {numpy_type(i.dtype)}, but needs int64")
    if any(size not in (1, -1) for size in i.shape):
        raise ShapeError(f"got an index of the shape {list(i.shape)}, but needs one number")


def array_write(x: Var, i: Var, array: Var = None) -> Var:
    """Put `x` at place `i` of an array, by default a new one, and return the array."""
    helper = LayerHelper("array_write")
    with helper._blamed():
        require_variable(x, "x")
        _require_index(i)
        if array is None:
            array = [] if in_dygraph_mode() else _new_array(helper, x.dtype)
        require_array(array)
        if in_dygraph_mode():
            if not 0 <= (place := i.numpy().item()) <= len(array):
                raise RangeError(f"got the index {place}, but needs one from 0 to the array's length, {len(array)}")
            array[place : place + 1] = [x]
            return array
    helper.append_op("write_to_array", {"X": x, "I": i}, {"Out": array})
    if x._known:  # an array's shape is that of its items
        array._describe(x._described._replace(type=VarType.LOD_TENSOR_ARRAY))
    return array


@interprets("write_to_array")
def _write_to_array(frame: Frame, op: Operator) -> None:
    (name,), place = op.output("Out"), only_number(frame.read(op.input("I")[0]), "index")
    if place < 0:
        raise RangeError(f"got the index {place}, but needs one of at least 0")
    items = list(frame.read(name))
    items += [None] * (place + 1 - len(items))
    items[place] = passed_on(frame.read(op.input("X")[0]))
    frame.write(name, TensorArray(items))


def array_read(array: Var, i: Var) -> Var:
    """The tensor at place `i`."""
    helper = LayerHelper("array_read")
    with helper._blamed():
        require_array(array)
        _require_index(i)
        if in_dygraph_mode():
            return _item(array, i.numpy().item(), lowest=-len(array))
    return helper._apply("read_from_array", {"X": array, "I": i})


def _item(array: Any, place: int, lowest: int = 0) -> Any:
    if not lowest <= place < len(array):
        raise RangeError(f"got the index {place}, but the array has {len(array)} items")
    if array[place] is None:
        raise ArgumentError(f"nothing has been written to place {place} of the array")
    return array[place]


def items_of(array: TensorArray) -> list[Any]:
    """The items of an array, which must have some, and no gaps."""
    if not array:
        raise ArgumentError("got an empty array, but needs at least one item")
    return [_item(array, place) for place in range(len(array))]


@lowers("read_from_array", lod=None, describe=lambda X, I: X._described._replace(type=VarType.LOD_TENSOR))
def _read_from_array(X: TensorArray, I: Tensor) -> Any:
    return passed_on(_item(X, only_number(I, "index")))


def array_length(array: Var) -> Var:
    """The number of items, as int64; in dygraph mode as a Python number."""
    helper = LayerHelper("array_length")
    with helper._blamed():
        require_array(array)
    if in_dygraph_mode():
        return len(array)
    length = helper._apply("lod_array_length", {"X": array})
    length.stop_gradient = True
    return length


@lowers("lod_array_length", lod=None, describe=lambda X: Described([1], "int64"))
def _lod_array_length(X: TensorArray) -> Tensor:
    return tensor([len(X)], "int64")


def is_empty(x: Var, cond: Var = None) -> Var:
    """Whether a tensor has no elements, such as the ids of a search that has ended. It is written to `cond`."""
    empty = LayerHelper("is_empty")._apply("is_empty", {"X": x}, written(cond))
    empty.stop_gradient = True
    return empty


@lowers("is_empty", lod=None, describe=lambda X: Described([1], "bool"))
def _is_empty(X: Tensor) -> Tensor:
    return tensor([X.size == 0])


def tensor_array_to_tensor(input: Var, axis: int = 1, name: str | None = None, use_stack: bool = False) -> Any:
    """The items joined along `axis`, or stacked along a new one; and each item's size along `axis`."""
    helper = LayerHelper("tensor_array_to_tensor", name=name)
    if not in_dygraph_mode() and isinstance(input, list) and len(input) == 1:
        (input,) = input
    with helper._blamed():
        require_array(input)
    if in_dygraph_mode():
        joined = helper._apply("stack" if use_stack else "concat", {"X": input}, axis=axis)
        sizes = _sizes(input, axis)
        return joined, helper._apply("assign_value", {}, shape=[len(sizes)], dtype=VarType.INT64, int64_values=sizes)
    made = helper._apply_all("tensor_array_to_tensor", {"X": input}, axis=axis, use_stack=use_stack)
    return made["Out"][0], made["OutIndex"][0]


def _sizes(items: list[Any], axis: int) -> list[int]:
    return [x.shape[axis] if -len(x.shape) <= axis < len(x.shape) else 1 for x in items]


def _describe_joined(X: Var, axis: int = 0, use_stack: bool = False) -> tuple[Described, Described]:
    shape, rank = list(X.shape), len(X.shape) + use_stack
    if X._known and not -rank <= axis < rank:
        raise ShapeError(f"got axis={axis}, but the array's items have the shape {X.shape}")
    if X._known:
        shape[axis % rank : axis % rank + (not use_stack)] = [-1]
    return Described(shape if X._known else None, X.dtype), Described([-1], "int32")


@lowers("tensor_array_to_tensor", outputs="Out OutIndex", lod=None, describe=_describe_joined)
def _tensor_array_to_tensor(X: TensorArray, *, axis: int = 0, use_stack: bool = False) -> tuple[Tensor, Tensor]:
    items = list(map(dense, items_of(X)))
    return (ops.stack if use_stack else ops.concatenate)(items, axis), tensor(_sizes(items, axis), "int32")
