"""A topology with its parameters, which trainers and inference run on batches."""

from collections.abc import Callable, Sequence
from typing import Any

from demitasse import ops
from demitasse.compiler.compiled import Compiled
from demitasse.core.errors import DTypeError
from demitasse.core.variable import Variable, transaction
from demitasse.paddle.v2 import graph
from demitasse.paddle.v2.evaluation import Run
from demitasse.paddle.v2.feeding import Feeder, Feeding
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output
from demitasse.paddle.v2.parameters import Parameters
from demitasse.paddle.v2.topology import Topology


class Machine:
    def __init__(self, topology: Topology, parameters: Parameters, seed: int = 0) -> None:
        if not isinstance(parameters, Parameters):
            raise DTypeError(f"got parameters={parameters!r}, but needs what paddle.parameters.create returns")
        self.topology, self.specs = topology, topology._parameter_specs()
        self.variables = {name: parameters._variable(spec) for name, spec in self.specs.items()}
        self._data, self._stream = topology.data_layers(), ops.RandomStream(seed)

    def detach(self) -> None:
        """Go on with copies, which later changes to the parameters do not reach."""
        self.variables = {name: Variable(w.numpy(), trainable=False) for name, w in self.variables.items()}

    def feeder(self, feeding: Feeding) -> Feeder:
        return Feeder(self._data, feeding)

    def forward(self, inputs: Sequence[Output], training: bool) -> dict[Node, Output]:
        run = Run(self.variables, self._stream, training)
        return run.evaluate(self.topology._nodes, dict(zip(self._data.values(), inputs, strict=True)))

    def prepared(
        self, function: Callable[[list[Output]], Any], kind: type[Compiled] = Compiled
    ) -> Callable[[list[Output]], Any]:
        """The function of a batch, compiled unless its shapes follow the data. If it raises, nothing changes."""
        ragged = any(node.level or node.holds == "sparse" for node in self._data.values())
        searches = any(node.kind == "beam_search" for node in graph.with_loop_bodies(self.topology._nodes))
        return transaction()(function) if ragged or searches else kind(function, warn=False)
