"""Runs nodes on a batch: each kind's computation, then its activation, dropout and error clipping."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from demitasse import ops
from demitasse.core.context import changed, located
from demitasse.core.errors import ShapeError
from demitasse.core.tensor import Tensor, TensorLike
from demitasse.core.variable import Variable
from demitasse.ops.ragged import Ragged
from demitasse.ops.sequence import sequence_softmax
from demitasse.ops.slopes import clip_gradient, with_slope
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output

Computation = TypeVar("Computation", bound=Callable[..., Output])
COMPUTATIONS: dict[str, Callable[..., Output]] = {}
ROW_WISE: set[str] = set()  # kinds whose every row comes from the same row of each input


def _sigmoid(x: Tensor) -> Tensor:
    y = ops.sigmoid(ops.clip(x, -40, 13))
    return with_slope(y, x, y * (1 - y))


def _soft_relu(x: Tensor) -> Tensor:
    clamped = ops.clip(x, -40, 40)
    return with_slope(ops.softplus(clamped), x, ops.sigmoid(clamped))


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "tanh": ops.tanh,
    "sigmoid": _sigmoid,
    "relu": ops.relu,
    "brelu": lambda x: with_slope(ops.clip(x, 0, 24), x, (x > 0) & (x < 24)),
    "softrelu": _soft_relu,
    "stanh": lambda x: 1.7159 * ops.tanh(x * (2 / 3)),
    "abs": ops.abs,
    "square": lambda x: x * x,
    "exponential": ops.exp,
    "log": ops.log,
    "sqrt": ops.sqrt,
    "reciprocal": lambda x: 1 / x,
    "softsign": lambda x: x / (1 + ops.abs(x)),
}


def computes(*kinds: str, row_wise: bool = False) -> Callable[[Computation], Computation]:
    """Register `function(run, node, *inputs, **options, **weights)`, which gives the Output before the activation."""

    def register(function: Computation) -> Computation:
        COMPUTATIONS.update(dict.fromkeys(kinds, function))
        ROW_WISE.update(kinds if row_wise else ())
        return function

    return register


@dataclass(frozen=True)
class Run:
    variables: Mapping[str, Variable]
    stream: ops.RandomStream
    training: bool
    _made: dict[Node, Any] = field(default_factory=dict)

    def once(self, node: Node, make: Callable[[], Any]) -> Any:
        """What a node in a loop derives from its weights, made at the first step."""
        if node not in self._made:
            self._made[node] = make()
        return self._made[node]

    def evaluate(self, nodes: Iterable[Node], given: Mapping[Node, Output]) -> dict[Node, Output]:
        """The Output of each of `nodes`, which are in order."""
        known = dict(given)
        for node in nodes:
            if node not in known:
                with changed(layer=node.name):
                    inputs = [known[source] for source in node.inputs]
                    if node.kind in ROW_WISE:
                        require_same_rows(node.inputs, inputs)
                    output = COMPUTATIONS[node.kind](self, node, *inputs, **node.options, **self._weights(node))
                    known[node] = self._finish(node, output)
        return known

    def _weights(self, node: Node) -> dict[str, TensorLike]:
        """Layers that share a parameter may each see it in another shape."""
        weights = {}
        for role, spec in node.parameters.items():
            variable = self.variables[spec.name]
            weights[role] = variable if variable.shape == spec.tensor_shape else variable.reshape(spec.tensor_shape)
        return weights

    def _finish(self, node: Node, output: Output) -> Output:
        if node.activation == "softmax":
            output = output.holding(ops.softmax(output.matrix))._replace(logits=output.matrix)
        elif node.activation == "sequence_softmax":
            output = output.holding(sequence_softmax(Ragged(output.matrix, output.offsets)).rows)
        elif node.activation != "linear":
            output = output.holding(ACTIVATIONS[node.activation](output.dense))
        if node.drop_rate and self.training:
            output = output.holding(ops.dropout(output.dense, node.drop_rate, self.stream, rescale=False))
        elif node.drop_rate:
            output = output.holding(output.dense * (1 - node.drop_rate))
        if node.error_clipping and self.training:
            output = output.holding(clip_gradient(output.dense, node.error_clipping))
        return output


def require_same_rows(nodes: Iterable[Node], outputs: Iterable[Output]) -> None:
    """Raise unless the rows match one to one. Otherwise they might broadcast, or be paired across sequences."""
    (first_node, first), *others = zip(nodes, outputs, strict=True)
    for node, output in others:
        if output.rows != first.rows:
            problem = f"got {first.rows} rows from {first_node.name} and {output.rows} from {node.name}"
            advice = "; a sequence has a row for each step" if first.offsets or output.offsets else ""
            raise located(ShapeError(f"{problem}, but needs as many from each{advice}"), "layer")
        if output.offsets is not first.offsets and len(output.offsets) == len(first.offsets):
            for ours, theirs in zip(first.offsets, output.offsets, strict=True):
                if not np.array_equal(ours, theirs):
                    problem = f"got sequences of lengths {np.diff(ours)} from {first_node.name}"
                    raise located(ShapeError(f"{problem}, but of {np.diff(theirs)} from {node.name}"), "layer")
