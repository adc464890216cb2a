"""`parse_network`: a net's layers and parameters, for looking at."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NoReturn

from demitasse.paddle.unsupported import NotSupportedError
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.topology import Layers, Topology

_PROJECTIONS = {"full_matrix", "trans_full_matrix", "table", "dotmul", "columns", "context"}
_PLUMBING = {"argument", "previous_word", "boot", "gathered"}


@dataclass(frozen=True)
class InputConfig:
    input_layer_name: str
    input_parameter_name: str


@dataclass(frozen=True)
class LayerConfig:
    name: str
    type: str
    size: int
    active_type: str
    inputs: list[InputConfig]
    bias_parameter_name: str
    drop_rate: float


@dataclass(frozen=True)
class ParameterConfig:
    name: str
    size: int
    dims: list[int]
    initial_mean: float
    initial_std: float
    is_static: bool


@dataclass(frozen=True)
class ModelConfig:
    """It has the chief fields of PaddlePaddle's message of this name, and prints as that does."""

    layers: list[LayerConfig]
    parameters: list[ParameterConfig]
    input_layer_names: list[str]
    output_layer_names: list[str]

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in _lines(asdict(self)))

    def SerializeToString(self) -> NoReturn:
        raise NotSupportedError(
            "PaddlePaddle's binary ModelConfig is not supported; the nearest that is: Topology.serialize_for_inference"
        )


def _lines(fields: dict[str, Any]) -> Iterator[str]:
    for key, value in fields.items():
        for item in value if isinstance(value, list) else [value] * bool(value):
            if isinstance(item, dict):
                yield from (f"{key} {{", *(f"  {line}" for line in _lines(item)), "}")
            else:
                yield f"{key}: {json.dumps(item, ensure_ascii=False)}"


def _input(owner: Node, source: Node) -> InputConfig:
    if source.kind in _PROJECTIONS:
        owner, source = source, source.inputs[0]
    weights = [spec.name for role, spec in owner.parameters.items() if role != "bias"]
    return InputConfig(source.name, weights[0] if weights and source is owner.inputs[0] else "")


def _layer(node: Node) -> LayerConfig:
    inputs = [_input(node, source) for source in node.inputs]
    bias = node.parameters["bias"].name if "bias" in node.parameters else ""
    active_type = "" if node.activation == "linear" else node.activation
    return LayerConfig(node.name, node.kind, node.size, active_type, inputs, bias, node.drop_rate)


def parse_network(output_layers: Layers, extra_layers: Layers | None = None) -> ModelConfig:
    """Describe the layers and parameters that the outputs depend on. Print the result to see them all."""
    topology = Topology(output_layers, extra_layers)
    layers = [_layer(node) for node in topology._as_made if node.kind not in _PROJECTIONS | _PLUMBING]
    parameters = [
        ParameterConfig(spec.name, spec.size, list(spec.dims), spec.initial_mean, spec.initial_std, spec.is_static)
        for spec in topology._parameter_specs().values()
    ]
    return ModelConfig(layers, parameters, list(topology.data_layers()), [node.name for node in topology.layers])
