"""The part of the graph that some outputs depend on."""

from collections.abc import Sequence
from typing import Any

from demitasse.core.errors import DTypeError
from demitasse.paddle.unsupported import NotSupportedError, refusing
from demitasse.paddle.v2 import graph, topology_files
from demitasse.paddle.v2.catalog.draft import as_list
from demitasse.paddle.v2.catalog.inputs import input_type
from demitasse.paddle.v2.data_type import InputType
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.parameter_spec import ParameterSpec

__all__ = ["Topology"]
__getattr__ = refusing(__name__, __all__)

Layers = Node | Sequence[Node]


class Topology:
    """The given layers and all below them. `extra_layers` are computed too, for their evaluators."""

    def __init__(self, layers: Layers, extra_layers: Layers | None = None) -> None:
        self.layers: list[Node] = as_list(layers)
        extras = [] if extra_layers is None else as_list(extra_layers)
        if not self.layers or not all(isinstance(layer, Node) for layer in (*self.layers, *extras)):
            raise DTypeError(
                f"got {layers!r}{f' and {extras!r}' * bool(extras)}, but needs a layer or a list of layers"
            )
        self._nodes = graph.in_order([*self.layers, *extras])
        if stray := [node.name for node in self._nodes if node.kind in ("argument", "previous_word", "unfinished")]:
            raise DTypeError(f"the net uses {stray[0]} outside its step function, or inside its own `with` block")
        self._as_made = sorted(graph.with_loop_bodies(self._nodes), key=lambda node: node.number)

    def data_layers(self) -> dict[str, Node]:
        """The data layers by name, in the order in which they were made."""
        return {node.name: node for node in self._as_made if node.kind == "data"}

    def data_type(self) -> list[tuple[str, InputType]]:
        """The name and type of each data layer."""
        return [(name, input_type(node)) for name, node in self.data_layers().items()]

    def get_layer(self, name: str) -> Node | None:
        """The layer of this name, if there is one."""
        return next((node for node in reversed(self._nodes) if node.name == name), None)

    def serialize_for_inference(self, stream: Any) -> None:
        """Write what `Inference(parameters, fileobj=...)` reads. The format is demitasse's own."""
        topology_files.write(self.layers, stream)

    def proto(self) -> None:
        """The layers and parameters, as `layer.parse_network` gives them."""
        raise NotSupportedError("Topology.proto is not supported; the nearest that is: paddle.v2.layer.parse_network")

    def _parameter_specs(self) -> dict[str, ParameterSpec]:
        specs: dict[str, ParameterSpec] = {}
        for node in self._as_made:
            for spec in node.parameters.values():
                specs.setdefault(spec.name, spec)
        return specs
