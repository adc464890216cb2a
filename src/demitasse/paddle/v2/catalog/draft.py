"""What every layer function does: name the layer, check its arguments, make its parameters and register it."""

from collections.abc import Sequence
from types import TracebackType
from typing import Any

from demitasse.core.context import located
from demitasse.core.errors import ArgumentError, DemitasseError, DTypeError, ShapeError
from demitasse.core.spec import Shape
from demitasse.core.warning import warn
from demitasse.paddle.v2 import activation, graph
from demitasse.paddle.v2.attr import Extra, Param
from demitasse.paddle.v2.graph import Holds, Node
from demitasse.paddle.v2.parameter_spec import ParameterSpec

Act = activation.Base | None
Bias = Param | bool | None
ZEROS = Param(initial_mean=0, initial_std=0)
_HELD = {"dense": "dense values", "ids": "integers", "sparse": "a sparse vector"}


def as_list(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]


def require_layer(layer: Any, *holds: Holds, sequence: bool = False) -> Node:
    """The layer, which must hold one of `holds`: by default, dense values."""
    if not isinstance(layer, Node):
        raise DTypeError(f"got {layer!r}, but needs a layer")
    if layer.kind == "unfinished":
        raise ArgumentError(f"got the layer {layer.name} before the end of its `with` block")
    if layer.holds not in (holds := holds or ("dense",)):
        needed = " or ".join(_HELD[kind] for kind in holds)
        advice = "; look them up with layer.embedding first" if layer.holds == "ids" and "dense" in holds else ""
        raise DTypeError(f"got {_HELD[layer.holds]} from {layer.name}, but needs {needed}{advice}")
    if sequence and not layer.level:
        raise DTypeError(f"got {layer.name}, which is no sequence, but needs one")
    return layer


def require_size(layer: Node, size: int, why: str = "") -> Node:
    if layer.size != size:
        raise ShapeError(f"got {layer.name} of size {layer.size}, but needs the size {size}{why}")
    return layer


def activation_name(act: Any, default: str) -> str:
    if act is not None and not isinstance(act, activation.Base):
        raise DTypeError(f"got the activation {act!r}, but needs an object such as paddle.activation.Relu()")
    return default if act is None else act.name


class Draft:
    """A layer that is being made. Errors in its `with` block name it."""

    def __init__(self, name: str | None, prefix: str) -> None:
        self.name = graph.named(name, prefix)
        self.group = graph.scope().name

    def __enter__(self) -> "Draft":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, DemitasseError):
            raise located(error, "", self.name) from None

    def weight(
        self, suffix: str, attr: Param | None, dims: Shape, shape: Shape | None = None, std: float | None = None
    ) -> ParameterSpec:
        """`dims` are what the tar stores, and `shape` is how the layer computes with the values, if that differs."""
        if not (attr is None or isinstance(attr, Param)):
            raise DTypeError(f"got the parameter attribute {attr!r}, but needs a paddle.attr.Param")
        name = f"_{self.name}{'@' * bool(self.group)}{self.group}.{suffix}"
        attr = attr or Param()
        spec = graph.add_parameter(attr._spec(name, dims, shape or dims, std))
        if lost := attr._overruled_by(spec):
            message = f"the first use of {spec.name} counts, as in PaddlePaddle, and not a later {', '.join(lost)}"
            warn(message)
        return spec

    def bias(self, attr: Bias, size: int, *, default: bool, dims: Shape | None = None) -> dict[str, ParameterSpec]:
        if not (default if attr is None else attr):
            return {}
        return {"bias": self.weight("wbias", attr if attr not in (None, True) else ZEROS, dims or (1, size), (size,))}  # type: ignore[arg-type]

    def part(self, kind: str, size: int, inputs: Sequence[Node], **fields: Any) -> Node:
        """A node under the layer's name. Unless told, it has the level of its first input."""
        return Node(kind, self.name, size, tuple(inputs), **{"level": inputs[0].level if inputs else 0, **fields})

    def finish(self, kind: str, size: int, inputs: Sequence[Node], extra: Extra | None = None, **fields: Any) -> Node:
        node = self.part(kind, size, inputs, **fields)
        if extra is not None:
            if not isinstance(extra, Extra):
                raise DTypeError(f"got layer_attr={extra!r}, but needs a paddle.attr.Extra")
            node.drop_rate, node.error_clipping = extra._drop_rate, extra._error_clipping
        if (node.drop_rate or node.error_clipping) and (node.holds != "dense" or not inputs):
            raise ArgumentError("can have neither dropout nor error clipping; put a layer that can after it")
        if node.drop_rate and node.activation.endswith("softmax"):
            raise ArgumentError("got a drop_rate, which a layer with a softmax cannot have")
        if node.activation == "sequence_softmax" and not (node.level and size == 1):
            raise ShapeError("got a SequenceSoftmax, which needs a sequence of size 1")
        return graph.add_layer(node)
