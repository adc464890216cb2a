"""A cell is one step of a recurrent net, made of other layers."""

import copy
from collections.abc import Callable
from typing import Any

from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import is_whole
from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid.catalog.activations import sigmoid, tanh
from demitasse.paddle.fluid.catalog.blocks import require_callable, require_variable
from demitasse.paddle.fluid.catalog.creation import fill_constant_batch_size_like
from demitasse.paddle.fluid.catalog.joining import concat, split
from demitasse.paddle.fluid.catalog.products import matmul
from demitasse.paddle.fluid.catalog.recurrent import warn_of_activations
from demitasse.paddle.fluid.dygraph.layers import Layer
from demitasse.paddle.fluid.layer_helper import Var, blaming
from demitasse.paddle.fluid.layers.utils import flatten, map_structure, pack_sequence_as
from demitasse.paddle.fluid.param_attr import ParamAttr

__all__ = ["GRUCell", "LSTMCell", "RNNCell"]

Activation = Callable[[Var], Var]


class RNNCell:
    """Subclasses define `call`, and for `get_initial_states` also `state_shape`."""

    def call(self, inputs: Any, states: Any, **kwargs: Any) -> Any:
        """Return the outputs and the new states. Each may be nested in lists, tuples and dicts."""
        raise NotImplementedError(f"{type(self).__name__} needs a call method")

    def __call__(self, inputs: Any, states: Any, **kwargs: Any) -> Any:
        return self.call(inputs, states, **kwargs)

    @property
    def state_shape(self) -> Any:
        """The shape of each state without its batch axis, nested as the states are."""
        raise NotImplementedError(f"{type(self).__name__} needs a state_shape property, or to be given initial states")

    @property
    def state_dtype(self) -> Any:
        """The type of each state, or one for all."""
        raise NotImplementedError(f"{type(self).__name__} has no state_dtype property")

    def get_initial_states(
        self, batch_ref: Any, shape: Any = None, dtype: Any = "float32", init_value: float = 0, batch_dim_idx: int = 0
    ) -> Any:
        """States full of `init_value`, for as many samples as `batch_ref` has along the axis `batch_dim_idx`."""
        shapes, reference = _as_leaves(self.state_shape if shape is None else shape), flatten(batch_ref)[0]
        try:
            types = flatten(self.state_dtype if dtype is None else dtype)
        except NotImplementedError:
            types = ["float32"]

        def filled(state: _Shape, kind: Any) -> Var:
            return fill_constant_batch_size_like(reference, state.sizes, kind, init_value, batch_dim_idx)

        each = types * len(flatten(shapes)) if len(types) == 1 else types
        return map_structure(filled, shapes, pack_sequence_as(shapes, each))


class _Shape:
    """With a batch axis. Unlike a list, it is a leaf of a nest."""

    def __init__(self, sizes: list[int]) -> None:
        self.sizes = sizes if sizes[:1] == [-1] else [-1, *sizes]


def _as_leaves(shapes: Any) -> Any:
    if isinstance(shapes, dict):
        return {key: _as_leaves(item) for key, item in shapes.items()}
    if not isinstance(shapes, list | tuple):
        raise ArgumentError(f"get_initial_states got {shapes!r} as a state's shape, but needs a list such as [8]")
    if all(map(is_whole, shapes)):
        return _Shape(list(shapes))
    items = list(map(_as_leaves, shapes))
    return type(shapes)(*items) if hasattr(shapes, "_fields") else type(shapes)(items)


class _Unit(Layer):
    """Holds a cell's parameters, which its first input gives their shapes. Its class's name is part of theirs."""

    def __init__(
        self,
        name_scope: str,
        hidden_size: int,
        param_attr: Any = None,
        bias_attr: Any = None,
        gate_activation: Activation | None = None,
        activation: Activation | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(f"{name_scope}/{type(self).__name__}", dtype)
        self._name, self._param_attr, self._bias_attr = name_scope, param_attr, bias_attr
        self._gate_activation, self._activation = gate_activation or sigmoid, activation or tanh
        with blaming(name_scope):
            self._units = whole_number(hidden_size, "hidden_size", least=1)
            require_callable(self._gate_activation, "gate_activation")
            require_callable(self._activation, "activation")

    def _build_once(self, input: Var, *states: Var, **_: Any) -> None:
        with blaming(self._name):
            for x in input, *states:
                require_variable(x, "an input or a state")
            if len(input.shape) != 2 or input.shape[1] < 0:
                raise ShapeError(f"got an input of shape {input.shape}, but needs (batch, features) of a known width")
            for state in states:
                if list(state.shape[1:]) not in ([-1], [self._units]):
                    raise ShapeError(f"got a state of shape {state.shape}, but needs (batch, {self._units})")
        self._make_parameters(input.shape[1] + self._units)

    def _make_parameters(self, rows: int) -> None:
        raise NotImplementedError

    def _weight_and_bias(self, rows: int, blocks: int, suffix: str = "") -> tuple[Var, Var]:
        weight, bias = suffixed(self._param_attr, suffix), suffixed(self._bias_attr, suffix)
        return (
            self.create_parameter([rows, blocks * self._units], weight, self._dtype),
            self.create_parameter([blocks * self._units], bias, self._dtype, is_bias=True),
        )


def suffixed(given: Any, suffix: str) -> Any:
    attr = copy.copy(ParamAttr._to_attr(given))
    if attr and attr.name:
        attr.name += suffix
    return attr


def _projected(input: Var, hidden: Var, weight: Var, bias: Var) -> Var:
    product = matmul(concat([input, hidden], 1), weight)
    return product if bias is None else product + bias


class BasicGRUUnit(_Unit):
    """The arithmetic of `layers.GRUCell`, as a Layer. Its parameters' names start with `name_scope`."""

    def _make_parameters(self, rows: int) -> None:
        self._gate_weight, self._gate_bias = self._weight_and_bias(rows, 2, "_gate")
        self._candidate_weight, self._candidate_bias = self._weight_and_bias(rows, 1, "_candidate")

    def forward(self, input: Var, pre_hidden: Var) -> Var:
        """The new hidden state."""
        gates = self._gate_activation(_projected(input, pre_hidden, self._gate_weight, self._gate_bias))
        reset, update = split(gates, 2, 1)
        candidate = _projected(input, reset * pre_hidden, self._candidate_weight, self._candidate_bias)
        return update * pre_hidden + (1 - update) * self._activation(candidate)


class BasicLSTMUnit(_Unit):
    """The arithmetic of `layers.LSTMCell`, as a Layer. Its parameters' names start with `name_scope`."""

    def __init__(
        self,
        name_scope: str,
        hidden_size: int,
        param_attr: Any = None,
        bias_attr: Any = None,
        gate_activation: Activation | None = None,
        activation: Activation | None = None,
        forget_bias: float = 1.0,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(name_scope, hidden_size, param_attr, bias_attr, gate_activation, activation, dtype)
        self._forget_bias = forget_bias
        if gate_activation not in (None, sigmoid) or activation not in (None, tanh):
            warn_of_activations(name_scope)

    def _make_parameters(self, rows: int) -> None:
        self._weight, self._bias = self._weight_and_bias(rows, 4)

    def forward(self, input: Var, pre_hidden: Var, pre_cell: Var) -> tuple[Var, Var]:
        """The new hidden state and the new cell."""
        gate, activation = self._gate_activation, self._activation
        i, g, f, o = split(_projected(input, pre_hidden, self._weight, self._bias), 4, 1)
        cell = pre_cell * gate(f + self._forget_bias) + gate(i) * activation(g)
        return activation(cell) * gate(o), cell


class GRUCell(RNNCell, Layer):
    """One step of a GRU. Its state is also its output. It makes its parameters when it is first called.

    r, u = sigmoid([x, h] W + b)
    h' = u * h + (1 - u) * tanh([x, r * h] V + c)
    """

    def __init__(
        self,
        hidden_size: int,
        param_attr: Any = None,
        bias_attr: Any = None,
        gate_activation: Activation | None = None,
        activation: Activation | None = None,
        dtype: Any = "float32",
        name: str = "GRUCell",
    ) -> None:
        Layer.__init__(self, name, dtype)
        self.hidden_size = hidden_size
        self.gru_unit = BasicGRUUnit(name, hidden_size, param_attr, bias_attr, gate_activation, activation, dtype)

    def call(self, inputs: Var, states: Var) -> tuple[Var, Var]:  # type: ignore[override]
        """The new hidden state, twice."""
        hidden = self.gru_unit(inputs, states)
        return hidden, hidden

    @property
    def state_shape(self) -> list[int]:
        return [self.hidden_size]


class LSTMCell(RNNCell, Layer):
    """One step of an LSTM. Its states are [hidden, cell], and its output the first. Its first call makes its
    parameters.

        i, g, f, o = [x, h] W + b
        c' = sigmoid(f + forget_bias) * c + sigmoid(i) * tanh(g)
        h' = sigmoid(o) * tanh(c')
    """

    def __init__(
        self,
        hidden_size: int,
        param_attr: Any = None,
        bias_attr: Any = None,
        gate_activation: Activation | None = None,
        activation: Activation | None = None,
        forget_bias: float = 1.0,
        dtype: Any = "float32",
        name: str = "LSTMCell",
    ) -> None:
        Layer.__init__(self, name, dtype)
        self.hidden_size = hidden_size
        self.lstm_unit = BasicLSTMUnit(
            name, hidden_size, param_attr, bias_attr, gate_activation, activation, forget_bias, dtype
        )

    def call(self, inputs: Var, states: Any) -> tuple[Var, list[Var]]:  # type: ignore[override]
        """The new hidden state, and a list of that and the new cell."""
        if not isinstance(states, list | tuple) or len(states) != 2:
            raise ArgumentError(f"LSTMCell got the states {states!r}, but needs a list of two: [hidden, cell]")
        hidden, cell = self.lstm_unit(inputs, *states)
        return hidden, [hidden, cell]

    @property
    def state_shape(self) -> list[list[int]]:
        return [[self.hidden_size], [self.hidden_size]]
