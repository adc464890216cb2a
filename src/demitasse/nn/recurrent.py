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
from demitasse.nn.module import BuiltinLayer, Module, refuse_input
from demitasse.nn.parameter import Parameter
from demitasse.ops.ragged import Ragged
from demitasse.ops.rules import whole_number
from demitasse.ops.sequence import check_pooling


def _as_ragged(x: Tensor | Ragged) -> Ragged:
    if isinstance(x, Ragged):
        if x.rows.ndim != 2:
            raise refuse_input(x.rows, "a Ragged whose rows are (steps, features)")
        return x
    if x.ndim != 3:
        raise refuse_input(x, "(batch, steps, features), or a Ragged")
    batch, steps, features = x.shape
    bounds = np.arange(batch + 1) * steps if is_known(x.shape[:2]) else [0]  # only shapes are wanted then
    return Ragged(x.reshape(batch * steps, features), [bounds])


def _pooled(x: Tensor | Ragged, kind: str) -> Tensor:
    pooled = ops.sequence_pool(_as_ragged(x), kind)
    if isinstance(x, Ragged) or is_known(x.shape[:2]):
        return pooled
    return ops.zeros((x.shape[0], x.shape[2]), pooled.dtype)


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
        pooled = _pooled(x, self.kind)
        return Ragged(pooled, x.offsets[:-1]) if isinstance(x, Ragged) and x.offsets[:-1] else pooled


class _Direction(Module):
    """The parameters of one way along the sequences. Each has a block of rows for each gate."""

    def __init__(self, units: int, gates: int, fill: Initializer, fill_bias: Initializer) -> None:
        self.input_weight = Parameter((gates * units, None), fill)
        self.hidden_weight = Parameter((gates * units, units), fill)
        self.bias = Parameter((gates * units,), fill_bias)

    def projected(self, x: Ragged) -> Ragged:
        outputs, inputs = self.input_weight.shape
        if differ(x.rows.shape[1], inputs):
            raise located(ShapeError(f"got steps of {x.rows.shape[1]} features, but needs {inputs}"), "forward")
        weight = self.input_weight.build((outputs, x.rows.shape[1]))
        return x.with_rows(ops.linear(tensor(x.rows, weight.dtype), weight, self.bias))


class _Recurrent(_SequenceLayer):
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
        self.features, self.return_state = whole_number(features, "features", 1), _flag(return_state, "return_state")
        ways = 2 if _flag(bidirectional, "bidirectional") else 1
        self.directions = [_Direction(features, self._gates, init, self._fill_bias) for _ in range(ways)]

    @staticmethod
    def _fill_bias(shape: Shape, generator: np.random.Generator) -> Array:
        return np.zeros(shape)

    def _walk_one(self, x: Ragged, weight: Tensor, first: list[Tensor] | None, reverse: bool) -> tuple[Ragged, ...]:
        """Return each state at every step, the hidden one first."""
        raise NotImplementedError

    def _first_states(self, state: Any, count: int) -> list[list[Tensor]]:
        """For each direction, its share of each state."""
        parts, needed = state if isinstance(state, tuple) else (state,), (count, len(self.directions) * self.features)
        states = [tensor(part, self.directions[0].bias.dtype) for part in parts]
        if len(states) != self._state_count or any(shapes_differ(part.shape, needed) for part in states):
            wanted = f"a tuple (hidden, cell), each of {needed}" if self._state_count == 2 else needed
            found = " and ".join(str(part.shape) for part in states)
            raise located(ShapeError(f"got a state of shape {found}, but needs {wanted}"), "forward")
        shares = (ops.split(part, [self.features] * len(self.directions), 1) for part in states)
        return [list(share) for share in zip(*shares, strict=True)]

    def forward(self, x: Tensor | Ragged, state: TensorLike = None) -> Any:
        sequences = _as_ragged(x)
        count = len(sequences.lengths) if isinstance(x, Ragged) else x.shape[0]
        firsts = None if state is None else self._first_states(state, count)
        only_shapes = not isinstance(x, Ragged) and not is_known(x.shape[:2])
        walks = [
            self._walk_one(way.projected(sequences), way.hidden_weight.T, first, reverse=bool(number))
            for number, way in enumerate(self.directions)
            for first in [firsts[number] if firsts and not only_shapes else None]
        ]
        rows = _side_by_side([walk[0].rows for walk in walks])
        y = x.with_rows(rows) if isinstance(x, Ragged) else rows.reshape(*x.shape[:2], rows.shape[1])
        if not self.return_state:
            return y
        lasts = []
        for place in range(self._state_count):
            ends = [ops.sequence_pool(walk[place], end) for walk, end in zip(walks, ("last", "first"), strict=False)]
            last = ops.zeros((count, rows.shape[1]), rows.dtype) if only_shapes else _side_by_side(ends)
            if firsts and not sequences.lengths.all():  # an empty sequence keeps the state that it had
                last = ops.where(sequences.lengths[:, None] > 0, last, _side_by_side([way[place] for way in firsts]))
            lasts.append(last)
        return y, tuple(lasts) if len(lasts) > 1 else lasts[0]


def _side_by_side(parts: list[Tensor]) -> Tensor:
    return ops.concatenate(parts, 1) if len(parts) > 1 else parts[0]


class LSTM(_Recurrent):
    """Long short-term memory, which gives its hidden state at every step. See `ops.lstm`; the order is i, f, g, o.

    `bidirectional` adds a second one that walks backwards, whose features follow the first's. `layer(x, state)` starts
    from a tuple (hidden, cell), each with a row for each sequence. With `return_state` it gives (output, last state).
    """

    _gates, _state_count = 4, 2

    @staticmethod
    def _fill_bias(shape: Shape, generator: np.random.Generator) -> Array:
        """The forget gate starts open, so that gradients reach far back."""
        return np.repeat([0.0, 1.0, 0.0, 0.0], shape[0] // 4)

    def _walk_one(self, x: Ragged, weight: Tensor, first: list[Tensor] | None, reverse: bool) -> tuple[Ragged, ...]:
        return ops.lstm(x, weight, reverse=reverse, initial=first)


class GRU(_Recurrent):
    """A gated recurrent unit, as Cho et al. (2014) define it: `ops.gru` with `update_keeps`, in the order u, r.

    The options are LSTM's, and the state is one tensor.
    """

    _gates, _state_count = 3, 1

    def _walk_one(self, x: Ragged, weight: Tensor, first: list[Tensor] | None, reverse: bool) -> tuple[Ragged, ...]:
        weights = ops.split(weight, [2 * self.features, self.features], 1)
        return (ops.gru(x, *weights, update_keeps=True, reverse=reverse, initial=first[0] if first else None),)
