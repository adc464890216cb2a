"""Our own file for a topology: JSON, with a list of nodes that refer to earlier ones by their place."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from demitasse.core.errors import DataError
from demitasse.paddle.v2 import graph
from demitasse.paddle.v2.evaluation import COMPUTATIONS
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.parameter_files import name_of, read_all, write_all
from demitasse.paddle.v2.parameter_spec import ParameterSpec

FORMAT, VERSION = "demitasse.paddle.v2.topology", 1
_LINKS = ("inputs", "arguments", "results")
_WITHOUT_WORK = {"data", "argument", "previous_word"}
_TYPES: dict[Any, tuple[str, ...]] = {  # of a node's plain fields
    str: ("kind", "name", "holds", "activation"),
    int: ("size", "level", "number"),
    int | None: ("num_filters", "height", "width"),
    int | float: ("drop_rate", "error_clipping"),
    dict: ("options",),
}


def write(outputs: Sequence[Node], stream: Any) -> None:
    nodes = list(graph.with_loop_bodies(graph.in_order(outputs)))
    places = {node: place for place, node in enumerate(nodes)}

    def described(node: Node) -> dict[str, Any]:
        fields = {field.name: getattr(node, field.name) for field in dataclasses.fields(Node)}
        fields |= {key: [places[other] for other in fields[key]] for key in _LINKS}
        fields["parameters"] = {
            role: {"name": spec.name, "size": spec.size, "dims": spec.dims, "tensor_shape": spec.tensor_shape}
            for role, spec in node.parameters.items()
        }
        return fields

    whole = {"format": FORMAT, "version": VERSION, "outputs": [places[node] for node in outputs]}
    write_all(stream, json.dumps(whole | {"nodes": list(map(described, nodes))}).encode())


def read(stream: Any) -> list[Node]:
    """The output layers. They join no graph, so their names may be in use."""
    what, content = name_of(stream), read_all(stream)
    if b"protobin" in content and not content.startswith(b"{"):
        raise DataError(
            f"{what} was written by PaddlePaddle itself, and demitasse does not read that format. Build the net in "
            "code, and pass it as output_layer with the parameters from the tar"
        )
    try:
        whole = json.loads(content)
        if whole["format"] != FORMAT:
            raise ValueError(f"its format is {whole['format']!r}")
        if whole["version"] <= VERSION:
            nodes: list[Node] = []
            for fields in whole["nodes"]:
                nodes.append(_node(fields, nodes))
            return [nodes[place] for place in whole["outputs"]]
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise DataError(f"{what} is damaged, or is not from Topology.serialize_for_inference: {error}") from None
    raise DataError(f"{what} has version {whole['version']} of the format, which needs a later demitasse")


def _node(fields: dict[str, Any], earlier: list[Node]) -> Node:
    if fields["kind"] not in COMPUTATIONS.keys() | _WITHOUT_WORK:
        raise ValueError(f"it has a layer of the unknown kind {fields['kind']!r}")
    if wrong := [key for kind, keys in _TYPES.items() for key in keys if not isinstance(fields[key], kind)]:
        raise ValueError(f"a layer has {fields[wrong[0]]!r} as its {wrong[0]}")
    links: dict[str, Any] = {key: tuple(earlier[place] for place in fields[key]) for key in _LINKS}
    links["parameters"] = {role: _parameter(**spec) for role, spec in fields["parameters"].items()}
    return Node(**fields | links)


def _parameter(name: Any, size: Any, dims: Any, tensor_shape: Any) -> ParameterSpec:
    if not isinstance(name, str) or not all(isinstance(n, int) and n >= 0 for n in (size, *dims, *tensor_shape)):
        raise ValueError(f"the parameter {name!r} has the size {size!r}, in the shapes {dims} and {tensor_shape}")
    return ParameterSpec(name, size, tuple(dims), tensor_shape=tuple(tensor_shape))
