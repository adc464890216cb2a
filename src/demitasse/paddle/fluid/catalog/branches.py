"""Branches: layers that run only if a condition holds."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from demitasse.core import tree
from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.spec import is_whole
from demitasse.paddle.fluid.catalog.blocks import (
    copy_into,
    paired_variables,
    parent_of,
    require_callable,
    require_condition,
    require_variable,
    static_helper,
)
from demitasse.paddle.fluid.catalog.conditional import conditional_block
from demitasse.paddle.fluid.catalog.creation import cast
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode
from demitasse.paddle.fluid.graph.dtypes import numpy_type
from demitasse.paddle.fluid.graph.lowering import Described
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = ["Switch", "case", "cond", "switch_case"]

Branch = Callable[[], Any]


def _is_leaf(item: Any) -> bool:
    return item is not None and not isinstance(item, list | tuple | dict)


def _not(x: Var) -> Var:
    return apply("logical_not", {"X": x})


def cond(pred: Var, true_fn: Branch | None = None, false_fn: Branch | None = None, name: str | None = None) -> Any:
    """What `true_fn()` returns if `pred` holds, or else what `false_fn()` does: variables, nested alike, or None."""
    helper = LayerHelper("cond", name=name)
    with helper._blamed():
        require_condition(pred, "pred")
        for what, function in (("true_fn", true_fn), ("false_fn", false_fn)):
            if function is not None:
                require_callable(function, what)
    if in_dygraph_mode():
        chosen = true_fn if pred.numpy().item() else false_fn
        return None if chosen is None else chosen()
    if_true = None if true_fn is None else _branch(helper, pred, true_fn)
    if_false = None if false_fn is None else _branch(helper, _not(pred), false_fn)
    if if_true is None and if_false is None:
        return None
    with helper._blamed():
        pairs = paired_variables(if_false, if_true, "what false_fn and true_fn return")
    mask = cast(pred, "int32")
    return tree.unflatten(tree.flatten(if_false, _is_leaf)[1], (_select(helper, pair, mask) for pair in pairs))


def _branch(helper: LayerHelper, condition: Var, function: Branch) -> Any:
    """Build a branch, and return its results in variables of the block around it."""
    with conditional_block(condition) as block:
        results, structure = tree.flatten(function(), _is_leaf)
        with helper._blamed():
            for x in results:
                require_variable(x, "a branch's result")
        return tree.unflatten(structure, (copy_into(x, parent_of(block).create_var()) for x in results))


def _select(helper: LayerHelper, options: tuple[Var, Var], mask: Var) -> Var:
    a, b = options
    shape = None  # what both agree on
    if a._known and b._known and len(a.shape) == len(b.shape):
        shape = [m if m == n else -1 for m, n in zip(a.shape, b.shape, strict=True)]
    chosen = helper.create_variable_for_type_inference(a.dtype)
    chosen._describe(Described(shape, a.dtype, max(a.lod_level, b.lod_level), a.type))
    helper.append_op("select_input", {"X": options, "Mask": mask}, {"Out": chosen})
    return chosen


def _pairs(given: Any, what: str) -> list[tuple[Any, Branch]]:
    if not isinstance(given, list | tuple) or not all(isinstance(x, tuple) and len(x) == 2 for x in given):
        raise DTypeError(f"got {given!r}, but needs a list of tuples ({what}, function)")
    for _, function in given:
        require_callable(function, "a branch")
    return list(given)


def _with_default(pairs: list[tuple[Any, Branch]], default: Branch | None) -> tuple[list[tuple[Any, Branch]], Branch]:
    if default is not None:
        require_callable(default, "default")
        return pairs, default
    if not pairs:
        raise ArgumentError("got no branches, but needs at least one")
    return pairs[:-1], pairs[-1][1]


def _first_that_holds(pairs: Sequence[tuple[Var, Branch]], otherwise: Branch) -> Any:
    for pred, function in reversed(pairs):
        otherwise = functools.partial(cond, pred, function, otherwise)
    return otherwise()


def case(pred_fn_pairs: Sequence[tuple[Var, Branch]], default: Branch | None = None, name: str | None = None) -> Any:
    """The result of the first function whose condition holds; or else of `default`, by default the last function."""
    with LayerHelper("case", name=name)._blamed():
        pairs = _pairs(pred_fn_pairs, "condition")
        for pred, _ in pairs:
            require_condition(pred, "a condition")
        pairs, default = _with_default(pairs, default)
    return _first_that_holds(pairs, default)


def switch_case(branch_index: Var, branch_fns: Any, default: Branch | None = None, name: str | None = None) -> Any:
    """The result of the function with this index; or else of `default`, by default the one with the highest index.

    `branch_fns` is a list of functions, a list of (index, function), or a dict.
    """
    with LayerHelper("switch_case", name=name)._blamed():
        require_variable(branch_index, "branch_index")
        if numpy_type(branch_index.dtype).kind not in "iu":
            raise DTypeError(f"got a branch_index of {numpy_type(branch_index.dtype)}, but needs an integer")
        if isinstance(branch_fns, dict):
            branch_fns = list(branch_fns.items())
        elif isinstance(branch_fns, list | tuple) and all(map(callable, branch_fns)):
            branch_fns = list(enumerate(branch_fns))
        pairs = _pairs(branch_fns, "index")
        if not all(map(is_whole, keys := [key for key, _ in pairs])):
            raise DTypeError(f"got the indices {keys}, but needs whole numbers")
        if len(set(keys)) < len(keys):
            raise ArgumentError(f"got the indices {keys}, but needs each only once")
        pairs, default = _with_default(sorted(pairs) if default is None else pairs, default)
    index = cast(branch_index, "int64")
    # The first is innermost, which decides the order of building, and so the names of the branches' parameters.
    return _first_that_holds([(index == int(key), function) for key, function in reversed(pairs)], default)


class Switch:
    """Within `with Switch() as switch:`, runs the first `with switch.case(condition):` that holds, or the default."""

    def __init__(self, name: str | None = None) -> None:
        self.helper = static_helper("switch", name, "if")
        self._is_open = False
        self._none_so_far: Var = None

    def __enter__(self) -> "Switch":
        self._is_open = True
        return self

    def __exit__(self, *error: object) -> None:
        self._is_open = False

    def case(self, condition: Var) -> AbstractContextManager[Any]:
        """Layers that run if `condition` holds, and no earlier one did."""
        with self.helper._blamed():
            if not self._is_open:
                raise ArgumentError("case must be called inside `with Switch() as switch:`")
            require_condition(condition, "the condition")
        before, self._none_so_far = self._none_so_far, _not(condition)
        if before is not None:
            self._none_so_far = apply("logical_and", {"X": before, "Y": self._none_so_far})
            condition = apply("logical_and", {"X": before, "Y": condition})
        return conditional_block(condition)

    @contextmanager
    def default(self) -> Iterator[None]:
        """Layers that run if no case did."""
        with self.helper._blamed():
            if self._none_so_far is None:
                raise ArgumentError("default needs a case before it")
        with conditional_block(self._none_so_far):
            yield
