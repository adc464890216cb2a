"""Several layers of GRU or LSTM units along a padded batch, in one direction or both."""

import functools
from collections.abc import Callable
from typing import Any

from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid.catalog.blocks import require_variable
from demitasse.paddle.fluid.catalog.cells import Activation, BasicGRUUnit, BasicLSTMUnit, RNNCell, suffixed
from demitasse.paddle.fluid.catalog.dense import dropout
from demitasse.paddle.fluid.catalog.joining import concat, stack, unstack
from demitasse.paddle.fluid.catalog.lod import sequence_mask
from demitasse.paddle.fluid.catalog.reshaping import reshape, shape
from demitasse.paddle.fluid.catalog.unrolling import chosen, rnn, swap_time_and_batch
from demitasse.paddle.fluid.layer_helper import Var, blaming
from demitasse.paddle.fluid.layers.utils import flatten

__all__ = ["basic_gru", "basic_lstm"]


class _Holding(RNNCell):
    """Its inputs are a step and perhaps its mask. Where that is 0, the states stay, and so does the output."""

    def __init__(self, unit: Callable[..., Any]) -> None:
        self._unit = unit

    def call(self, inputs: list[Var], states: list[Var]) -> tuple[Var, list[Var]]:  # type: ignore[override]
        after = flatten(self._unit(inputs[0], *states))
        if len(inputs) > 1:
            after = [chosen(inputs[1], new, old) for new, old in zip(after, states, strict=True)]
        return after[0], after


def _stacked(
    name: str,
    make_unit: Callable[..., Any],
    input: Var,
    initial: list[Var],
    *,
    hidden_size: int,
    num_layers: int,
    sequence_length: Var,
    drop: Callable[[Var], Var] | None,
    bidirectional: bool,
    batch_first: bool,
    attrs: tuple[Any, Any],
    dtype: Any,
) -> tuple[Var, ...]:
    """The outputs, and the last of each kind of state. The two directions meet only after the last layer."""
    ways = 2 if bidirectional else 1
    with blaming(name):
        count, width = ways * whole_number(num_layers, "num_layers", 1), whole_number(hidden_size, "hidden_size", 1)
        for x in input, *(state for state in initial if state is not None):
            require_variable(x, "the input or an initial state")
        if len(input.shape) != 3:
            raise ShapeError(f"got an input of shape {input.shape}, but needs axes for the batch, steps and features")
        if len({state is None for state in initial}) > 1:
            raise ArgumentError("got only one of init_hidden and init_cell, but needs both or neither")
    steps, masks = swap_time_and_batch(input) if batch_first else input, []
    if sequence_length is not None:
        masks = [swap_time_and_batch(sequence_mask(reshape(sequence_length, [-1]), shape(steps)[0], dtype))]
    firsts = [
        [RNNCell().get_initial_states(steps, [width], dtype, batch_dim_idx=1) for _ in range(count)]
        if state is None
        else unstack(reshape(state, [count, -1, width]))
        for state in initial
    ]
    outputs, lasts = [], {}
    for way, (scope, tag) in enumerate([("layers", "fw"), ("reverse_layers", "bw")][:ways]):
        x = steps
        for depth in range(num_layers):
            weight, bias = suffixed(attrs[0], f"_{tag}_w_{depth}"), suffixed(attrs[1], f"_{tag}_b_{depth}")
            cell, place = _Holding(make_unit(f"{name}_{scope}_{depth}", width, weight, bias)), depth * ways + way
            states = [each[place] for each in firsts]
            x, lasts[place] = rnn(cell, [x, *masks], states, time_major=True, is_reverse=bool(way))
            x = drop(x) if drop else x
        outputs.append(x)
    joined = concat(outputs, 2) if bidirectional else outputs[0]
    kinds = zip(*(lasts[place] for place in range(count)), strict=True)
    return swap_time_and_batch(joined) if batch_first else joined, *(stack(list(states)) for states in kinds)


def basic_gru(
    input: Var,
    init_hidden: Var,
    hidden_size: int,
    num_layers: int = 1,
    sequence_length: Var = None,
    dropout_prob: float | None = 0.0,
    bidirectional: bool = False,
    batch_first: bool = True,
    param_attr: Any = None,
    bias_attr: Any = None,
    gate_activation: Activation | None = None,
    activation: Activation | None = None,
    dtype: Any = "float32",
    name: str = "basic_gru",
) -> tuple[Var, ...]:
    """Layers of `BasicGRUUnit` along (batch, steps, features). Return the top layer's outputs, and the last states.

    States are (num_layers * directions, batch, hidden_size), and None starts from zeros. Each direction is a stack of
    its own, and their outputs are joined. Past a sample's `sequence_length`, its states and outputs stay as they are.
    Dropout follows every layer, the top one too, and does not rescale in training.
    """
    return _stacked(
        name,
        functools.partial(BasicGRUUnit, gate_activation=gate_activation, activation=activation, dtype=dtype),
        input,
        [init_hidden],
        hidden_size=hidden_size,
        num_layers=num_layers,
        sequence_length=sequence_length,
        drop=_dropping(dropout_prob, "downgrade_in_infer"),
        bidirectional=bidirectional,
        batch_first=batch_first,
        attrs=(param_attr, bias_attr),
        dtype=dtype,
    )


def basic_lstm(
    input: Var,
    init_hidden: Var,
    init_cell: Var,
    hidden_size: int,
    num_layers: int = 1,
    sequence_length: Var = None,
    dropout_prob: float | None = 0.0,
    bidirectional: bool = False,
    batch_first: bool = True,
    param_attr: Any = None,
    bias_attr: Any = None,
    gate_activation: Activation | None = None,
    activation: Activation | None = None,
    forget_bias: float = 1.0,
    dtype: Any = "float32",
    name: str = "basic_lstm",
) -> tuple[Var, ...]:
    """As `basic_gru`, of `BasicLSTMUnit`. It returns the last cells too, and its dropout rescales in training."""
    return _stacked(
        name,
        functools.partial(
            BasicLSTMUnit, gate_activation=gate_activation, activation=activation, forget_bias=forget_bias, dtype=dtype
        ),
        input,
        [init_hidden, init_cell],
        hidden_size=hidden_size,
        num_layers=num_layers,
        sequence_length=sequence_length,
        drop=_dropping(dropout_prob, "upscale_in_train"),
        bidirectional=bidirectional,
        batch_first=batch_first,
        attrs=(param_attr, bias_attr),
        dtype=dtype,
    )


def _dropping(rate: float | None, implementation: str) -> Callable[[Var], Var] | None:
    return functools.partial(dropout, dropout_prob=rate, dropout_implementation=implementation) if rate else None
