"""The operators behind branches.

Reading a condition ends a trace, and with it the hope of one plan. So while a program is traced, a branch of a few
small, pure operators, as in a learning-rate schedule, is computed in any case, and `where` decides if it counts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from demitasse import ops
from demitasse.core.context import context
from demitasse.core.errors import DemitasseError, RangeError
from demitasse.core.tensor import Tensor
from demitasse.paddle.fluid.catalog.blocks import add_runner, only_number, outer_reads, outer_writes, passed_on
from demitasse.paddle.fluid.graph.blocks import Block
from demitasse.paddle.fluid.graph.defaults import default_main_program
from demitasse.paddle.fluid.graph.dtypes import numpy_type
from demitasse.paddle.fluid.graph.lowering import dense, interprets
from demitasse.paddle.fluid.graph.operators import Operator
from demitasse.paddle.fluid.layer_helper import Var
from demitasse.paddle.fluid.running.frame import Frame

_MOST_ELEMENTS = 4096  # of a value that a branch takes or gives, if it is to be computed in any case

# Operators that no value can make raise; and those that a zero or a negative number could, if it is an integer.
_PURE = frozenset(
    "abs assign assign_value cast ceil clip conditional_block cos elementwise_add elementwise_max elementwise_min "  # noqa: SIM905
    "elementwise_mul elementwise_sub equal exp fill_constant floor greater_equal greater_than increment less_equal "
    "less_than log logical_and logical_not logical_or logical_xor mean not_equal reciprocal reduce_max reduce_mean "
    "reduce_min reduce_sum relu round rsqrt scale select_input sigmoid sign sin sqrt square sum tanh".split()
)
_PURE_ON_FLOATS = frozenset({"elementwise_div", "elementwise_floordiv", "elementwise_mod", "elementwise_pow", "pow"})


@contextmanager
def conditional_block(condition: Var, is_scalar_condition: bool = True) -> Iterator[Block]:
    """Layers that run if the condition holds, or with `is_scalar_condition` off, if it has any elements."""
    with default_main_program()._inner_block() as block:
        yield block
    inputs, outputs = {"Cond": condition, "Input": outer_reads(block)}, {"Out": outer_writes(block)}
    add_runner("conditional_block", block, inputs, outputs, "Scope", is_scalar_condition=is_scalar_condition)


@interprets("conditional_block", "conditional_block_infer")
def _conditional_block(frame: Frame, op: Operator) -> None:
    conditions = [dense(frame.read(name), "condition") for name in op.input("Cond")]
    if not op.attrs.get("is_scalar_condition"):
        runs = all(condition.size for condition in conditions)
    elif _is_traced(conditions[0]) and (results := _results_in_any_case(frame, op, conditions[0])) is not None:
        for name, value in results.items():
            frame.write(name, value)
        return
    else:
        runs = bool(only_number(conditions[0], "condition"))
    if runs:
        frame.run_block(op.attrs["sub_block"])


def _is_traced(condition: Tensor) -> bool:
    return context.trace is not None and condition._value.array is None and condition.size == 1


def _is_small(value: Any) -> bool:
    return isinstance(value, Tensor) and value.size <= _MOST_ELEMENTS


def _is_pure(op: Operator) -> bool:
    if op.type in _PURE_ON_FLOATS:
        return numpy_type(op.block._var_recursive(op.input("X")[0]).dtype).kind == "f"
    return op.type in _PURE


def _results_in_any_case(frame: Frame, op: Operator, condition: Tensor) -> dict[str, Tensor] | None:
    """The values of what a branch writes, whether it holds or not; or None if the condition has to be read."""
    block, holds = op.attrs["sub_block"], ops.reshape(condition, [1])
    reads = {name: frame.read(name) for name in outer_reads(block) if frame.has(name)}
    before = {name: frame.read(name) if frame.has(name) else None for name in outer_writes(block)}
    # Only these may stay without a value, since `select_input` does not use them unless the branch holds.
    selected = {name for other in op.block.ops if other.type == "select_input" for name in other.input("X")}
    if not all(map(_is_pure, op._with_inner())) or not all(map(_is_small, reads.values())):
        return None
    if not all(name in selected if old is None else _is_small(old) for name, old in before.items()):
        return None
    trial = frame.tentative(op._writes())
    for name, x in reads.items():
        if context.recording and x.dtype.kind == "f":  # an idle branch's gradient is 0 times what may be infinite
            trial.values[name] = ops.where(holds, x, ops.stop_gradient(x))
    try:
        trial.run_block(block)
        after = {name: trial.read(name) for name in before}
    except DemitasseError:
        return None  # it is an error only if the branch holds
    if not all(
        _is_small(after[name]) and (old is None or old.spec == after[name].spec) for name, old in before.items()
    ):
        return None
    return {name: after[name] if old is None else ops.where(holds, after[name], old) for name, old in before.items()}


@interprets("select_input")
def _select_input(frame: Frame, op: Operator) -> None:
    names, mask = op.input("X"), dense(frame.read(op.input("Mask")[0]), "mask")
    options = [frame.read(name) for name in names if frame.has(name)] if _is_traced(mask) else []
    if len(options) == len(names) == 2 and all(map(_is_small, options)) and options[0].spec == options[1].spec:
        chosen = ops.where(ops.reshape(mask, [1]) == 0, *options)
    elif 0 <= (place := only_number(mask, "mask")) < len(names):
        chosen = passed_on(frame.read(names[place]))
    else:
        raise RangeError(f"got the mask {place}, but has {len(names)} inputs")
    frame.write(op.output("Out")[0], chosen)
