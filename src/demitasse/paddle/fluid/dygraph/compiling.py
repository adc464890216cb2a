"""`compile`: a function of dygraph's variables as one of the engine's compiled functions."""

import functools
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np

from demitasse.compiler import Compiled, Plan
from demitasse.core import tree
from demitasse.core.context import changed, context
from demitasse.core.errors import ArgumentError, DemitasseWarning
from demitasse.core.op import Identity
from demitasse.core.tensor import Tensor
from demitasse.core.wording import a_type
from demitasse.paddle.fluid.dygraph import tape
from demitasse.paddle.fluid.dygraph.base import require_dygraph, to_variable
from demitasse.paddle.fluid.dygraph.effects import Effects
from demitasse.paddle.fluid.dygraph.tape import Tracked
from demitasse.paddle.fluid.dygraph.variables import VarBase, detached
from demitasse.paddle.fluid.graph.defaults import mode


def _is_data(item: Any) -> bool:
    """State is no argument of a plan: the plan finds it."""
    return isinstance(item, np.ndarray) or (isinstance(item, VarBase) and item._variable is None)


def _is_result(item: Any) -> bool:
    return isinstance(item, VarBase) and not tape.is_older_than_trace(item._number)


@dataclass(eq=False)
class _Opaque:
    """The engine passes it along without looking inside. All are equal, so that one is no part of a plan's key."""

    content: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Opaque)

    def __hash__(self) -> int:
        return 0


@dataclass(frozen=True)
class _Key:
    """What a plan is made for, beside the shapes. The engine does not look inside, so NumPy's numbers stay numbers."""

    structure: Any
    wanting: tuple[bool, ...]  # which arguments want a gradient
    train_mode: bool
    tracer: Any
    seed: int


class _Engine(Compiled):
    def _report(self, reason: str, file: str, line: int) -> None:
        if reason and self._warn:
            self._warn = False
            message = f"the function {reason}, so dygraph.compile runs it uncompiled; do that outside the function"
            warnings.warn_explicit(message, DemitasseWarning, file, line)


class CompiledStep:
    """See `compile`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise ArgumentError(f"dygraph.compile got {a_type(function)}, but needs a function or a Layer")
        functools.update_wrapper(self, function, updated=())
        self._function, self._engine = function, _Engine(functools.partial(_run, function))

    @property
    def plan(self) -> Plan | None:
        """The plan that the latest call ran, or None if it ran uncompiled."""
        return self._engine.plan

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        require_dygraph("a function of dygraph.compile")
        leaves, structure = tree.flatten((args, kwargs), _is_data)
        variables = list(map(to_variable, leaves))
        if context.trace:  # it becomes part of the outer function's plan
            return _call(self._function, structure, variables)
        tracer, given = mode.tracer, _Opaque(variables)
        wanting = tuple(x._wants_gradient for x in variables)
        setting = _Key(structure, wanting, tracer._train_mode, tracer, tracer.seed)
        try:
            with changed(recording=tracer._train_mode):
                outcome = self._engine([x._read() for x in variables], setting, given)
        finally:
            given.content = None  # a plan's key holds it
        return outcome.content if isinstance(outcome, _Opaque) else _delivered(variables, *outcome)


def _call(function: Callable[..., Any], structure: Any, variables: Sequence[VarBase]) -> Any:
    args, kwargs = tree.unflatten(structure, iter(variables))
    with changed(recording=False):  # the tracer records each operator that needs it
        return function(*args, **kwargs)


def _run(function: Callable[..., Any], tensors: list[Tensor], setting: _Key, given: _Opaque) -> Any:
    """What the engine calls. A trace gives what `_delivered` takes, and any other run the result itself."""
    structure, outer, tracer = setting.structure, given.content, mode.tracer
    if (trace := context.trace) is None:
        return _Opaque(_call(function, structure, outer))
    twins = {id(x): _twin(x, stand_in) for x, stand_in in zip(outer, tensors, strict=True)}
    inner = [twins[id(x)] for x in outer]
    before, train_mode = [(x._tensor, x._stopped) for x in inner], tracer._train_mode
    tracer.step = effects = Effects(trace, outer)
    try:
        result = _call(function, structure, inner)
        altered = [
            x._tensor is not held or x._stopped != stopped for x, (held, stopped) in zip(inner, before, strict=True)
        ]
        if context.trace and any(altered):
            trace.abandon("writes to an argument, or changes its stop_gradient")
        if context.trace and tracer._train_mode != train_mode:
            trace.abandon(None)
        results, shape = tree.flatten(result, _is_result if context.trace else lambda x: isinstance(x, VarBase))
        if context.trace:
            effects.note_results(results)
        if context.trace:
            return _described(results, shape, inner, effects)
        for x, twin, is_altered in zip(outer, inner, altered, strict=True):
            if is_altered:
                _take_over(x, twin)
        originals = {id(twin): x for x, twin in zip(outer, inner, strict=True)}
        return _Opaque(tree.unflatten(shape, (originals.get(id(y), y) for y in results)))
    finally:
        tracer.step = None
        if not trace.abandoned:
            effects.undo()


def _twin(x: VarBase, stand_in: Tensor) -> VarBase:
    with changed(recording=True):
        return VarBase(Identity()(stand_in) if x._wants_gradient else stand_in, x._name)


def _take_over(x: VarBase, twin: VarBase) -> None:
    x._tensor, x._stopped, x._sequences = twin._tensor, twin._stopped, twin._sequences
    if isinstance(x._tensor, Tracked):
        x._tensor.owner = weakref.ref(x)


def _described(results: list[VarBase], shape: Any, arguments: list[VarBase], effects: Effects) -> tuple[Any, ...]:
    """For each result, its place among the arguments, or its tensor, whether that has a history, and its gradient."""
    places = {id(x): place for place, x in enumerate(arguments)}
    each = [
        places[id(y)] if id(y) in places else (y._read(), y._wants_gradient, getattr(y._holder, "gradient", None))
        for y in results
    ]
    holders, gradients = effects.on_gradients()
    return each, _Opaque((shape, holders)), gradients


def _delivered(arguments: list[VarBase], each: list[Any], layout: _Opaque, gradients: list[Any]) -> Any:
    shape, holders = layout.content
    Effects.repeat(holders, gradients)
    results = []
    for item in each:
        if isinstance(item, int):
            results.append(arguments[item])
            continue
        value, wants_gradient, gradient = item
        results.append(y := VarBase(value if wants_gradient or value._origin is None else detached(value)))
        if gradient is not None:
            y.stop_gradient = False
            assert y._holder is not None
            y._holder.gradient = gradient
    return tree.unflatten(shape, iter(results))


def compile(function: Callable[..., Any]) -> CompiledStep:
    """Return a faster function with the same results. It may be a whole training step, a forward pass or a Layer.

    The first call with new shapes runs the Python once on shapes alone, and later calls replay a plan, which updates
    parameters, statistics and gradients as the function would. Other effects of its Python, such as printing, are
    not repeated. NumPy arrays among the arguments arrive as variables. A function that reads a value, as `numpy()` or
    `if` does, runs uncompiled, with a warning.
    """
    return CompiledStep(function)
