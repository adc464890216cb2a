"""Recurrent layers. Sequences are (time, streams, ...), and `cont` is 0 where a stream starts anew, else 1."""

from collections.abc import Callable, Sequence

from demitasse import ops
from demitasse.caffe.catalog.checks import (
    listed_shapes,
    positive,
    require_tops,
)
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.spec import Shape
from demitasse.core.tensor import Tensor
from demitasse.ops.recurrent import lstm_cell, scan

States = Sequence[Tensor]  # each (streams, num_output); the first is the hidden state
Cell = Callable[[States, Tensor, Tensor], States]  # from the old states, the gates' inputs and a step's cont


@register_layer("LSTM", bottoms=(2, 5), tops=(1, 3), labels=[1])
def lstm(layer: FunctionLayer, x: Tensor, cont: Tensor, *others: Tensor) -> list[Tensor]:
    """Long short-term memory. Its states are h and c, and its parameters W_x, b, [W_static] and W_h."""

    def cell(states: States, gates: Tensor, keep: Tensor) -> States:
        return lstm_cell(states[1], gates, keep=keep)[::-1]

    return _unrolled(layer, x, cont, others, cell, gate_count=4, state_count=2)


@register_layer("RNN", bottoms=(2, 4), tops=(1, 2), labels=[1])
def rnn(layer: FunctionLayer, x: Tensor, cont: Tensor, *others: Tensor) -> list[Tensor]:
    """h = tanh(W_x x + b_h + W_h h), and the top is tanh(W_o h + b_o). The parameters are LSTM's, then W_o and b_o."""
    options = layer.layer_param.recurrent_param
    hidden, *last = _unrolled(
        layer, x, cont, others, lambda _, gates, __: [ops.tanh(gates)], gate_count=1, state_count=1
    )
    weight = layer.weight((options.num_output, options.num_output), options.weight_filler)
    return [ops.tanh(ops.linear(hidden, weight, layer.weight((options.num_output,), options.bias_filler))), *last]


@register_layer("LSTMUnit", tops=2, labels=[2])
def lstm_unit(layer: FunctionLayer, cell: Tensor, gates: Tensor, cont: Tensor) -> tuple[Tensor, Tensor]:
    """One step of an LSTM, from the inputs of its gates to c and h."""
    if (
        cell.ndim != 3
        or len(cell) != 1
        or cont.shape != cell.shape[:2]
        or gates.shape != (*cont.shape, 4 * cell.shape[2])
    ):
        problem = f"got bottoms of shape {listed_shapes([cell, gates, cont])}"
        raise ShapeError(f"{problem}, but needs (1, streams, n), (1, streams, 4 * n) and (1, streams)")
    return lstm_cell(cell, gates, keep=cont[..., None])


def _unrolled(
    layer: FunctionLayer, x: Tensor, cont: Tensor, others: States, cell: Cell, *, gate_count: int, state_count: int
) -> list[Tensor]:
    """The hidden state at each step and, if they are exposed, the last states."""
    options = layer.layer_param.recurrent_param
    width, exposed = positive(options, "num_output"), state_count if options.expose_hidden else 0
    setting = f"with expose_hidden: {'true' if exposed else 'false'}"
    require_tops(layer, 1 + exposed, f"the output and, {setting}, {exposed} state(s)")
    if len(others) - exposed not in (0, 1):
        needed = f"x, cont, perhaps a static input and, {setting}, {exposed} state(s)"
        raise DefinitionError(f"got {2 + len(others)} bottoms, but needs {needed}")
    if x.ndim < 2 or cont.shape != x.shape[:2]:
        problem = f"got bottoms of shape {listed_shapes([x, cont])}"
        raise ShapeError(f"{problem}, but needs (time, streams, ...) and (time, streams)")
    shape = (x.shape[1], width)
    static = others[0] if len(others) > exposed else None
    driven = _input_terms(layer, x, static, gate_count * width)
    weight = layer.weight((gate_count * width, width), options.weight_filler)

    def step(states: States, from_inputs: Tensor, keep: Tensor) -> tuple[States, Tensor]:
        states = cell(states, from_inputs + ops.linear(states[0] * keep, weight), keep)
        return states, states[0]

    # No gradient crosses the ends of the batch, whether the states are bottoms and tops or the layer keeps them.
    kept = [] if exposed else [layer.state(shape) for _ in range(state_count)]
    given = _given_states(others[-exposed:], shape) if exposed else kept
    first: States = [ops.stop_gradient(state) for state in given]
    last, hidden = scan(step, first, [driven, ops.stop_gradient(cont)[..., None]])
    for variable, state in zip(kept, last, strict=False):
        variable.assign(state)
    return [hidden, *(ops.stop_gradient(state)[None] for state in last[:exposed])]


def _input_terms(layer: FunctionLayer, x: Tensor, static: Tensor | None, size: int) -> Tensor:
    """What the inputs add to the gates, for all steps in one product."""
    options, rows = layer.layer_param.recurrent_param, x.flatten(2)
    weight = layer.weight((size, rows.shape[2]), options.weight_filler)
    terms = ops.linear(rows, weight, layer.weight((size,), options.bias_filler))
    if static is None:
        return terms
    if static.shape[:1] != x.shape[1:2]:
        raise ShapeError(
            f"got a static input of shape {static.shape}, but needs one for each stream: ({x.shape[1]}, ...)"
        )
    static = static.flatten(1)
    return terms + ops.linear(static, layer.weight((size, static.shape[1]), options.weight_filler))


def _given_states(bottoms: States, shape: Shape) -> States:
    if any(state.shape != (1, *shape) for state in bottoms):
        raise ShapeError(f"got first states of shape {listed_shapes(bottoms)}, but needs {(1, *shape)}")
    return [state[0] for state in bottoms]
