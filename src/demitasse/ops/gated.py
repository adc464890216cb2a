"""What the LSTM and the GRU share: their activations, their checks, and the walk along ragged sequences."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.op import Gradients, Op
from demitasse.core.spec import Array, Shape, shapes_differ
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops import elementwise as e
from demitasse.ops.ragged import Ragged, time_steps
from demitasse.ops.recurrent import Function
from demitasse.ops.rules import float_type
from demitasse.ops.stepping import step_through

Activation = str | Callable[[Tensor], Tensor]

# The activations that the whole-sequence ops know, each with its derivative in terms of its result.
SLOPES: dict[str, Function] = {
    "identity": lambda y: 1,
    "sigmoid": lambda y: y * (1 - y),
    "tanh": lambda y: 1 - y * y,
    "relu": lambda y: y > 0,
}


def _identity(x: Any) -> Any:
    return x


def on_arrays(xp: Any, name: str) -> Function:
    return _identity if name == "identity" else partial(e.TABLE[name].formula, xp)


def on_tensors(activation: Activation) -> Function:
    return activation if callable(activation) else _identity if activation == "identity" else getattr(e, activation)


def names_of(*activations: Activation) -> tuple[str, ...] | None:
    """The activations if all are names, so that a whole-sequence op can serve."""
    for activation in activations:
        if not (activation in SLOPES if isinstance(activation, str) else callable(activation)):
            raise ArgumentError(f"got the activation {activation!r}, but needs a function or: {', '.join(SLOPES)}")
    names = tuple(activation for activation in activations if isinstance(activation, str))
    return names if len(names) == len(activations) else None


def check_order(order: str, letters: str) -> None:
    if not isinstance(order, str) or sorted(order) != sorted(letters):
        raise ArgumentError(f"got order={order!r}, but needs the letters of {letters!r} in some order")


def count_units(x: Tensor, gates: int) -> int:
    if x.ndim != 2 or x.shape[1] % gates > 0:
        raise ShapeError(f"got rows of shape {x.shape}, but needs (rows, {gates} * units)")
    return x.shape[1] // gates


def fitting(given: TensorLike, shape: Shape, what: str, x: Tensor) -> Tensor:
    """Return a weight or a state as a tensor, which must have this shape and the input's type."""
    found = tensor(given)
    if shapes_differ(found.shape, shape):
        raise ShapeError(f"got {what} of shape {found.shape}, but needs {shape} for rows of shape {x.shape}")
    float_type(x.spec, found.spec)
    return found


def first_state(given: TensorLike | None, x: Ragged, units: int) -> Tensor:
    shape = (len(x.offsets[-1]) - 1, units)
    return tensor(np.zeros(shape, x.rows.dtype)) if given is None else fitting(given, shape, "an initial state", x.rows)


def by_letter(order: str, gates: Any) -> dict[str, Any]:
    """Cut a matrix into a block of columns for each letter."""
    units = gates.shape[1] // len(order)
    return {letter: gates[:, place * units : (place + 1) * units] for place, letter in enumerate(order)}


def earlier_rows(xp: Any, states: Array, first: Array, offsets: Array, reverse: bool) -> Array:
    """The state that each step started from."""
    earlier, current = xp.empty(states.shape, states.dtype), first.copy()
    for live, rows in time_steps(xp, offsets, reverse):
        earlier[rows], current[live] = current[live], states[rows]
    return earlier


class LastGradient(Op):
    """A gradient that is computed whole, not written in ops."""

    def gradient(self, *tensors: Any, **_: Any) -> Gradients:
        raise ArgumentError(f"{self.name} cannot be differentiated again{self._cure()}")

    def _cure(self) -> str:
        return "; give an activation as a function, such as ops.tanh, and the layer is made of ops that can"


def walk(step: Callable[..., Sequence[Tensor]], x: Ragged, states: Sequence[Tensor], reverse: bool) -> list[Tensor]:
    """Run `states = step(rows, *states)` along the innermost sequences. Return each state at every row."""

    def both(current: list[Any], _: list[Any], states: list[Any]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        new = step(*current, *states)
        return new, new

    innermost = Ragged(x.rows, x.offsets[-1:])
    return [y.rows for y in step_through(both, x.offsets[-1], [innermost], [], states, reverse=reverse)]
