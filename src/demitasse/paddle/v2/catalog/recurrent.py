"""LSTM and GRU layers. Their input is already projected to the size of all their gates."""

from collections.abc import Callable
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.tensor import Tensor
from demitasse.ops.gru import gru, gru_cell
from demitasse.ops.lstm import lstm
from demitasse.paddle.v2.attr import Extra, Param
from demitasse.paddle.v2.catalog.draft import Act, Bias, Draft, activation_name, require_layer, require_size
from demitasse.paddle.v2.evaluation import ACTIVATIONS, Run, computes
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output

_BUILT_IN = {"sigmoid": "sigmoid", "tanh": "tanh", "relu": "relu", "linear": "identity"}


def _units(input: Node, gates: int, size: int | None) -> int:
    if input.size % gates or size not in (None, input.size // gates):
        needed = f"a multiple of {gates}" if size is None else f"{gates} times its size of {size}"
        raise ShapeError(f"got {input.name} of size {input.size}, but needs {needed}; project it with layer.fc first")
    return input.size // gates


def _activations(act: Act, gate_act: Act, **others: Act) -> dict[str, str]:
    names = {
        "candidate_activation": activation_name(act, "tanh"),
        "gate_activation": activation_name(gate_act, "sigmoid"),
    }
    names |= {role: activation_name(other, "tanh") for role, other in others.items()}
    if unfit := [name for name in names.values() if name not in ACTIVATIONS]:
        raise ArgumentError(f"got the activation {unfit[0]}, but needs one that works on each element by itself")
    return names


def _functions(names: dict[str, str]) -> dict[str, Any]:
    functions: dict[str, str | Callable[[Tensor], Tensor]] = {**ACTIVATIONS, **_BUILT_IN}
    return {role: functions[name] for role, name in names.items()}


def lstmemory(
    input: Node,
    name: str | None = None,
    size: int | None = None,
    reverse: bool = False,
    act: Act = None,
    gate_act: Act = None,
    state_act: Act = None,
    bias_attr: Bias = None,
    param_attr: Param | None = None,
    layer_attr: Extra | None = None,
) -> Node:
    """An LSTM with peepholes, a quarter as wide as its input, which holds the candidate and the three gates.

    `act` is for the candidate, and `state_act` for the cell on its way out.

        g, i, f, o = x + h W + bias
        c' = gate_act(f + pf * c) * c + gate_act(i + pi * c) * act(g)
        h' = gate_act(o + po * c') * state_act(c')

    The gates' default is the sigmoid, and the others' is tanh. For n units, the bias holds 4n numbers and then the
    peepholes pi, pf and po. `networks.simple_lstm` adds the projection of the input.
    """
    with Draft(name, "lstmemory") as layer:
        n = _units(require_layer(input, sequence=True), 4, size)
        if bias_attr is False:
            raise ArgumentError("needs its bias, which holds the peepholes too")
        options = {"reverse": bool(reverse), **_activations(act, gate_act, cell_activation=state_act)}
        weight = layer.weight("w0", param_attr, (n, n, 4), (n, 4 * n))
        parameters = {"weight": weight, **layer.bias(bias_attr, 7 * n, default=True)}
        return layer.finish("lstmemory", n, [input], layer_attr, options=options, parameters=parameters)


@computes("lstmemory")
def _lstm(run: Run, node: Node, x: Output, reverse: bool, weight: Tensor, bias: Tensor, **activations: str) -> Output:
    shift, peepholes = ops.split(bias, [4 * node.size, 3 * node.size])
    gates = x.holding(x.matrix + shift).sequences
    hidden, _ = lstm(gates, weight, order="gifo", peepholes=peepholes, reverse=reverse, **_functions(activations))
    return x.holding(hidden.rows)


def _gru_parameters(layer: Draft, n: int, param_attr: Param | None, bias_attr: Bias) -> dict[str, Any]:
    weight = layer.weight("w0", param_attr, (n, 3 * n), (3 * n * n,))
    return {"weight": weight, **layer.bias(bias_attr, 3 * n, default=True)}


def _gru_weights(weight: Tensor, n: int) -> tuple[Tensor, Tensor]:
    """The gates' matrix and the candidate's lie end to end."""
    gates, candidate = ops.split(weight, [2 * n * n, n * n])
    return gates.reshape(n, 2 * n), candidate.reshape(n, n)


def grumemory(
    input: Node,
    size: int | None = None,
    name: str | None = None,
    reverse: bool = False,
    act: Act = None,
    gate_act: Act = None,
    bias_attr: Bias = None,
    param_attr: Param | None = None,
    layer_attr: Extra | None = None,
) -> Node:
    """A GRU, a third as wide as its input, which holds the update gate, the reset gate and the candidate.

        u, r = gate_act(x[:2n] + h W + bias)
        h' = (1 - u) * h + u * act(x[2n:] + (r * h) V + bias)

    The defaults are the sigmoid and tanh. `networks.simple_gru` adds the projection of the input.
    """
    return whole_gru(Draft(name, "gru"), input, size, reverse, act, gate_act, bias_attr, param_attr, layer_attr)


def whole_gru(
    layer: Draft,
    input: Node,
    size: int | None,
    reverse: bool,
    act: Act,
    gate_act: Act,
    bias_attr: Bias,
    param_attr: Param | None,
    layer_attr: Extra | None,
) -> Node:
    with layer:
        n = _units(require_layer(input, sequence=True), 3, size)
        options = {"reverse": bool(reverse), **_activations(act, gate_act)}
        parameters = _gru_parameters(layer, n, param_attr, bias_attr)
        return layer.finish("gated_recurrent", n, [input], layer_attr, options=options, parameters=parameters)


@computes("gated_recurrent")
def _gru(
    run: Run, node: Node, x: Output, reverse: bool, weight: Tensor, bias: Tensor | None = None, **activations: str
) -> Output:
    gates = (x if bias is None else x.holding(x.matrix + bias)).sequences
    return x.holding(gru(gates, *_gru_weights(weight, node.size), reverse=reverse, **_functions(activations)).rows)


def gru_step(
    input: Node,
    output_mem: Node,
    size: int | None = None,
    act: Act = None,
    name: str | None = None,
    gate_act: Act = None,
    bias_attr: Bias = None,
    param_attr: Param | None = None,
    layer_attr: Extra | None = None,
) -> Node:
    """One step of `grumemory`, from the state `output_mem`."""
    with Draft(name, "gru_step") as layer:
        n = _units(require_layer(input), 3, size)
        inputs = [input, require_size(require_layer(output_mem), n)]
        options, parameters = _activations(act, gate_act), _gru_parameters(layer, n, param_attr, bias_attr)
        return layer.finish("gru_step", n, inputs, layer_attr, options=options, parameters=parameters)


@computes("gru_step", row_wise=True)
def _gru_step(
    run: Run, node: Node, x: Output, state: Output, weight: Tensor, bias: Tensor | None = None, **activations: str
) -> Output:
    gates = x.matrix if bias is None else x.matrix + bias
    weights = run.once(node, lambda: _gru_weights(weight, node.size))
    return x.holding(gru_cell(gates, state.matrix, *weights, **_functions(activations)))
