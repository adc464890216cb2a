"""Entering dygraph mode, and its gradients."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from demitasse.core.context import context, locating
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.graph import Value
from demitasse.core.rows import whole
from demitasse.core.tensor import Tensor, as_array, tensor
from demitasse.core.wording import a_type
from demitasse.paddle.fluid import unique_name
from demitasse.paddle.fluid.dygraph import tape
from demitasse.paddle.fluid.dygraph.tracer import Tracer
from demitasse.paddle.fluid.dygraph.variables import VarBase, detached
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode, mode, program_guard
from demitasse.paddle.fluid.graph.operators import as_list
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.fluid.running.places import Place, default_place, require_place, running_at
from demitasse.paddle.unsupported import NotSupportedError, refusing

__all__ = ["disable_dygraph", "enable_dygraph", "enabled", "grad", "guard", "no_grad", "to_variable"]
__getattr__ = refusing(__name__, __all__)

enabled = in_dygraph_mode
_entered: list[ExitStack] = []  # by `enable_dygraph`


@contextmanager
def guard(place: Place | None = None) -> Iterator[None]:
    """Within the block, layers compute at once, and automatic names count from 0."""
    require_place(place, "dygraph.guard")
    with program_guard(Program(), Program()), unique_name.guard(), running_at(place or default_place()):
        before, mode.tracer = mode.tracer, Tracer()
        try:
            yield
        finally:
            mode.tracer = before


def enable_dygraph(place: Place | None = None) -> None:
    """Like `guard`, until `disable_dygraph`."""
    if not _entered:
        stack = ExitStack()
        stack.enter_context(guard(place))
        _entered.append(stack)


def disable_dygraph() -> None:
    """Undo `enable_dygraph`."""
    if _entered:
        _entered.pop().close()


def require_dygraph(who: str) -> None:
    if mode.tracer is None:
        raise ArgumentError(f"{who} needs dygraph mode; call it within fluid.dygraph.guard()")


@contextmanager
def _not_training() -> Iterator[None]:
    tracer = mode.tracer or Tracer()
    before, tracer._train_mode = tracer._train_mode, False
    try:
        yield
    finally:
        tracer._train_mode = before


def no_grad(func: Callable[..., Any] | None = None) -> Any:
    """A block, or a decorator, within which nothing is recorded. As after `eval()`, `layers.dropout` drops nothing."""
    return _not_training() if func is None else functools.wraps(func)(_not_training()(func))


def to_variable(value: Any, name: str | None = None, zero_copy: bool | None = None) -> Any:
    """A variable with an array's values and type, and `stop_gradient` set. Only with `zero_copy` is memory shared."""
    require_dygraph("to_variable")
    if isinstance(value, Variable):
        return value
    with locating("to_variable"):
        if not isinstance(value, np.ndarray):
            raise DTypeError(f"got {a_type(value)}, but needs a NumPy array")
        return VarBase(Tensor(Value.of(as_array(value, copy=None if zero_copy else True))), name)


def _listed(given: Any, what: str) -> list[VarBase]:
    for x in (variables := as_list(given)):
        if not isinstance(x, VarBase):
            raise DTypeError(f"got {a_type(x)} in {what}, but needs variables")
    return variables


def _seed(output: VarBase, given: VarBase | None) -> Tensor:
    if given is None:
        return tensor(np.ones(*output._spec))
    if given.shape != output.shape:
        raise ShapeError(f"got grad_outputs of the shape {given.shape} for an output of {output.shape}")
    return given._rows()


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Any = None,
    backward_strategy: Any = None,
) -> list[VarBase | None]:
    """The gradient of the outputs' sum, weighted by `grad_outputs`, for each input. No `gradient()` changes.

    With `create_graph`, the results can be differentiated in their turn.
    """
    require_dygraph("grad")
    with locating("grad"):
        if not only_inputs:
            raise NotSupportedError("only_inputs=False is not supported; call backward() to reach every variable")
        outputs, inputs = _listed(outputs, "outputs"), _listed(inputs, "inputs")
        given = as_list(grad_outputs) or [None] * len(outputs)
        _listed([x for x in given if x is not None], "grad_outputs")
        if not outputs or not inputs or len(given) != len(outputs):
            counts = f"{len(outputs)} outputs, {len(given)} grad_outputs and {len(inputs)} inputs"
            raise ArgumentError(f"got {counts}, but needs some of each, and as many of the first two")
        ends = [y._rows() for y in outputs]
        if context.trace and mode.tracer.step:
            mode.tracer.step.note_grad(ends)
        calls = tape.calls_behind(ends)
        barriers = [x._rows() for x in _listed(no_grad_vars, "no_grad_vars") if all(x is not y for y in inputs)]
        seeds = list(map(_seed, outputs, given))
        wrt = [x._rows() for x in inputs]
        found = tape.differentiate(ends, seeds, wrt, calls, stopped=barriers, recorded=create_graph)
        found = [g if x._wants_gradient else None for x, g in zip(inputs, found, strict=True)]
        for place, gradient in enumerate(found):
            if gradient is None and not allow_unused:
                cure = "set its stop_gradient to False before using it, or pass allow_unused=True to get None"
                raise ArgumentError(f"no gradient reaches input {place}; {cure}")
        if not (create_graph if retain_graph is None else retain_graph):
            tape.free(tape.leading_from(wrt, calls))
        return [None if g is None else _result(whole(g), create_graph) for g in found]


def _result(gradient: Tensor, recorded: bool) -> VarBase:
    made = VarBase(gradient if recorded and gradient._origin else detached(gradient))
    made.stop_gradient = not recorded
    return made
