"""The GRU, as one step and over whole ragged sequences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from demitasse.core.context import locating
from demitasse.core.op import Gradients, Op
from demitasse.core.spec import Array, Shape, Spec
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.ops import gated
from demitasse.ops.gated import SLOPES, Activation, by_letter
from demitasse.ops.index import arange
from demitasse.ops.products import Matmul
from demitasse.ops.ragged import Ragged, require_ragged, time_steps
from demitasse.ops.recurrent import Function


def gru_step(x: Any, h: Any, weights: Sequence[Any], order: str, keeps: bool, functions: Sequence[Function]) -> Any:
    """The GRU's formula, for tensors and arrays alike. Return the new state, the two gates and the candidate."""
    (gate, activation), both = functions, weights[0].shape[1]
    gates = gate(x[:, :both] + h @ weights[0])
    named = by_letter(order, gates)
    candidate = activation(x[:, both:] + (named["r"] * h) @ weights[1])
    kept, other = (h, candidate) if keeps else (candidate, h)
    return named["u"] * kept + (1 - named["u"]) * other, gates, candidate


@dataclass(frozen=True)
class Gru(Op):
    """Takes (x, offsets, gate weight, candidate weight, first hidden). Gives hidden, and x's three blocks activated."""

    order: str
    reverse: bool
    update_keeps: bool
    activations: tuple[str, ...]  # of the gates and the candidate

    def shape(self, x: Spec, offsets: Spec, gate_weight: Spec, *rest: Spec) -> list[Spec]:
        return [Spec((x.shape[0], gate_weight.shape[0]), x.dtype), x]

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        return math.prod(inputs[0]) * outputs[0][1]

    def reference(self, xp: Any, x: Array, offsets: Array, *rest: Array) -> list[Array]:
        weights, h, functions = rest[:2], rest[2].copy(), [gated.on_arrays(xp, name) for name in self.activations]
        hidden, gates = xp.empty((len(x), h.shape[1]), x.dtype), xp.empty(x.shape, x.dtype)
        for live, rows in time_steps(xp, offsets, self.reverse):
            h[live], *activated = gru_step(x[rows], h[live], weights, self.order, self.update_keeps, functions)
            hidden[rows], gates[rows] = h[live], xp.concatenate(activated, 1)
        return [hidden, gates]

    def gradient(self, g: list[Tensor], y: list[Tensor], x: Tensor, *inputs: Tensor) -> Gradients:
        dx, earlier, reset, for_h = GruGradient(self).apply(*y, *inputs, g[0])
        both = inputs[1].shape[1]
        for_weights = [lambda: Matmul()(earlier.T, dx[:, :both]), lambda: Matmul()(reset.T, dx[:, both:])]
        return [dx._read, None, *for_weights, for_h._read]


@dataclass(frozen=True)
class GruGradient(gated.LastGradient):
    """Takes Gru's outputs, its inputs but x, and the gradient of hidden.

    Gives the gradient of x, the state that each step started from, that times the reset gate, and the gradient of the
    first state.
    """

    forward: Gru

    def shape(self, hidden: Spec, gates: Spec, *rest: Spec) -> list[Spec]:
        return [gates, hidden, hidden, rest[3]]

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        return math.prod(inputs[1]) * inputs[0][1]

    def reference(self, xp: Any, hidden: Array, gates: Array, offsets: Array, *rest: Array) -> list[Array]:
        (gate_weight, candidate_weight, h, seeds), op = rest, self.forward
        gate_slope, candidate_slope = (SLOPES[name] for name in op.activations)
        earlier, named = gated.earlier_rows(xp, hidden, h, offsets, op.reverse), by_letter(op.order + "c", gates)
        dx, for_h = xp.empty(gates.shape, gates.dtype), xp.zeros(h.shape, h.dtype)
        for live, rows in reversed(list(time_steps(xp, offsets, op.reverse))):
            u, r, c = (named[letter][rows] for letter in "urc")
            dh, before = for_h[live] + seeds[rows], earlier[rows]
            new, change = (1 - u, before - c) if op.update_keeps else (u, c - before)
            dc = dh * new * candidate_slope(c)
            for_reset = dc @ candidate_weight.T
            slopes = {"u": dh * change * gate_slope(u), "r": for_reset * before * gate_slope(r)}
            for_gates = xp.concatenate([slopes[letter] for letter in op.order], 1)
            dx[rows] = xp.concatenate([for_gates, dc], 1)
            for_h[live] = dh * (1 - new) + for_reset * r + for_gates @ gate_weight.T
        return [dx, earlier, named["r"] * earlier, for_h]


def _checked_weights(x: Tensor, gate_weight: TensorLike, candidate_weight: TensorLike, order: str) -> list[Tensor]:
    gated.check_order(order, "ur")
    units = gated.count_units(x, 3)
    return [
        gated.fitting(gate_weight, (units, 2 * units), "a gate weight", x),
        gated.fitting(candidate_weight, (units, units), "a candidate weight", x),
    ]


def gru(
    x: Ragged,
    gate_weight: TensorLike,
    candidate_weight: TensorLike,
    *,
    order: str = "ur",
    update_keeps: bool = False,
    reverse: bool = False,
    gate_activation: Activation = "sigmoid",
    candidate_activation: Activation = "tanh",
    initial: TensorLike | None = None,
) -> Ragged:
    """Run a GRU of n units along each innermost sequence, and return its state h at every step.

    `x` has 3n columns: the inputs, projected and with the bias added, of the update gate u and the reset gate r in the
    given `order`, and then of the candidate. The weights are (n, 2n) and (n, n).

        u, r = gate(x[:, :2n] + h @ gate_weight)
        c = candidate(x[:, 2n:] + (r * h) @ candidate_weight)
        h' = (1 - u) * h + u * c, or with `update_keeps`, u * h + (1 - u) * c

    `initial` has a row for each sequence. `reverse` and the activations are as in `lstm`.
    """
    require_ragged(x, "gru")
    activations = gate_activation, candidate_activation
    with locating("gru"):
        names, weights = gated.names_of(*activations), _checked_weights(x.rows, gate_weight, candidate_weight, order)
        first = gated.first_state(initial, x, weights[1].shape[0])
    if names:
        return x.with_rows(Gru(order, bool(reverse), bool(update_keeps), names)(x.rows, x.offsets[-1], *weights, first))
    functions = list(map(gated.on_tensors, activations))
    (hidden,) = gated.walk(
        lambda rows, h: gru_step(rows, h, weights, order, update_keeps, functions)[:1], x, [first], reverse
    )
    return x.with_rows(hidden)


def gru_cell(
    x: TensorLike,
    hidden: TensorLike,
    gate_weight: TensorLike,
    candidate_weight: TensorLike,
    *,
    order: str = "ur",
    update_keeps: bool = False,
    gate_activation: Activation = "sigmoid",
    candidate_activation: Activation = "tanh",
) -> Tensor:
    """One step of `gru`: the new state, from `x` of (batch, 3n) and the state `hidden` of (batch, n)."""
    x, activations = tensor(x), (gate_activation, candidate_activation)
    with locating("gru_cell"):
        names, weights = gated.names_of(*activations), _checked_weights(x, gate_weight, candidate_weight, order)
        hidden = gated.fitting(hidden, (x.shape[0], weights[1].shape[0]), "a state", x)
    if names:  # each row is a sequence of one step
        return Gru(order, False, bool(update_keeps), names)(x, arange(x.shape[0] + 1), *weights, hidden)
    new: Tensor = gru_step(x, hidden, weights, order, update_keeps, list(map(gated.on_tensors, activations)))[0]
    return new
