"""Gradients, by going back along the calls that recorded tensors remember."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from demitasse.core import tree
from demitasse.core.context import changed, record
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.op import Identity
from demitasse.core.operand import Operand
from demitasse.core.rows import Gradient, add_gradients, whole
from demitasse.core.spec import shapes_differ
from demitasse.core.tensor import Call, Tensor, TensorLike, tensor
from demitasse.core.variable import Variable
from demitasse.core.wording import a_type


def _key(x: Tensor | Variable) -> Any:
    """All reads of a Variable count as the Variable."""
    if isinstance(x, Variable):
        return x
    return x._value if x._variable is None else x._variable


def history(outputs: Sequence[Tensor], ends: Callable[[Tensor], bool] | None = None) -> list[Call]:
    """The recorded calls behind the outputs, earliest first, but not behind a tensor at which the tape `ends`."""
    calls: dict[Call, None] = {}
    waiting = list(outputs)
    while waiting:
        call = (x := waiting.pop())._origin
        if call and call not in calls and not (ends and ends(x)):
            calls[call] = None
            waiting += call.inputs
    return sorted(calls, key=lambda call: call.number)


def trainable_variables(output: Tensor) -> dict[Variable, str]:
    """The trainable Variables that a recorded tensor was computed from, each with the layer that first used it."""
    found: dict[Variable, str] = {}
    for call in history([output]):
        for x in call.inputs:
            if x._variable is not None and x._variable.trainable:
                found.setdefault(x._variable, call.layer)
    return found


def vjp(
    outputs: Sequence[Tensor], seeds: Sequence[TensorLike], wrt: Sequence[Tensor | Variable]
) -> list[Tensor | None]:
    """Return the gradient of the sum of `output * seed`, for each of `wrt`; None where no output depends on it.

    The outputs must have been computed under `record()`. `wrt` may hold intermediate tensors. The call can be
    repeated, and under `record()` it can be differentiated in its turn.
    """
    if not all(isinstance(argument, Sequence) for argument in (outputs, seeds, wrt)) or len(outputs) != len(seeds):
        raise ArgumentError("vjp needs three lists: the outputs, a seed for each, and what to differentiate for")
    for x in (*outputs, *wrt):
        if not isinstance(x, Operand) or x.dtype.kind != "f":
            found = x.dtype if isinstance(x, Operand) else type(x).__name__
            raise DTypeError(f"vjp got {found}, but only tensors and Variables of floats have gradients")
    if not any(y._origin or any(_key(y) is _key(x) for x in wrt) for y in map(tensor, outputs)):
        raise ArgumentError("vjp got outputs that were not recorded: compute them inside `with record():`")
    return pull_back([tensor(y) for y in outputs], seeds, wrt)


def pull_back(
    outputs: Sequence[Tensor], seeds: Sequence[TensorLike], wrt: Sequence[Tensor | Variable]
) -> list[Tensor | None]:
    """`vjp`, for callers that know that they recorded."""
    return [None if g is None else whole(g) for g in pull_back_rows(outputs, seeds, wrt)]


def pull_back_rows(
    outputs: Sequence[Tensor],
    seeds: Sequence[TensorLike],
    wrt: Sequence[Tensor | Variable],
    stopped: Iterable[Tensor] = (),
) -> list[Gradient | None]:
    """`pull_back`, but a table that was only used through sparse look-ups gets a RowGradient.

    No gradient passes through the `stopped` tensors.
    """
    targets, barriers = {_key(x) for x in wrt}, {x._value for x in stopped}
    calls, affected = [], set(targets)
    for call in history(outputs):
        holds_target = call.op.is_composite and not targets.isdisjoint(call.outputs)
        if holds_target or not affected.isdisjoint(map(_key, call.inputs)):
            calls.append(call)
            affected.update(y for y in call.outputs if y.dtype.kind == "f" and y not in barriers)

    totals: dict[Any, Gradient] = {}

    def add(x: Tensor, gradient: Gradient) -> None:
        key = _key(x)
        totals[key] = add_gradients(totals[key], gradient) if key in totals else gradient

    for output, seed in zip(outputs, seeds, strict=True):
        seed = tensor(seed, output.dtype)
        if shapes_differ(seed.shape, output.shape):
            raise ShapeError(f"vjp got a seed of shape {seed.shape}, but needs its output's, {output.shape}")
        add(output, seed)
    for call in reversed(calls):
        arriving = [totals.get(y) if y in targets else totals.pop(y, None) for y in call.outputs]
        if barriers:
            arriving = [None if y in barriers else seed for y, seed in zip(call.outputs, arriving, strict=True)]
        if all(seed is None for seed in arriving):
            continue
        inner = call.outputs if call.op.is_composite else ()
        wanted = [*(_key(x) in affected for x in call.inputs), *(y in targets for y in inner)]
        with changed(layer=call.layer):
            gradients = call.op.backward(call, [None if g is None else whole(g) for g in arriving], wanted)
            for x, gradient in zip(call.inputs, gradients, strict=False):
                if gradient is not None:
                    add(x, gradient)
        totals.update({y: g for y, g in zip(inner, gradients[len(call.inputs) :], strict=True) if g is not None})
    return [totals.get(_key(x)) for x in wrt]


def value_and_grad(function: Callable[..., Any], wrt: Any = 0) -> Callable[..., tuple[Any, Any]]:
    """Return a function that gives `function`'s result and its gradient.

    The result is one number, or a tuple that starts with it. `wrt` is the position of an argument, a Variable, or a
    list, tuple or dict of those, and the gradient has the same form. Where nothing depends on one, it is zeros.
    """
    if not callable(function):
        raise ArgumentError(f"grad got {a_type(function)}, but needs the function that computes it")
    targets, structure = tree.flatten(wrt, lambda item: not isinstance(item, tuple | list | dict))

    @functools.wraps(function, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        arguments = list(args)
        with record():
            for target in targets:
                if isinstance(target, int) and 0 <= target < len(args):
                    arguments[target] = Identity()(args[target])  # apart from other uses of the same tensor
                elif not isinstance(target, Variable):
                    raise ArgumentError(f"wrt holds {target!r}, but needs Variables or positions below {len(args)}")
            result = function(*arguments, **kwargs)
            output = result[0] if isinstance(result, tuple) and result else result
            if not isinstance(output, Operand):  # its gradient would be a plausible zero
                raise DTypeError(f"grad got a result of type {type(output).__name__}, but needs a tensor made by ops")
            output = Identity()(output)
        if output.size != 1:
            raise ShapeError(f"grad got a result of shape {output.shape}, but needs one number; use `vjp` for more")
        inputs = [arguments[target] if isinstance(target, int) else target for target in targets]
        found = vjp([output], [np.ones(output.shape)], inputs)
        gradients = (tensor(np.zeros(*x.spec)) if g is None else g for x, g in zip(inputs, found, strict=True))
        return result, tree.unflatten(structure, gradients)

    return differentiated


def grad(function: Callable[..., Any], wrt: Any = 0) -> Callable[..., Any]:
    """Like `value_and_grad`, but the new function gives only the gradient."""
    both = value_and_grad(function, wrt)
    return functools.wraps(function, updated=())(lambda *args, **kwargs: both(*args, **kwargs)[1])
