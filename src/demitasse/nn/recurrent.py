"""Layers along sequences. Each takes a Ragged or a dense (batch, steps, features), and answers in kind."""

from typing import Any, ClassVar

import numpy as np

from demitasse import ops
from demitasse.core.context import located
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import Array, Shape, differ, is_known, shapes_differ
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.nn import init
from demitasse.nn.init import Initializer
from demitasse.nn.module import BuiltinLayer, refuse_input
from demitasse.nn.parameter import Parameter
from demitasse.ops.ragged import Ragged
from demitasse.ops.rules import whole_number
from demitasse.ops.sequence import check_pooling


def _has_lengths(x: Tensor | Ragged) -> bool:
    """Not while shapes are inferred with an unknown batch size or number of steps. Such a batch has no sequences."""
    return isinstance(x, Ragged) or is_known(x.shape[:2])


def _as_ragged(x: Tensor | Ragged) -> Ragged:
    if isinstance(x, Ragged):
        if x.rows.ndim != 2:
            raise refuse_input(x.rows, "a Ragged whose rows are (steps, features)")
        return x
    if x.ndim != 3:
        raise refuse_input(x, "(batch, steps, features), or a Ragged")
    batch, steps, features = x.shape
    bounds = np.arange(batch + 1) * steps if _has_lengths(x) else [0]
    return Ragged(x.reshape(batch * steps, features), [bounds])


def _flag(value: bool, name: str) -> bool:
    if not isinstance(value, bool):
        raise ArgumentError(f"got {name}={value!r}, but needs True or False")
    return value


class _SequenceLayer(BuiltinLayer):
    def _as_input(self, x: Any) -> Any:
        return x if x is None or isinstance(x, Ragged | tuple) else tensor(x)


class SequencePool(_SequenceLayer):
    """One row for each sequence. See `ops.sequence_pool` for the kinds. Of sequences of sequences, a Ragged is left."""

    def __init__(self, kind: str) -> None:
        check_pooling(kind)
        self.kind = kind

    def forward(self, x: Tensor | Ragged) -> Tensor | Ragged:
        pooled = ops.sequence_pool(_as_ragged(x), self.kind)
        if isinstance(x, Ragged):
            return Ragged(pooled, x.offsets[:-1]) if x.offsets[:-1] else pooled
        return pooled if _has_lengths(x) else ops.zeros((x.shape[0], x.shape[2]), pooled.dtype)


class _Recurrent(_SequenceLayer):
    """Each parameter has a block of rows for each gate."""

    _gates: ClassVar[int]
    _state_count: ClassVar[int]

    def __init__(
        self,
        features: int,
        *,
        bidirectional: bool = False,
        return_state: bool = False,
        init: Initializer = init.xavier_uniform,
    ) -> None:
        self.features = whole_number(features, "features", least=1)
        self.bidirectional = _flag(bidirectional, "bidirectional")
        self.return_state = _flag(return_state, "return_state")
        self.input_weight, self.hidden_weight, self.bias = self._new_parameters(init)
        if bidirectional:
            self.reverse_input_weight, self.reverse_hidden_weight, self.reverse_bias = self._new_parameters(init)

    def _new_parameters(self, fill: Initializer) -> list[Parameter]:
        rows = self._gates * self.features
        return [
            Parameter((rows, None), fill),
            Parameter((rows, self.features), fill),
            Parameter((rows,), self._fill_bias),
        ]

    @staticmethod
    def _fill_bias(shape: Shape, generator: np.random.Generator) -> Array:
        return np.zeros(shape)

    def _recur(self, x: Ragged, weight: Tensor, first: list[Tensor], reverse: bool) -> tuple[Ragged, ...]:
        """From the projected input, return each state at every step, the hidden one first."""
        raise NotImplementedError

    def _one_way(self, x: Ragged, firsts: list[Tensor], reverse: bool) -> tuple[Ragged, ...]:
        weight, hidden_weight, bias = (
            (self.reverse_input_weight, self.reverse_hidden_weight, self.reverse_bias)
            if reverse
            else (self.input_weight, self.hidden_weight, self.bias)
        )
        (outputs, inputs), given = weight.shape, x.rows.shape[1]
        if differ(given, inputs):
            raise located(ShapeError(f"got steps of {given} features, but needs {inputs}"), "forward")
        projected = ops.linear(tensor(x.rows, weight.dtype), weight.build((outputs, given)), bias)
        own = slice(self.features, None) if reverse else slice(self.features)
        return self._recur(x.with_rows(projected), hidden_weight.T, [state[:, own] for state in firsts], reverse)

    def _checked_states(self, state: Any, shape: Shape) -> list[Tensor]:
        states = [tensor(part, self.bias.dtype) for part in (state if isinstance(state, tuple) else (state,))]
        if len(states) != self._state_count or any(shapes_differ(part.shape, shape) for part in states):
            needed = f"a tuple (hidden, cell), each of {shape}" if self._state_count == 2 else shape
            found = " and ".join(str(part.shape) for part in states)
            raise located(ShapeError(f"got a state of shape {found}, but needs {needed}"), "forward")
        return states

    def forward(self, x: Tensor | Ragged, state: TensorLike = None) -> Any:
        sequences, ways = _as_ragged(x), [False, True][: 1 + self.bidirectional]
        shape = (len(x.lengths) if isinstance(x, Ragged) else x.shape[0], len(ways) * self.features)
        firsts = [] if state is None else self._checked_states(state, shape)
        walks = [self._one_way(sequences, firsts if _has_lengths(x) else [], reverse) for reverse in ways]
        rows = _side_by_side([walk[0].rows for walk in walks])
        y = x.with_rows(rows) if isinstance(x, Ragged) else rows.reshape(*x.shape[:2], shape[1])
        if not self.return_state:
            return y
        lasts = _last_states(walks, firsts) if _has_lengths(x) else [ops.zeros(shape, rows.dtype)] * self._state_count
        return y, tuple(lasts) if len(lasts) > 1 else lasts[0]


def _last_states(walks: list[tuple[Ragged, ...]], firsts: list[Tensor]) -> list[Tensor]:
    """The backward walk ends at the first step, and an empty sequence keeps the state that it had."""
    lasts = [_side_by_side(list(map(ops.sequence_pool, ways, ["last", "first"]))) for ways in zip(*walks, strict=True)]
    has_steps = walks[0][0].lengths[:, None] > 0
    return [ops.where(has_steps, *pair) for pair in zip(lasts, firsts, strict=True)] if firsts else lasts


def _side_by_side(parts: list[Tensor]) -> Tensor:
    return ops.concatenate(parts, 1) if len(parts) > 1 else parts[0]


class LSTM(_Recurrent):
    """Long short-term memory, which gives its hidden state h at every step. See `ops.lstm`.

        i, f, g, o = input_weight x + hidden_weight h + bias
        c' = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h' = sigmoid(o) * tanh(c')

    It takes (batch, steps, inputs) or a Ragged, and answers in kind. The forget gate's bias starts at 1.

    `bidirectional` adds a second one that walks backwards, whose features follow the first's. `layer(x, state)` starts
    from a tuple (hidden, cell), each with a row for each sequence. With `return_state` it gives (output, last state).
    """

    _gates, _state_count = 4, 2

    @staticmethod
    def _fill_bias(shape: Shape, generator: np.random.Generator) -> Array:
        """The forget gate starts open, so that gradients reach far back."""
        return np.repeat([0.0, 1.0, 0.0, 0.0], shape[0] // 4)

    def _recur(self, x: Ragged, weight: Tensor, first: list[Tensor], reverse: bool) -> tuple[Ragged, ...]:
        return ops.lstm(x, weight, reverse=reverse, initial=first or None)


class GRU(_Recurrent):
    """A gated recurrent unit, as Cho et al. (2014) define it: `ops.gru` with `update_keeps`, in the order u, r.

        u, r = sigmoid(W x + U h + b)
        h' = u * h + (1 - u) * tanh(W x + U (r * h) + b)

    Each of the three has its own rows of `input_weight` W, `hidden_weight` U and `bias` b. The shapes and options are
    LSTM's, and the state is one tensor.
    """

    _gates, _state_count = 3, 1

    def _recur(self, x: Ragged, weight: Tensor, first: list[Tensor], reverse: bool) -> tuple[Ragged, ...]:
        weights = ops.split(weight, [2 * self.features, self.features], 1)
        return (ops.gru(x, *weights, update_keeps=True, reverse=reverse, initial=first[0] if first else None),)
