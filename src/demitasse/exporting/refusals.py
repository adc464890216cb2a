"""What is said when a model has no ONNX form."""

import re
from collections.abc import Iterable

from demitasse.core.errors import DemitasseError
from demitasse.core.graph import Node


class ExportError(DemitasseError, ValueError):
    """A model cannot be written as ONNX, or ONNX Runtime computes something else from it. No file was changed."""


class Inexpressible(ExportError):
    """Cutting the model before these layers would help."""

    def __init__(self, problems: Iterable[tuple[str, str]]) -> None:
        """A problem is a layer's label, and what it does."""
        problems = list(dict.fromkeys(problems))
        self.layers = list(dict.fromkeys(layer for layer, _ in problems))
        lines = [f"{described(layer)} {deed}" for layer, deed in problems]
        super().__init__("\n  ".join(["ONNX's standard operators cannot express this model:", *lines]))

    @classmethod
    def of(cls, nodes: Iterable[Node]) -> "Inexpressible":
        return cls((node.layer, f"uses the op {node.op.name}") for node in nodes)


class Untraceable(BaseException):
    """Leaves a trace. It is no Exception, so that the model's code neither catches nor rewords it."""

    def __init__(self, layer: str, deed: str) -> None:
        self.layer, self.deed = layer, deed


class NoForm(Exception):
    """A rule raises it for options of its op that ONNX lacks."""


def described(label: str) -> str:
    return f"layer {label}" if label else "the function"


def layer_name(label: str) -> str:
    """A label is a name, and then in brackets a kind and perhaps a place in a file."""
    return re.sub(r" \([^()]*\)$", "", label)
