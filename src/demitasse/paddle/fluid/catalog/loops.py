"""Loops that run while a condition holds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from demitasse.core import tree
from demitasse.core.context import context
from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.wording import a_type
from demitasse.paddle.fluid.catalog.blocks import (
    add_runner,
    copy_into,
    only_number,
    outer_reads,
    outer_writes,
    paired_variables,
    require_callable,
    require_condition,
    static_helper,
)
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode
from demitasse.paddle.fluid.graph.lowering import interprets
from demitasse.paddle.fluid.graph.operators import Operator, as_list
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var
from demitasse.paddle.fluid.running.frame import Frame

__all__ = ["While", "while_loop"]

_MOST_UNROLLED = 10_000  # ops that a loop may add to a plan; more would take longer to compile than they save


class While:
    """Runs the layers of `with loop.block():` for as long as `cond` is true. They must write to `cond`."""

    def __init__(self, cond: Var, is_test: bool = False, name: str | None = None) -> None:
        self.helper = static_helper("while", name, "while")
        with self.helper._blamed():
            require_condition(cond, "cond")
        self.cond_var, self.is_test = cond, bool(is_test)

    @contextmanager
    def block(self) -> Iterator[None]:
        """The loop's body."""
        with self.helper.main_program._inner_block() as body:
            yield
        inputs = {"X": outer_reads(body), "Condition": self.cond_var}
        add_runner("while", body, inputs, {"Out": outer_writes(body)}, "StepScopes", is_test=self.is_test)


@interprets("while")
def _while(frame: Frame, op: Operator) -> None:
    """A loop whose count is a constant is unrolled into the plan. Reading any other condition ends the trace."""
    (condition,), body = op.input("Condition"), op.attrs["sub_block"]
    can_end, start = condition in outer_writes(body), len(context.trace.nodes) if context.trace else 0
    while only_number(frame.read(condition), "condition"):
        if not can_end:
            raise ArgumentError(f"it would never end: nothing in it writes to {condition}; see less_than's `cond`")
        frame.run_block(body)
        if context.trace and len(context.trace.nodes) > start + _MOST_UNROLLED:
            context.trace.abandon(None)


def while_loop(
    cond: Callable[..., Var],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> Any:
    """While `cond(*loop_vars)`, set `loop_vars` to `body(*loop_vars)`; then return them.

    They may be nested in lists, tuples and dicts. In a program they are written in place.
    """
    helper = LayerHelper("while_loop", name=name)
    with helper._blamed():
        require_callable(cond, "cond")
        require_callable(body, "body")
        if not isinstance(loop_vars, list | tuple):
            raise DTypeError(f"got {a_type(loop_vars)} as loop_vars, but needs a list")
        if not loop_vars:
            raise ArgumentError("got no loop_vars, but needs at least one")

    def test(values: Sequence[Any]) -> Var:
        going = cond(*values)
        with helper._blamed():
            require_condition(going, "what cond returns")
        return going

    def step(values: Sequence[Any]) -> Sequence[Any]:
        results = body(*values)
        results = results if isinstance(results, list | tuple) else as_list(results)
        if len(results) != len(values):
            with helper._blamed():
                raise ArgumentError(f"body returned {len(results)} values, but there are {len(values)} loop_vars")
        return results

    if in_dygraph_mode():
        while test(loop_vars).numpy().item():
            loop_vars = step(loop_vars)
        return loop_vars
    going = test(loop_vars)
    with While(going, is_test, name).block():
        leaves, structure = tree.flatten(loop_vars, lambda item: not isinstance(item, list | tuple | dict))
        results = step(tree.unflatten(structure, iter(leaves)))  # the body may change the lists and dicts that it gets
        with helper._blamed():
            pairs = paired_variables(results, loop_vars, "what body returns and loop_vars")
        _assign_at_once(helper, [*pairs, (test(results), going)])
    return loop_vars


def _assign_at_once(helper: LayerHelper, pairs: Sequence[tuple[Var, Var]]) -> None:
    """Sources that are also targets are copied first, so that a swap works."""
    pairs = [(x, target) for x, target in pairs if x.name != target.name]
    targets = {target.name for _, target in pairs}
    sources = [
        copy_into(x, helper.create_variable_for_type_inference(x.dtype)) if x.name in targets else x for x, _ in pairs
    ]
    for x, (_, target) in zip(sources, pairs, strict=True):
        copy_into(x, target)
