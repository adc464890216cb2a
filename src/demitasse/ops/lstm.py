"""The LSTM over whole ragged sequences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError
from demitasse.core.op import Gradients, Op
from demitasse.core.spec import Array, Shape, Spec
from demitasse.core.tensor import Tensor, TensorLike
from demitasse.core.wording import a_type
from demitasse.ops import gated
from demitasse.ops.gated import SLOPES, Activation, by_letter
from demitasse.ops.products import Matmul
from demitasse.ops.ragged import Ragged, require_ragged, time_steps
from demitasse.ops.recurrent import lstm_step
from demitasse.ops.shape import split, zeros


@dataclass(frozen=True)
class Lstm(Op):
    """Takes (x, offsets, weight, first hidden, first cell[, peepholes]). Gives hidden, cell and the activated gates."""

    order: str
    reverse: bool
    activations: tuple[str, ...]  # of the gates, the candidate and the cell

    def shape(self, x: Spec, offsets: Spec, weight: Spec, *rest: Spec) -> list[Spec]:
        state = Spec((x.shape[0], weight.shape[0]), x.dtype)
        return [state, state, x]

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        return inputs[0][0] * math.prod(inputs[2])

    def reference(self, xp: Any, x: Array, offsets: Array, weight: Array, h: Array, c: Array, *rest: Array) -> Any:
        peepholes = rest[0].reshape(3, len(weight)) if rest else None
        functions = [gated.on_arrays(xp, name) for name in self.activations]
        hidden, cell, gates = (xp.empty((len(x), count * len(weight)), x.dtype) for count in (1, 1, 4))
        h, c = h.copy(), c.copy()
        for live, rows in time_steps(xp, offsets, self.reverse):
            inputs = by_letter(self.order, x[rows] + h[live] @ weight)
            c[live], h[live], named = lstm_step(c[live], inputs, peepholes, *functions)
            hidden[rows], cell[rows] = h[live], c[live]
            gates[rows] = xp.concatenate([named[letter] for letter in self.order], 1)
        return hidden, cell, gates

    def gradient(self, g: list[Tensor | None], y: list[Tensor], x: Tensor, *inputs: Tensor) -> Gradients:
        seeds = [zeros(*y[0].spec) if g[0] is None else g[0], *([] if g[1] is None else [g[1]])]
        op = LstmGradient(self, peepholes=len(inputs) == 5)
        dx, earlier, for_h, for_c, *shares = op.apply(*y, *inputs, *seeds)
        for_peepholes = [lambda: shares[0].sum(0)] if shares else []
        return [dx._read, None, lambda: Matmul()(earlier.T, dx), for_h._read, for_c._read, *for_peepholes]


@dataclass(frozen=True)
class LstmGradient(gated.LastGradient):
    """Takes Lstm's outputs, its inputs but x, the gradient of hidden and perhaps that of cell.

    Gives the gradient of x, the hidden state that each step started from, the gradients of the first states, and
    perhaps each sequence's share of the peepholes' gradient.
    """

    forward: Lstm
    peepholes: bool

    def shape(self, hidden: Spec, cell: Spec, gates: Spec, offsets: Spec, weight: Spec, h: Spec, *_: Spec) -> Any:
        return [gates, hidden, h, h, *[Spec((h.shape[0], 3 * h.shape[1]), h.dtype)] * self.peepholes]

    def multiplications(self, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> int:
        return inputs[0][0] * math.prod(inputs[4])

    def reference(self, xp: Any, hidden: Array, cell: Array, gates: Array, offsets: Array, *rest: Array) -> Any:
        (weight, h, c), seeds = rest[:3], rest[3 + self.peepholes :]
        order, reverse, units = self.forward.order, self.forward.reverse, len(weight)
        peep_i, peep_f, peep_o = rest[3].reshape(3, units) if self.peepholes else (0, 0, 0)
        gate_slope, candidate_slope, cell_slope = (SLOPES[name] for name in self.forward.activations)
        squashed = gated.on_arrays(xp, self.forward.activations[2])(cell)
        earlier_cell = gated.earlier_rows(xp, cell, c, offsets, reverse)
        dx = xp.empty(gates.shape, gates.dtype)
        for_h, for_c, shares = (xp.zeros((len(h), count * units), h.dtype) for count in (1, 1, 3))
        for live, rows in reversed(list(time_steps(xp, offsets, reverse))):
            i, f, g, o = map(by_letter(order, gates[rows]).__getitem__, "ifgo")
            dh, before = for_h[live] + seeds[0][rows], earlier_cell[rows]
            do = dh * squashed[rows] * gate_slope(o)
            dc = for_c[live] + dh * o * cell_slope(squashed[rows]) + do * peep_o
            dc = dc + seeds[1][rows] if len(seeds) > 1 else dc
            di, df, dg = dc * g * gate_slope(i), dc * before * gate_slope(f), dc * i * candidate_slope(g)
            dx[rows] = xp.concatenate([{"i": di, "f": df, "g": dg, "o": do}[letter] for letter in order], 1)
            for_h[live], for_c[live] = dx[rows] @ weight.T, dc * f + di * peep_i + df * peep_f
            shares[live] += xp.concatenate([di * before, df * before, do * cell[rows]], 1)
        return [dx, gated.earlier_rows(xp, hidden, h, offsets, reverse), for_h, for_c, *[shares] * self.peepholes]


def lstm(
    x: Ragged,
    weight: TensorLike,
    *,
    order: str = "ifgo",
    peepholes: TensorLike | None = None,
    reverse: bool = False,
    gate_activation: Activation = "sigmoid",
    candidate_activation: Activation = "tanh",
    cell_activation: Activation = "tanh",
    initial: Sequence[TensorLike | None] | None = None,
) -> tuple[Ragged, Ragged]:
    """Run an LSTM of n units along each innermost sequence. Return the hidden state h and the cell c at every step.

    `x` has 4n columns: the inputs, projected and with the bias added. `weight` is (n, 4n). With i, f, g and o the
    blocks of `x + h @ weight` in the given `order`, and `peepholes` the 3n numbers pi, pf and po:

        c' = gate(f + pf * c) * c + gate(i + pi * c) * candidate(g)
        h' = gate(o + po * c') * cell(c')

    `initial` is the pair (h, c), with a row for each sequence, in place of zeros. `reverse` walks from the end, and
    leaves each result at its own step. An activation is "sigmoid", "tanh", "relu" or "identity", or, more slowly, any
    function of a tensor.
    """
    require_ragged(x, "lstm")
    activations = gate_activation, candidate_activation, cell_activation
    with locating("lstm"):
        gated.check_order(order, "ifgo")
        names, units = gated.names_of(*activations), gated.count_units(x.rows, 4)
        weight = gated.fitting(weight, (units, 4 * units), "a weight", x.rows)
        peeps = [] if peepholes is None else [gated.fitting(peepholes, (3 * units,), "peepholes", x.rows)]
        if not (initial is None or (isinstance(initial, tuple | list) and len(initial) == 2)):
            raise ArgumentError(f"got {a_type(initial)} as the initial state, but needs a pair (hidden, cell)")
        states = [gated.first_state(state, x, units) for state in initial or (None, None)]
    if names:
        hidden, cell, _ = Lstm(order, bool(reverse), names).apply(x.rows, x.offsets[-1], weight, *states, *peeps)
    else:
        parts, functions = split(peeps[0], [units] * 3) if peeps else None, list(map(gated.on_tensors, activations))

        def step(rows: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
            return lstm_step(c, by_letter(order, rows + h @ weight), parts, *functions)[1::-1]

        hidden, cell = gated.walk(step, x, states, reverse)
    return x.with_rows(hidden), x.with_rows(cell)
