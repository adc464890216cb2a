"""The LSTM and the GRU as operators: over the sequences of a LoD, and for one step."""

import functools
from collections.abc import Callable
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.tensor import Tensor
from demitasse.core.warning import warn
from demitasse.ops.gated import fitting, on_tensors
from demitasse.ops.gru import gru_step
from demitasse.ops.lstm import lstm
from demitasse.ops.ragged import Ragged
from demitasse.ops.recurrent import lstm_cell
from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid.catalog.dense import fc
from demitasse.paddle.fluid.catalog.joining import concat
from demitasse.paddle.fluid.graph.lowering import Described, lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var

__all__ = ["dynamic_gru", "dynamic_lstm", "gru_unit", "lstm_unit"]

ACTIVATIONS = ("identity", "sigmoid", "tanh", "relu")  # gru_unit's attributes are places in this


def _check(helper: LayerHelper, input: Var, gates: int, units: int, states: list[Var], activations: list[str]) -> None:
    with helper._blamed():
        if len(input.shape) != 2 or input.shape[1] not in (-1, gates * units):
            problem = f"got an input of shape {input.shape}, but {units} units need (rows, {gates * units})"
            raise ShapeError(f"{problem}; project it first, with fc(input, {gates * units})")
        for state in states:
            if state is not None and list(state.shape[1:]) not in ([-1], [units]):
                raise ShapeError(f"got a state of shape {state.shape}, but needs (batch, {units})")
        for name in activations:
            if name not in ACTIVATIONS:
                raise ArgumentError(f"got the activation {name!r}, but needs one of {', '.join(ACTIVATIONS)}")


def _units(helper: LayerHelper, size: int, gates: int) -> int:
    with helper._blamed():
        if whole_number(size, "size", least=1) % gates:
            raise ArgumentError(f"got size={size}, but needs {gates} times the number of units")
    return size // gates


def warn_of_activations(layer: str) -> None:
    message = f"{layer} uses the activations that it got, but PaddlePaddle 1.8 always used sigmoid and tanh"
    warn(f"{message}; leave them out for weights trained there")


def _states(Input: Var, Weight: Var, **_: Any) -> Described:
    return Described((Input.shape[0], Weight.shape[0]), Input.dtype, Input.lod_level)


@lowers("lstm", outputs="Hidden Cell BatchGate BatchCellPreAct", describe=lambda **given: (_states(**given),) * 2)
def _lstm(
    Input: Ragged,
    Weight: Tensor,
    Bias: Tensor,
    H0: Tensor | None = None,
    C0: Tensor | None = None,
    *,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> tuple[Ragged, Ragged]:
    units = len(Weight)
    bias = ops.flatten(fitting(Bias, (1, (7 if use_peepholes else 4) * units), "a bias", Input.rows))
    return lstm(
        Input.with_rows(Input.rows + bias[: 4 * units]),
        Weight,
        order="gifo",
        peepholes=bias[4 * units :] if use_peepholes else None,
        reverse=is_reverse,
        gate_activation=gate_activation,
        candidate_activation=candidate_activation,
        cell_activation=cell_activation,
        initial=(H0, C0),
    )


def dynamic_lstm(
    input: Var,
    size: int,
    h_0: Var = None,
    c_0: Var = None,
    param_attr: Any = None,
    bias_attr: Any = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    dtype: Any = "float32",
    name: str | None = None,
) -> tuple[Var, Var]:
    """The hidden state and the cell at every step. `input` is already projected to `size`, four times their width.

        g, i, f, o = x + h W + bias
        c' = gate(f + pf * c) * c + gate(i + pi * c) * candidate(g)
        h' = gate(o + po * c') * cell(c')

    The peepholes pi, pf and po follow the bias in its parameter.
    """
    helper = LayerHelper("lstm", name=name)
    units = _units(helper, size, 4)
    _check(helper, input, 4, units, [h_0, c_0], [gate_activation, cell_activation, candidate_activation])
    if bias_attr is False:
        raise ArgumentError("dynamic_lstm got bias_attr=False, but always has a bias")
    weight = helper.create_parameter(param_attr, [units, size], dtype)
    bias = helper.create_parameter(bias_attr, [1, 7 * units if use_peepholes else size], dtype, is_bias=True)
    made = helper._apply_all(
        "lstm",
        {"Input": input, "Weight": weight, "Bias": bias, "H0": h_0, "C0": c_0},
        use_peepholes=use_peepholes,
        is_reverse=is_reverse,
        gate_activation=gate_activation,
        cell_activation=cell_activation,
        candidate_activation=candidate_activation,
    )
    return made["Hidden"][0], made["Cell"][0]


def _gru_weights(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Its shape is (n, 3n), but its memory holds the gates' (n, 2n) and then the candidate's (n, n)."""
    units = weight.shape[0]
    gates, candidate = ops.split(ops.flatten(weight), [2 * units * units, units * units])
    return ops.reshape(gates, (units, 2 * units)), ops.reshape(candidate, (units, units))


def _gru_parameters(helper: LayerHelper, units: int, dtype: Any) -> dict[str, Var]:
    return {
        "Weight": helper.create_parameter(helper.param_attr, [units, 3 * units], dtype),
        "Bias": helper.create_parameter(helper.bias_attr, [1, 3 * units], dtype, is_bias=True),
    }


@lowers("gru", outputs="Hidden BatchGate BatchResetHiddenPrev BatchHidden", describe=_states)
def _gru(
    Input: Ragged,
    Weight: Tensor,
    Bias: Tensor | None = None,
    H0: Tensor | None = None,
    *,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    is_reverse: bool = False,
    origin_mode: bool = False,
) -> Ragged:
    return ops.gru(
        Input if Bias is None else Input.with_rows(Input.rows + Bias),
        *_gru_weights(Weight),
        update_keeps=origin_mode,
        reverse=is_reverse,
        gate_activation=gate_activation,
        candidate_activation=activation,
        initial=H0,
    )


def dynamic_gru(
    input: Var,
    size: int,
    param_attr: Any = None,
    bias_attr: Any = None,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    candidate_activation: str = "tanh",
    h_0: Var = None,
    origin_mode: bool = False,
) -> Var:
    """The state at every step, of width `size`. `input` is already projected to three times that.

        u, r = gate(x[:2n] + h W + bias)
        h' = (1 - u) * h + u * candidate(x[2n:] + (r * h) V + bias)

    `origin_mode` swaps u and 1 - u.
    """
    helper = LayerHelper("gru", param_attr=param_attr, bias_attr=bias_attr)
    _check(helper, input, 3, _units(helper, size, 1), [h_0], [gate_activation, candidate_activation])
    return helper._apply(
        "gru",
        {"Input": input, "H0": h_0, **_gru_parameters(helper, size, input.dtype)},
        is_reverse=is_reverse,
        gate_activation=gate_activation,
        activation=candidate_activation,
        origin_mode=origin_mode,
    )


@lowers("gru_unit", outputs="Gate ResetHiddenPrev Hidden", lod=None)
def _gru_unit(
    Input: Tensor,
    HiddenPrev: Tensor,
    Weight: Tensor,
    Bias: Tensor | None = None,
    *,
    activation: int = 2,
    gate_activation: int = 1,
    origin_mode: bool = False,
) -> tuple[Callable[[], Tensor], Callable[[], Tensor], Tensor]:
    x, weights = Input if Bias is None else Input + Bias, _gru_weights(Weight)
    gate, candidate = ACTIVATIONS[gate_activation], ACTIVATIONS[activation]
    hidden = ops.gru_cell(
        x, HiddenPrev, *weights, update_keeps=origin_mode, gate_activation=gate, candidate_activation=candidate
    )

    @functools.cache
    def inner() -> Any:
        """The kernel's own gates pass no gradient."""
        return gru_step(x, HiddenPrev, weights, "ur", origin_mode, [on_tensors(gate), on_tensors(candidate)])[1:]

    return lambda: ops.concatenate(inner(), 1), lambda: inner()[0][:, Weight.shape[0] :] * HiddenPrev, hidden


def gru_unit(
    input: Var,
    hidden: Var,
    size: int,
    param_attr: Any = None,
    bias_attr: Any = None,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    origin_mode: bool = False,
) -> tuple[Var, Var, Var]:
    """One step, where `size` is three times the width: the new state, the old one after its reset, and the gates.

    `input` is already projected to `size`. `dynamic_gru` has the formula.
    """
    helper = LayerHelper("gru_unit", param_attr=param_attr, bias_attr=bias_attr)
    units = _units(helper, size, 3)
    _check(helper, input, 3, units, [hidden], [activation, gate_activation])
    if (activation, gate_activation) != ("tanh", "sigmoid"):
        warn_of_activations("gru_unit")
    made = helper._apply_all(
        "gru_unit",
        {"Input": input, "HiddenPrev": hidden, **_gru_parameters(helper, units, input.dtype)},
        activation=ACTIVATIONS.index(activation),
        gate_activation=ACTIVATIONS.index(gate_activation),
        origin_mode=origin_mode,
    )
    return made["Hidden"][0], made["ResetHiddenPrev"][0], made["Gate"][0]


@lowers("lstm_unit", outputs="C H", lod=None)
def _lstm_unit(X: Tensor, C_prev: Tensor, *, forget_bias: float = 0.0) -> tuple[Tensor, Tensor]:
    units = C_prev.shape[-1]
    gates = X + ops.pad(ops.full(units, forget_bias, X.dtype), [(units, 2 * units)]) if forget_bias else X
    return lstm_cell(C_prev, gates, order="ifog")


def lstm_unit(
    x_t: Var,
    hidden_t_prev: Var,
    cell_t_prev: Var,
    forget_bias: float = 0.0,
    param_attr: Any = None,
    bias_attr: Any = None,
    name: str | None = None,
) -> tuple[Var, Var]:
    """One step: the new hidden state and cell. Its parameters are those of an `fc` of the input and the old state.

    i, f, o, g = fc([x, h])
    c' = sigmoid(f + forget_bias) * c + sigmoid(i) * tanh(g)
    h' = sigmoid(o) * tanh(c')
    """
    helper = LayerHelper("lstm_unit", name=name)
    shapes = [list(x.shape) for x in (x_t, hidden_t_prev, cell_t_prev)]
    with helper._blamed():
        if any(len(shape) != 2 for shape in shapes) or shapes[1][1] != shapes[2][1]:
            raise ShapeError(f"got the shapes {shapes}, but needs (batch, features), and (batch, units) twice")
    gates = fc(concat([x_t, hidden_t_prev], 1), 4 * shapes[2][1], param_attr=param_attr, bias_attr=bias_attr)
    made = helper._apply_all("lstm_unit", {"X": gates, "C_prev": cell_t_prev}, forget_bias=forget_bias)
    return made["H"][0], made["C"][0]
