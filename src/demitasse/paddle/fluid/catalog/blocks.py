"""What loops and branches share: their conditions, and the operators that run inner blocks."""

from collections.abc import Iterable, Mapping
from typing import Any

from demitasse.core.context import context
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.op import Identity
from demitasse.core.tensor import Tensor
from demitasse.core.wording import a_type
from demitasse.ops.ragged import Ragged
from demitasse.paddle.fluid.graph.arithmetic import Arithmetic
from demitasse.paddle.fluid.graph.blocks import Block
from demitasse.paddle.fluid.graph.defaults import default_main_program, in_dygraph_mode
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.lowering import dense
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var


def static_helper(kind: str, name: str | None, instead: str) -> LayerHelper:
    """The helper of a layer that only a program can have."""
    if in_dygraph_mode():
        raise ArgumentError(f"{kind} builds a block of a program, and dygraph has none: use Python's `{instead}`")
    return LayerHelper(kind, name=name)


def require_variable(x: Any, what: str) -> None:
    if not isinstance(x, Arithmetic):
        raise DTypeError(f"got {a_type(x)} as {what}, but needs a variable")


def require_condition(x: Var, what: str) -> None:
    require_variable(x, what)
    if x.dtype != VarType.BOOL:
        raise DTypeError(f"got {x.dtype} as {what}, but needs a boolean, such as less_than gives")
    if any(size not in (1, -1) for size in x.shape):
        raise ShapeError(
            f"got the shape {list(x.shape)} as {what}, but needs one boolean; use reduce_all or reduce_any"
        )


def require_callable(function: Any, what: str) -> None:
    if not callable(function):
        raise DTypeError(f"got {a_type(function)} as {what}, but needs a function")


def only_number(value: Any, what: str) -> int:
    """The value of an index or a condition, as the program runs."""
    if (x := dense(value, what)).size != 1:
        raise ShapeError(f"got the shape {x.shape} as its {what}, but needs one value")
    return int(x.numpy().item())


def passed_on(value: Any) -> Any:
    """The same value in a tensor of its own, so that it can have, or stop, a gradient of its own."""
    if not context.recording or not isinstance(value, Tensor | Ragged) or dense(value).dtype.kind != "f":
        return value
    return value.with_rows(Identity()(value.rows)) if isinstance(value, Ragged) else Identity()(value)


def copy_into(x: Var, target: Var) -> Var:
    """Assign a tensor or an array."""
    default_main_program().current_block().append_op("assign", {"X": x}, {"Out": target})
    return target


def outer_reads(block: Block) -> list[str]:
    return _outer(block, (name for op in block.ops for name in op.input_arg_names))


def outer_writes(block: Block) -> list[str]:
    return _outer(block, (name for op in block.ops for name in op.output_arg_names))


def _outer(block: Block, names: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if not block.has_var(name)]


def parent_of(block: Block) -> Block:
    return block.program.block(block.parent_idx)


def add_runner(
    type: str, block: Block, inputs: Mapping[str, Any], outputs: Mapping[str, Any], scopes: str, **attrs: Any
) -> None:
    """Add the operator that runs a block. A model file needs a variable for its scopes, in the slot `scopes`."""
    parent = parent_of(block)
    outputs = {**outputs, scopes: parent.create_var(type=VarType.STEP_SCOPES)}
    parent.append_op(type, inputs, outputs, {"sub_block": block, **attrs})


def paired_variables(first: Any, second: Any, what: str) -> list[tuple[Var, Var]]:
    """The variables at the same places of two nests of lists, tuples and dicts."""
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        return [pair for key in first for pair in paired_variables(first[key], second[key], what)]
    if isinstance(first, list | tuple) and isinstance(second, list | tuple) and len(first) == len(second):
        return [pair for a, b in zip(first, second, strict=True) for pair in paired_variables(a, b, what)]
    if any(x is None or isinstance(x, list | tuple | dict) for x in (first, second)):
        raise ArgumentError(f"{what} need the same structure, but one has {first!r} where the other has {second!r}")
    require_variable(first, f"part of {what}")
    require_variable(second, f"part of {what}")
    return [(first, second)]
