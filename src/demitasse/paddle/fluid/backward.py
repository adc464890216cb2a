"""Gradients in a program. One operator stands for the whole backward pass, and defines the names NAME@GRAD."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.rows import Gradient, add_gradients, numbers_of
from demitasse.core.tape import pull_back_rows
from demitasse.core.tensor import Tensor
from demitasse.core.warning import warn
from demitasse.ops.ragged import Ragged
from demitasse.paddle.fluid.graph.blocks import Block
from demitasse.paddle.fluid.graph.dtypes import VarType, numpy_type
from demitasse.paddle.fluid.graph.lowering import TensorArray, dense, interprets
from demitasse.paddle.fluid.graph.operators import Operator, Role, as_list, name_of
from demitasse.paddle.fluid.graph.variables import GRAD, Parameter, Variable
from demitasse.paddle.fluid.running.frame import Frame
from demitasse.paddle.unsupported import NotSupportedError, refusing

__all__ = ["append_backward", "gradients"]
__getattr__ = refusing(__name__, __all__)


def append_backward(
    loss: Variable,
    parameter_list: Iterable[Variable | str] | None = None,
    no_grad_set: Iterable[Variable | str] | None = None,
    callbacks: Any = None,
    checkpoints: Any = None,
) -> list[tuple[Variable, Variable]]:
    """Return each trainable parameter that the loss depends on, with its gradient.

    A run raises if the loss or one of those gradients is not finite. `checkpoints` has no effect.
    """
    if callbacks:
        raise NotSupportedError("append_backward's callbacks are not supported")
    block = _block_of([loss]).program.global_block()
    if any(size not in (1, -1) for size in loss.shape):
        raise ShapeError(
            f"the loss {loss.name} has the shape {loss.shape}, but needs to be one number; use layers.mean"
        )
    chosen = block.all_parameters() if parameter_list is None else [block.var(name_of(p)) for p in parameter_list]
    names = [p.name for p in chosen if getattr(p, "trainable", True)]
    found = _differentiate([loss], [None], no_grad_set, names, checked=True)
    return [(block.var(name), found[name]) for name in names if name in found]


def gradients(
    targets: Any, inputs: Any, target_gradients: Any = None, no_grad_set: Any = None
) -> list[Variable | None]:
    """For each input, the gradient of the sum of the targets, each times its `target_gradients`; or None."""
    targets = as_list(targets)
    seeds = as_list(target_gradients) or [None] * len(targets)
    if len(seeds) != len(targets):
        raise ArgumentError(f"gradients got {len(targets)} targets, but {len(seeds)} target_gradients")
    found = _differentiate(targets, seeds, no_grad_set, [], checked=False)
    return [found.get(name_of(x)) for x in as_list(inputs)]


def _block_of(targets: Sequence[Variable]) -> Block:
    if not targets:
        raise ArgumentError("got nothing to differentiate")
    for target in targets:
        if not isinstance(target, Variable) or numpy_type(target.dtype).kind != "f":
            raise DTypeError(f"got {target!r} to differentiate, but needs a variable of floats")
    block = targets[0].block.program.current_block()  # that of a branch, if each has its own optimizer
    for target in targets:
        block._variable(target)
    return block


def _around(block: Block) -> list[Block]:
    """The block, after those that it is inside."""
    return [block] if block.parent_idx < 0 else [*_around(block.program.block(block.parent_idx)), block]


def _earlier(block: Block) -> list[Operator]:
    return [op for outer in _around(block) for op in outer.ops]


def _computes(op: Operator) -> set[str]:
    """What it writes, other than by an optimizer's update."""
    steps = [step for step in op._with_inner() if "sub_block" not in step.attrs]
    return {name for step in steps if step._role is not Role.OPTIMIZE for name in step.output_arg_names}


def _upstream(block: Block, targets: Iterable[str], passing: set[str]) -> set[str]:
    """The targets, and the variables among `passing` that they depend on through others of those."""
    found = set(targets)
    for op in reversed(_earlier(block)):
        if _computes(op) & found:
            found |= op._reads() & passing
    return found


def _warn_of_accumulators(
    block: Block, targets: list[str], floats: set[str], stopped: set[str], lost: set[str]
) -> None:
    """A constant has `stop_gradient`, and keeps it when a loop or a branch writes to it."""
    constants = {name for op in _earlier(block) if op.type.startswith("fill_constant") for name in op._writes()}
    written = {name for op in _earlier(block) if "sub_block" in op.attrs for name in op._writes()}
    if lost and (accumulators := constants & written & stopped & floats):
        found = _upstream(block, targets, floats - stopped | accumulators)
        if lost & found:
            message = f"{', '.join(sorted(lost & found))} will not be trained: the gradient stops at "
            message += f"{', '.join(sorted(accumulators & found))}, which starts as a constant"
            warn(f"{message}. Set its stop_gradient to False")


def _differentiate(
    targets: Sequence[Variable],
    seeds: Sequence[Variable | None],
    no_grad_set: Any,
    parameters: list[str],
    checked: bool,
) -> dict[str, Variable]:
    block, excluded = _block_of(targets), set(map(name_of, as_list(no_grad_set)))
    program, names = block.program, [target.name for target in targets]
    variables = {variable.name: variable for variable in reversed(list(program.list_vars()))}  # outer ones win
    stopped = {name for name, variable in variables.items() if variable.stop_gradient or name in excluded} - set(names)
    floats = {name for name, variable in variables.items() if numpy_type(variable.dtype).kind == "f"}
    reached, connected = _upstream(block, names, floats - stopped), _upstream(block, names, set(variables))
    _warn_of_accumulators(block, names, floats - excluded, stopped, set(parameters) - reached)
    sources = [
        x for outer in _around(block) for x in outer.vars.values() if x.name in reached and x.type is VarType.LOD_TENSOR
    ]
    found = {x.name: _gradient_variable(x) for x in sources}
    used = set().union(*(op._reads() for op in _earlier(block)))
    updated = set().union(*(op._writes() - _computes(op) for op in _earlier(block)))  # no gradient passes an update
    inputs = {"Targets": targets, "Seeds": [seed for seed in seeds if seed is not None], "X": sources}
    attrs = {
        "seeded": [seed is not None for seed in seeds],
        "stopped": sorted((stopped | updated - set(names)) & floats & connected),
        "checked": [name for name in (*names, *parameters) if checked and name in reached],
        "reached": sorted(name for name in connected if isinstance(variables[name], Parameter)),
        "unreached": [name for name in parameters if name in used - connected - stopped],
    }
    with program._adding_to(block, Role.BACKWARD):
        block.append_op("backward", inputs, {"Out": list(found.values())}, attrs)
    return found


def _gradient_variable(x: Variable) -> Variable:
    """A second backward pass through a variable needs another name for its gradient."""
    name, count = x.name + GRAD, 0
    while x.block.has_var(name):
        name, count = f"{x.name}{GRAD}_{count}", count + 1
    return x.block.create_var(name, **x._described._asdict())


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, TensorArray):
        return [x for item in value for x in _tensors_in(item)]
    return [dense(value)] if isinstance(value, Tensor | Ragged) else []


def _versions(frame: Frame, name: str, value: Any, is_updated: bool) -> list[Any]:
    """What NAME@GRAD may be for. The loss may have read a value of the scope that the run has since replaced."""
    if name in frame.first or name not in frame.history:
        return [dense(value)]
    stored, written = frame.scope._variable(name), _tensors_in(TensorArray(frame.history[name]))
    return [*([] if stored is None else [stored]), *(written if is_updated else written[:1])]


@interprets("backward")
def _backward(frame: Frame, op: Operator) -> None:
    targets, given = [dense(frame.read(name)) for name in op.input("Targets")], iter(op.input("Seeds"))
    seeds = [
        dense(frame.read(next(given))) if seeded else ops.ones(*y.spec)
        for y, seeded in zip(targets, op.attrs["seeded"], strict=True)
    ]
    checked = set(op.attrs["checked"])
    if checked:
        if targets[0].size != 1:
            raise ShapeError(f"the loss has the shape {targets[0].shape}, but needs to be one number; use layers.mean")
        ops.check_finite(targets[0], "the loss")
    pairs = [pair for pair in zip(op.input("X"), op.output("Out"), strict=True) if pair[1] in frame.wanted]
    pairs = [(name, gradient_name) for name, gradient_name in pairs if frame.has(name)]
    values = [frame.first[name] if name in frame.first else frame.read(name) for name, _ in pairs]
    stopped = [x for name in op.attrs["stopped"] for value in frame.history.get(name, ()) for x in _tensors_in(value)]
    versions = [
        _versions(frame, name, x, name in op.attrs["stopped"]) for (name, _), x in zip(pairs, values, strict=True)
    ]
    found = iter(pull_back_rows(targets, seeds, [x for each in versions for x in each], stopped))
    gradients: dict[str, Gradient] = {}
    for (name, _), value, each in zip(pairs, values, versions, strict=True):
        parts = [part for part in itertools.islice(found, len(each)) if part is not None]
        parts = parts if name in op.attrs["stopped"] else parts[:1]  # unless an update cut it, the first has the rest
        gradients[name] = functools.reduce(add_gradients, parts) if parts else ops.zeros(*dense(value).spec)
        if name in checked:
            ops.check_finite(numbers_of(gradients[name]), f"the gradient of {name}")
    frame.over_ranks(op, gradients, dict(zip(gradients, values, strict=True)))
    for (_, gradient_name), value, gradient in zip(pairs, values, gradients.values(), strict=True):
        frame.write(gradient_name, value.with_rows(dense(gradient)) if isinstance(value, Ragged) else gradient)
